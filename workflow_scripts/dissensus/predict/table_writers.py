"""Writes a table in chunks, as CSV, Parquet, JSON Lines or an Excel workbook."""

import json
import re
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dissensus.errors import UserError, format_value
from dissensus.io.atomic import write_atomically
from dissensus.io.spreadsheet import format_csv

MAX_SHEET_ROWS = 2**20
MAX_CELL_LENGTH = 32767
# XML cannot hold these characters, so a workbook has _xHHHH_ for them, and for such a literal's _.
WORKBOOK_ESCAPE_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def check_table_suffix(path: Path) -> None:
    if path.suffix.lower() not in WRITERS:
        raise UserError(f"--output must name a {', '.join(WRITERS)} file; got {path}.")


def write_chunks(chunks: Iterator[pd.DataFrame], path: Path | None) -> None:
    """Write one or more `chunks` to `path` in the format of its suffix, or as CSV to stdout."""
    if path is None:
        _write_csv(chunks, sys.stdout.buffer)
    else:
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            WRITERS[path.suffix.lower()](chunks, file)


def _write_csv(chunks: Iterator[pd.DataFrame], file: BinaryIO) -> None:
    for index, chunk in enumerate(chunks):
        file.write(format_csv(chunk, header=index == 0).encode())
        file.flush()


def _write_parquet(chunks: Iterator[pd.DataFrame], file: BinaryIO) -> None:
    tables = map(_convert_to_arrow, chunks)
    first_table = next(tables)
    with pq.ParquetWriter(file, first_table.schema) as writer:
        for table in chain([first_table], tables):
            writer.write_table(table)


def _write_json_lines(chunks: Iterator[pd.DataFrame], file: BinaryIO) -> None:
    for record in _iter_records(chunks):
        file.write(f"{json.dumps(record, ensure_ascii=False)}\n".encode())


def _write_workbook(chunks: Iterator[pd.DataFrame], file: BinaryIO) -> None:
    from openpyxl import Workbook  # slow to import, and seldom needed
    from openpyxl.cell import WriteOnlyCell

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("predictions")

    def create_cell(value: object) -> Any:
        if not isinstance(value, str):
            return value
        text = WORKBOOK_ESCAPE_PATTERN.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
        if len(text.encode("utf-16-le")) > 2 * MAX_CELL_LENGTH:
            raise UserError(
                f"{format_value(value)} exceeds the {MAX_CELL_LENGTH:,} characters of an .xlsx "
                "cell. Omit its column with --keep, or write .parquet or .jsonl."
            )
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # openpyxl infers a formula from =, and an error from #N/A
        return cell

    try:
        for row_number, record in enumerate(_iter_records(chunks), 2):
            if row_number == 2:
                sheet.append(list(map(create_cell, record)))
            if row_number > MAX_SHEET_ROWS:
                raise UserError(
                    f"An .xlsx sheet holds {MAX_SHEET_ROWS:,} rows. Write .parquet or .jsonl."
                )
            sheet.append(list(map(create_cell, record.values())))
    finally:
        workbook.save(file)  # also deletes openpyxl's temporary copy of the texts


def _convert_to_arrow(chunk: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(chunk, preserve_index=False)


def _iter_records(chunks: Iterator[pd.DataFrame]) -> Iterator[dict[str, Any]]:
    """Yield each row in Python's types, with None for a missing value."""
    return chain.from_iterable(_convert_to_arrow(chunk).to_pylist() for chunk in chunks)


WRITERS = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".xlsx": _write_workbook,
}
