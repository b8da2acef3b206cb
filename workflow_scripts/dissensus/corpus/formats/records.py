"""Reads JSON, JSON Lines and Parquet: the formats whose records name their fields."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dissensus.corpus.formats.cells import MISSING, format_nested, get_field
from dissensus.corpus.formats.file import (
    Row,
    SourceFile,
    check_file_size,
    collect_table,
    find_column_indices,
    format_cell,
    open_text,
)
from dissensus.errors import UserError, format_value, format_values

type Record = tuple[int, dict[str, Any]]  # the 1-based line or entry number, and the object

LIST_START = re.compile(r"\s*\[\s*")
LIST_SEPARATOR = re.compile(r"\s*,\s*")
STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+")|,(?=\s*[}\]])')


def iter_json_records(file: SourceFile) -> Iterator[Record]:
    """Yield the objects of JSON Lines, of a JSON list, or of a JSON object keyed by id."""
    check_file_size(file)
    decoder = _build_decoder(file)
    with open_text(file) as stream:
        entries: Iterable[tuple[int, Any]]
        if file.is_json_lines or _has_object_per_line(stream):
            entries = (
                (line_number, _parse_json(file, decoder, line, line_number))
                for line_number, line in enumerate(stream, 1)
                if line.strip()
            )
        else:
            entries = enumerate(_iter_entries(file, decoder, stream.read()), 1)
        for row_number, entry in entries:
            if not isinstance(entry, dict):
                raise UserError(
                    f"{file.format_location(row_number)} must be a JSON object; got "
                    f"{format_value(entry)}."
                )
            yield row_number, entry


def build_record_table(
    file: SourceFile,
    records: Iterable[Record],
    columns: Sequence[str],
    nested_columns: Collection[str] = (),
) -> pd.DataFrame:
    return collect_table(file, iter_record_rows(file, records, columns, nested_columns), columns)


def iter_record_rows(
    file: SourceFile,
    records: Iterable[Record],
    columns: Sequence[str],
    nested_columns: Collection[str] = (),
) -> Iterator[Row]:
    """Yield the fields `columns` of each non-empty record, with '' for a missing field.

    Only `nested_columns` may hold a list or an object, which becomes JSON. A column that no record
    has raises `UserError` after the last row.
    """
    missing_columns = set(columns) - file.optional_columns
    field_names: dict[str, bool] = {}
    for row_number, record in records:
        if not record:
            continue
        values = {column: get_field(record, column) for column in columns}
        if missing_columns:
            missing_columns = {column for column in missing_columns if values[column] is MISSING}
            field_names.update(_iter_fields(record))
        cells = []
        for column in columns:
            value = values[column]
            if not isinstance(value, list | dict):
                cells.append("" if value is MISSING else _format_scalar(value))
            elif column in nested_columns:
                cells.append(format_nested(value))
            else:
                raise UserError(
                    f"{file.format_location(row_number)} has the list or object "
                    f"[{format_values(value, 3)}] under {format_value(column)}, which must be a "
                    "single value. Name one of its fields, as in `column.field`."
                )
        yield row_number, cells
    if field_names:
        find_column_indices(file, sorted(field_names), sorted(missing_columns))


def list_record_fields(records: Iterable[Record]) -> dict[str, bool]:
    """Return whether each field is a scalar in every record, in order of first appearance."""
    is_scalar: dict[str, bool] = {}
    for _, record in records:
        for name, is_scalar_here in _iter_fields(record):
            is_scalar[name] = is_scalar.get(name, True) and is_scalar_here
    return is_scalar


def list_parquet_columns(file: SourceFile) -> dict[str, bool]:
    """Return whether each column has a scalar type."""
    with _open_parquet(file) as parquet:
        return {field.name: not pa.types.is_nested(field.type) for field in parquet.schema_arrow}


def iter_parquet_records(file: SourceFile, names: Sequence[str]) -> Iterator[Record]:
    """Yield each row's values in the columns `names`."""
    with _open_parquet(file) as parquet:
        batches = parquet.iter_batches(1024, columns=list(dict.fromkeys(names)))
        yield from enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)


