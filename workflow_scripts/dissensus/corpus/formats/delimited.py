"""Parses delimited text, and finds the header row of such a file or of a worksheet."""

import csv
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import pandas as pd

from dissensus.corpus.formats.file import (
    MAX_FILE_BYTES,
    Row,
    SourceFile,
    find_column_indices,
    open_text,
)
from dissensus.corpus.formats.workbook import iter_sheet_rows
from dissensus.errors import UserError
from dissensus.io.text_normalization import normalize_key

MAX_HEADER_ROW = 50  # the header is among this many non-empty rows
DELIMITERS = ",;\t|"


class HeaderScore(NamedTuple):
    """Ranks the candidates for the header row. Scores compare lexicographically."""

    known_name_count: int
    is_full_width: bool  # false for a title
    delimiter_score: int  # the number of rows that the delimiter splits
    negative_row_index: int
    cell_count: int


def split_header(
    file: SourceFile, known_names: Sequence[str]
) -> tuple[Sequence[str], Iterator[Row]]:
    """Return the header and the rows below it, for the best-scoring row and delimiter.

    `csv.Sniffer`, which pandas uses too, does not know the column names. It splits at the commas
    in the texts of a one-column file, or of a semicolon-separated file with a title row.
    """
    if file.is_workbook:
        rows = iter_sheet_rows(file)
        first_rows = list(islice(rows, MAX_HEADER_ROW))
        scores = _score_header_candidates(first_rows, known_names)
        rows = chain(first_rows, rows)
    else:
        scores_by_delimiter = {
            delimiter: _score_header_candidates(_read_first_rows(file, delimiter), known_names)
            for delimiter in DELIMITERS
        }
        delimiter = max(DELIMITERS, key=lambda key: max(scores_by_delimiter[key], default=()))
        scores = scores_by_delimiter[delimiter]
        rows = _iter_delimited_rows(file, delimiter)
    header_index = scores.index(max(scores)) if scores else 0
    _, header = next(islice(rows, header_index, None), (0, ()))
    if not header:
        raise UserError(f"{file.name} is empty.")
    return header, rows


def select_columns(
    file: SourceFile, header: Sequence[str], rows: Iterator[Row], columns: Sequence[str]
) -> Iterator[Row]:
    """Yield the cells of `columns` in each row. Short rows are padded with empty cells."""
    column_indices = find_column_indices(file, header, columns)
    width = _get_unpadded_width(header)
    for row_number, cells in rows:
        if len(cells) < width:
            cells = [*cells, *[""] * (width - len(cells))]
        elif (
            len(cells) > len(header)
            and not file.is_workbook
            and _get_unpadded_width(cells) > len(header)
        ):
            raise UserError(
                f"{file.format_location(row_number)} has {len(cells)} cells, and the header has "
                f"{len(header)}. Put double quotes around a text that contains the delimiter."
            )
        yield row_number, [cells[index] for index in column_indices]


def drop_repeated_headers(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the header rows, with or without a byte-order mark, that concatenated files repeat."""
    header_rows = table
    for column in table.columns:
        cells = header_rows[column].str.strip('\ufeff"').str.lower()
        header_rows = header_rows[cells == column.strip().lower()]
    return table.drop(header_rows.index) if len(header_rows) else table


def _score_header_candidates(rows: Sequence[Row], known_names: Sequence[str]) -> list[HeaderScore]:
    known_keys = set(map(normalize_key, known_names))
    # The first column is not counted, because a saved index has no name.
    filled_counts = [sum(bool(cell.strip()) for cell in cells[1:]) for _, cells in rows]
    split_row_count = sum(len(cells) > 1 for _, cells in rows)
    scores = []
    for index, (_, cells) in enumerate(rows):
        is_single_cell = len(cells) == 1
        is_full_width = filled_counts[index] >= max(1, statistics.median_low(filled_counts))
        name_count = len(known_keys & set(map(normalize_key, cells)))
        # One cell that equals a column name is data if an earlier row has as many cells. A
        # one-column header may still have one title row above it.
        is_below_title = index > (1 if is_single_cell else 0)
        if (
            name_count == 1
            and is_below_title
            and filled_counts[index] <= max(filled_counts[:index])
        ):
            name_count = 0
        # Below a one-column header, a delimiter is part of the text.
        delimiter_score = -split_row_count if name_count and is_single_cell else split_row_count
        scores.append(HeaderScore(name_count, is_full_width, delimiter_score, -index, len(cells)))
    return scores


def _get_unpadded_width(cells: Sequence[str]) -> int:
    """Return the cell count without the trailing empty cells that spreadsheets add."""
    return max(index for index, cell in enumerate(cells) if cell.strip()) + 1


def _read_first_rows(file: SourceFile, delimiter: str) -> list[Row]:
    """Return up to `MAX_HEADER_ROW` rows, stopping at an error, which a wrong delimiter causes."""
    rows: list[Row] = []
    with suppress(UserError):
        rows.extend(islice(_iter_delimited_rows(file, delimiter), MAX_HEADER_ROW))
    return rows


def _iter_delimited_rows(file: SourceFile, delimiter: str) -> Iterator[Row]:
    """Yield the non-empty rows."""
    csv.field_size_limit(MAX_FILE_BYTES)
    quote_character = '"' if file.quotes else None
    row_number = 0
    with open_text(file) as stream:
        reader = csv.reader(
            stream,
            delimiter=delimiter,
            quotechar=quote_character,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for row_number, cells in enumerate(reader, 1):
                content = "".join(cells)
                # In a TSV without quoting, two stray quotes enclose whole rows and parse as valid.
                newline_count = content.count("\n") if delimiter == "\t" else 0
                if newline_count and 0 < content.count("\t") == newline_count * (len(cells) - 1):
                    raise _build_quote_error(file, row_number)
                if content.strip():
                    yield row_number, cells
        except csv.Error:
            raise _build_quote_error(file, row_number + 1) from None


def _build_quote_error(file: SourceFile, row_number: int) -> UserError:
    return UserError(
        f"{file.format_location(row_number)}: a cell starts with a double quote and does not end "
        'with one. Write a quote inside a quoted cell as "". If this file never quotes cells, set '
        "`quotes: false`.",
        config_keys=("quotes",),
    )
