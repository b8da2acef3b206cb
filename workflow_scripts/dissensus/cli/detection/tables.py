"""Reads every column of a file into one table of strings, on which the heuristics work."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from dissensus.cli.detection.columns import sample_distinct_values
from dissensus.corpus.formats import read_header, read_table
from dissensus.corpus.formats.cells import MISSING, format_nested, get_field, parse_nested
from dissensus.corpus.formats.file import SourceFile
from dissensus.io.text_normalization import normalize_key

NESTED_CELL = r"(?s)(\[.*\]|\{.*\})$"
MAX_OBJECT_FIELDS = 30  # an object with more is keyed by annotator, and is read as one column


def read_all_columns(file: SourceFile, known_names: Sequence[str] = ()) -> pd.DataFrame:
    """Return each named column, with lists as JSON. A list of objects gives a column per field."""
    header = _list_column_names(file, known_names)
    if not (file.is_json or file.is_parquet):
        ambiguous_columns = list_ambiguous_columns(file, known_names)
        table = read_table(file, [name for name in header if name not in ambiguous_columns])
        for column in list(table):
            table = _expand_objects(table, column)
        return table
    field_counts = Counter(name.rpartition(".")[0] for name in header)
    names_by_key: dict[str, str] = {}
    for name in header:
        parent = name.rpartition(".")[0]
        if parent and field_counts[parent] > MAX_OBJECT_FIELDS:
            name = parent
        names_by_key.setdefault(normalize_key(name), name)
    columns = list(names_by_key.values())
    table = read_table(file, columns, nested_columns=columns)
    for parent in (field_counts.keys() & columns) - set(known_names):
        cells = table.get(parent, pd.Series([], dtype="str"))
        is_object = cells.str.startswith(("{", "[{"))
        if (is_object | cells.isin(["", "[]"])).all():
            table = table.drop(columns=parent, errors="ignore")
        elif is_object.any():  # Label Studio writes "a" for one choice, and an object for several
            table = table.loc[:, ~table.columns.str.startswith(f"{parent}.")]
    return table


def select_scalar_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return the columns without a list or an object, which a reader would have to validate."""
    return table[[name for name in table if not table[name].str.match(NESTED_CELL).any()]]


def list_ambiguous_columns(file: SourceFile, known_names: Sequence[str]) -> list[str]:
    """Return the names that several columns of a spreadsheet have. No key can refer to them."""
    if file.is_json or file.is_parquet:
        return []
    names = _list_column_names(file, known_names)
    counts = Counter(map(normalize_key, names))
    return list(dict.fromkeys(name for name in names if counts[normalize_key(name)] > 1))


def concatenate_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables`, matching names as the readers do, with '' for a missing column."""
    spellings: dict[str, str] = {}
    tables = [
        table.rename(columns=lambda name: spellings.setdefault(normalize_key(name), name))
        for table in tables
    ]
    return pd.concat(tables, ignore_index=True).fillna("") if tables else pd.DataFrame()


def _list_column_names(file: SourceFile, known_names: Sequence[str]) -> list[str]:
    return [name.strip() for name, _ in read_header(file, known_names) if normalize_key(name)]


def _expand_objects(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Replace a column whose cells are lists of objects with a column for each of their fields."""
    if not table[column].str.startswith("[{").any():
        return table
    cells = map(parse_nested, sample_distinct_values(table[column]))
    names = {
        name: None for cell in cells for row in cell or () if isinstance(row, dict) for name in row
    }
    if len(names) < 2:
        return table
    objects = {cell: parse_nested(cell) for cell in table[column].unique()}
    for name in names:
        fields = {cell: get_field(value, str(name)) for cell, value in objects.items()}
        texts = {
            cell: "" if field is MISSING else format_nested(field) for cell, field in fields.items()
        }
        table[f"{column}.{name}"] = table[column].map(texts)
    return table.drop(columns=column)