def _build_decoder(file: SourceFile) -> json.JSONDecoder:
    """Return a decoder that keeps numbers as strings and rejects duplicate keys."""

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            duplicate_key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
            raise UserError(
                f"{file.name} has the key {format_value(duplicate_key)} twice in one object. "
                "Remove one."
            )
        return record

    return json.JSONDecoder(
        parse_int=str,
        parse_float=str,
        parse_constant=lambda _: None,
        object_pairs_hook=build_object,
    )


def _parse_json(
    file: SourceFile, decoder: json.JSONDecoder, text: str, first_line_number: int = 1
) -> Any:
    try:
        try:
            return decoder.decode(text)
        except json.JSONDecodeError:  # LeWiDi's annotator files have trailing commas
            return decoder.decode(STRING_OR_TRAILING_COMMA.sub(r"\1", text))
    except json.JSONDecodeError as error:
        raise UserError(
            f"{file.name}, line {first_line_number + error.lineno - 1}, character {error.colno}: "
            f"not valid JSON ({error.msg}). Correct it, or export the file again."
        ) from None
    except RecursionError:
        raise UserError(f"{file.name} is nested too deeply to be a file of votes.") from None


def _has_object_per_line(stream: TextIO) -> bool:
    """Return whether the first two non-empty lines are each in braces, and rewind `stream`."""
    lines = list(islice(filter(None, map(str.strip, iter(stream.readline, ""))), 2))
    stream.seek(0)
    return len(lines) == 2 and all(line[0] + line[-1] == "{}" for line in lines)


def _iter_entries(file: SourceFile, decoder: json.JSONDecoder, text: str) -> Iterator[Any]:
    """Yield a document's entries. Those of a well-formed list are not all in memory at once."""
    entry_count = 0
    if match := LIST_START.match(text):
        with suppress(json.JSONDecodeError, RecursionError):
            while match:
                entry, end = decoder.raw_decode(text, match.end())
                yield entry
                entry_count += 1
                match = LIST_SEPARATOR.match(text, end)
            if text[end:].strip() == "]":
                return
    yield from _list_entries(file, _parse_json(file, decoder, text))[entry_count:]


def _list_entries(file: SourceFile, document: Any) -> list[Any]:
    """Return the entries of a list, of an object keyed by id, or of an object's main list."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict):
        if all(isinstance(entry, dict) for entry in document.values()):
            return [{"id": key} | entry for key, entry in document.items()]
        if isinstance(document.get("data"), dict):  # a single Label Studio task
            return [document]
        lists = [
            value
            for value in document.values()
            if isinstance(value, list) and value and isinstance(value[0], dict)
        ]
        # Shorter lists may describe the corpus. One with the same fields would be data too.
        lists.sort(key=len, reverse=True)
        if lists and all(other[0].keys() & lists[0][0].keys() <= {"id"} for other in lists[1:]):
            return lists[0]
    raise UserError(f"{file.name} must hold one list of objects, or an object of them keyed by id.")


def _iter_fields(value: Any, path: str = "", is_scalar: bool = True) -> Iterator[tuple[str, bool]]:
    """Yield the dotted name of each leaf and list in `value`, and whether it is in no list.

    `pd.json_normalize` moves nested fields to the end, and raises on an unpaired surrogate.
    """
    if isinstance(value, dict):
        for name, child in value.items():
            yield from _iter_fields(child, f"{path}.{name}" if path else name, is_scalar)
    elif isinstance(value, list):
        yield path, False
        for element in value:
            if isinstance(element, dict):
                yield from _iter_fields(element, path, False)
    else:
        yield path, is_scalar


def _format_scalar(value: Any) -> str:
    text = format_cell(value).replace("\r\n", "\n")
    if text.isascii():
        return text
    # A text truncated inside an emoji ends in an unpaired surrogate, which UTF-8 cannot encode.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@contextmanager
def _open_parquet(file: SourceFile) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(file.path, buffer_size=2**20, pre_buffer=False) as parquet:
            yield parquet
    except pa.ArrowException as error:
        raise UserError(f"{file.name} is not readable as parquet: {error}") from None
