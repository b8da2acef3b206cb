"""The lists layout: a row per item, with its votes in a list or in an object keyed by annotator."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from dissensus.config import ReaderConfig
from dissensus.corpus.formats import read_table
from dissensus.corpus.formats.cells import format_nested, parse_list, parse_nested
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.layouts.annotations import (
    ParsedAnnotations,
    build_annotations,
    build_vote_table,
    list_required_columns,
)
from dissensus.errors import UserError

LIST_SEPARATORS = ",;|"


def read_annotations(
    file: SourceFile, config: ReaderConfig, extra_columns: Sequence[str]
) -> ParsedAnnotations:
    list_columns = list(filter(None, [config.label, config.annotator]))
    columns = list_required_columns(config, *list_columns, *extra_columns)
    table = read_table(file, columns, [*list_columns, *config.skip])
    annotator_cells = table[config.annotator] if config.annotator else pd.Series("", table.index)
    rows = zip(
        table.index,
        iter_lists(table[config.label], config.label_separator),
        iter_lists(annotator_cells),
        strict=True,
    )
    votes = build_vote_table(file, (vote for row in rows for vote in pair_votes(file, *row)))
    return build_annotations(table, config, votes, extra_columns)


def pair_votes(
    file: SourceFile, row_number: int, values: Any, annotators: Sequence[Any]
) -> Iterator[tuple[int, str, str]]:
    """Yield (row number, annotator, value) for a list of `values`, or an object by annotator.

    An annotator without a value, as in an unlabelled test split, has the value ''.
    """
    names = list(map(format_nested, annotators))
    if isinstance(values, dict) or not values:
        values_by_name = {str(name).strip(): values[name] for name in values}
        names = list(dict.fromkeys([*names, *values_by_name]))
        values = [values_by_name.get(name) for name in names]
    elif names and len(names) != len(values):
        raise UserError(
            f"{file.format_location(row_number)} has {len(values)} annotations and "
            f"{len(names)} annotators. List one annotator for each annotation."
        )
    for name, value in zip(names or [""] * len(values), values, strict=True):
        yield row_number, name, format_nested(value)


def iter_lists(cells: pd.Series, label_separator: str | None = None) -> Iterator[Any]:
    """Yield each cell's list or object. Cells without brackets share one of `LIST_SEPARATORS`."""
    plain_cells = cells[~cells.str.startswith(("[", "{"))]
    separators = [
        separator
        for separator in LIST_SEPARATORS
        if separator != label_separator and plain_cells.str.contains(separator, regex=False).any()
    ]
    for cell in cells:
        if (value := parse_nested(cell) if cell.startswith("{") else parse_list(cell)) is not None:
            yield value
        elif cell:
            yield cell.split(separators[0]) if separators else [cell]
        else:
            yield []
