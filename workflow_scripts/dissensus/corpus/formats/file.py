"""`SourceFile`, and the functions that the readers of all formats share."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, time
from itertools import batched
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dissensus.errors import UserError, format_value, format_values, suggest_closest_match
from dissensus.io.text_normalization import normalize_key

MAX_FILE_BYTES = 2**30
MAX_ROWS = 10_000_000
BATCH_ROW_COUNT = 500
# The keys of a dataset that are also fields of `SourceFile`.
FILE_OPTION_KEYS = ("encoding", "quotes", "sheet")

type Row = tuple[int, Sequence[str]]  # the 1-based row number in the file, and the cells


@dataclass(frozen=True)
class SourceFile:
    path: Path
    name: str  # gives the format and appears in messages; a download's `path` has another name
    encoding: str = "utf-8-sig"
    quotes: bool = True
    sheet: str | None = None
    optional_columns: frozenset[str] = frozenset()  # these are empty if the file lacks them
    # Columns that `read_table` has already returned, so that it need not parse the file again.
    parsed_table: pd.DataFrame | None = field(default=None, compare=False, repr=False)

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    @property
    def is_workbook(self) -> bool:
        return self.suffix in (".xlsx", ".xlsm")

    @property
    def is_parquet(self) -> bool:
        return self.suffix == ".parquet"

    @property
    def is_json_lines(self) -> bool:
        return self.suffix in (".jsonl", ".ndjson")

    @property
    def is_json(self) -> bool:
        return self.suffix == ".json" or self.is_json_lines

    def format_location(self, row_number: int, /) -> str:
        """Return a location for a message, such as 'votes.csv, row 7'."""
        unit = "row"
        if self.is_json:
            unit = "line" if self.is_json_lines else "entry"
        return f"{self.name}, {unit} {row_number}"


def check_file_size(file: SourceFile, uncompressed_bytes: int = 0) -> None:
    byte_count = max(file.path.stat().st_size, uncompressed_bytes)
    if byte_count > MAX_FILE_BYTES:
        raise UserError(
            f"{file.name} has {byte_count / 2**30:.1f} GiB, and the limit is "
            f"{MAX_FILE_BYTES >> 30} GiB. Remove the unused columns, or take a sample of the items."
        )


def format_cell(value: Any) -> str:
    """Convert a typed cell to text: 7.0 to '7', True to 'true', midnight to a date, NaN to ''."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value).lower() if isinstance(value, bool) else str(value)


def find_column_indices(
    file: SourceFile, header: Sequence[str], columns: Sequence[str]
) -> list[int]:
    """Return each column's index in `header`. Without an exact match, ignore case and spacing."""
    column_indices = []
    for column in columns:
        matches = [index for index, name in enumerate(header) if name == column]
        if not matches:
            key = normalize_key(column)
            matches = [index for index, name in enumerate(header) if normalize_key(name) == key]
        if len(matches) > 1:
            raise UserError(
                f"{file.name} has two columns named {format_value(column)}. Rename one."
            )
        if not matches:
            hint = suggest_closest_match(column, filter(None, header))
            raise UserError(f"{file.name} has no column {format_value(column)}. {hint}")
        column_indices.append(matches[0])
    return column_indices


def select_unique_name(
    file: SourceFile, names: Sequence[str], requested_name: str | None, kind: str, config_key: str
) -> str:
    """Return the name that matches `requested_name`, or the only name if none is requested.

    `kind` says what the names denote, such as "sheet", and `config_key` sets `requested_name`.
    """
    matches = names
    if requested_name:
        matches = [name for name in names if normalize_key(name) == normalize_key(requested_name)]
    if len(matches) == 1:
        return matches[0]
    message = f"{file.name} has the {kind}s {format_values(names)}. Set `{config_key}` to one."
    if requested_name:
        message = (
            f"`{config_key}` is {format_value(requested_name)}, but {file.name} has no such {kind} "
            f"with content. {suggest_closest_match(requested_name, names)}"
        )
    raise UserError(message, config_keys=(config_key,))


def collect_table(file: SourceFile, rows: Iterable[Row], columns: Sequence[str]) -> pd.DataFrame:
    """Return `rows` as a table of stripped strings, indexed by row number."""
    record_batches, index_batches, row_count = [], [], 0
    # In batches, because Python strings take several times the memory of Arrow's.
    for batch in batched(rows, BATCH_ROW_COUNT):
        row_count += len(batch)
        if row_count > MAX_ROWS:
            raise UserError(f"{file.name} has over {MAX_ROWS:,} rows, the limit. Take a sample.")
        row_numbers, row_cells = zip(*batch, strict=True)
        arrays = [
            pc.utf8_trim_whitespace(pa.array(cells, pa.large_string()))
            for cells in zip(*row_cells, strict=True)
        ]
        record_batches.append(pa.record_batch(arrays, list(columns)))
        index_batches.append(np.array(row_numbers))
    if not row_count:
        raise UserError(f"{file.name} has no rows of data.")
    return pa.concat_batches(record_batches).to_pandas().set_axis(np.concatenate(index_batches))


@contextmanager
def open_text(file: SourceFile) -> Iterator[TextIO]:
    """Open `file` in its encoding, and convert a decoding error in the body to `UserError`."""
    with file.path.open("rb") as binary_stream:
        is_utf_16 = binary_stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    try:
        with file.path.open(encoding="utf-16" if is_utf_16 else file.encoding) as stream:
            yield stream
    except UnicodeError:
        raise UserError(
            f"{file.name} is not {file.encoding.removesuffix('-sig')} text. Set the dataset's "
            "`encoding`: cp1252 for Excel's CSV in Western Europe and the Americas.",
            config_keys=("encoding",),
        ) from None
