"""Selects the reader for a file by its suffix."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import pandas as pd

from dissensus.corpus.formats import delimited, records
from dissensus.corpus.formats.file import (
    Row,
    SourceFile,
    check_file_size,
    collect_table,
    find_column_indices,
)
from dissensus.errors import UserError
from dissensus.io.text_normalization import normalize_key

UNSUPPORTED_SUFFIXES = (".xls", ".ods", ".numbers")
ARCHIVE_SUFFIXES = (".zip", ".gz")
PARQUET_SAMPLE_ROWS = 1000


def read_table(
    file: SourceFile, columns: Sequence[str], nested_columns: Collection[str] = ()
) -> pd.DataFrame:
    """Return `columns` as a table of strings, indexed by the row number in the file.

    A list or an object is an error, except in `nested_columns`, where it becomes JSON.
    """
    if file.parsed_table is not None and set(columns) <= set(file.parsed_table):
        return file.parsed_table[list(columns)]
    table = collect_table(file, read_rows(file, columns, nested_columns), columns)
    if file.is_json or file.is_parquet:
        return table
    return delimited.drop_repeated_headers(table)


def read_rows(
    file: SourceFile, columns: Sequence[str], nested_columns: Collection[str] = ()
) -> Iterator[Row]:
    """Return an iterator over the cells of `columns`. Only a .json file is loaded whole."""
    _check_file(file)
    if file.is_json:
        file_records = records.iter_json_records(file)
    elif file.is_parquet:
        header: Sequence[str] = list(records.list_parquet_columns(file))
        names = _find_root_columns(file, header, columns)
        names = [header[index] for index in find_column_indices(file, header, names)]
        file_records = records.iter_parquet_records(file, names)
    else:
        header, rows = delimited.split_header(file, columns)
        names = _find_root_columns(file, header, columns)
        rows = delimited.select_columns(file, header, rows, names)
        if names == list(columns):
            return rows
        file_records = ((number, dict(zip(names, cells, strict=True))) for number, cells in rows)
    return records.iter_record_rows(file, file_records, columns, nested_columns)


def read_header(file: SourceFile, known_names: Sequence[str] = ()) -> list[tuple[str, bool]]:
    """Return each column's name, and whether it holds scalars and not lists.

    `known_names` are column names that distinguish the header from a title row above it.
    """
    _check_file(file)
    if file.is_json:
        return list(records.list_record_fields(records.iter_json_records(file)).items())
    if file.is_parquet:
        names = list(records.list_parquet_columns(file))
        sample = islice(records.iter_parquet_records(file, names), PARQUET_SAMPLE_ROWS)
        return list(records.list_record_fields(sample).items())
    header, _ = delimited.split_header(file, known_names)
    return [(name, True) for name in header]


def list_present_columns(file: SourceFile, columns: Sequence[str]) -> list[str]:
    """Return those of `columns` that `file` has."""
    keys = {normalize_key(name) for name, _ in read_header(file, columns)}
    return [column for column in columns if normalize_key(column) in keys]


def _find_root_columns(
    file: SourceFile, header: Sequence[str], columns: Sequence[str]
) -> list[str]:
    """Replace each dotted name with the column of `header` whose cells have that field.

    Optional columns that are absent are omitted.
    """
    keys = set(map(normalize_key, header))
    names = []
    for column in columns:
        root = column
        while normalize_key(root) not in keys and "." in root:
            root = root.rpartition(".")[0]
        if normalize_key(root) in keys:
            names.append(root)
        elif column not in file.optional_columns:
            names.append(column)
    return names


def _check_file(file: SourceFile) -> None:
    if file.suffix in UNSUPPORTED_SUFFIXES:
        raise UserError(f"{file.name}: cannot read {file.suffix} files. Save it as .csv or .xlsx.")
    if file.suffix in ARCHIVE_SUFFIXES:
        raise UserError(f"{file.name} is an archive. Extract it, and name the extracted files.")
    check_file_size(file)
