"""Applies `skip`: finds the votes that a tool marks as skipped, ignored or rejected."""

from collections.abc import Mapping, Sequence

import pandas as pd

from dissensus.corpus.exclusions import SKIPPED
from dissensus.corpus.formats.cells import format_nested, parse_list
from dissensus.io.text_normalization import normalize_label

ANY_VALUE = "*"


def find_skip_reasons(
    votes: pd.DataFrame, table: pd.DataFrame, skip: Mapping[str, Sequence[str]]
) -> pd.Series:
    """Return each vote's reason, or ''. The index of `votes` is a 0-based row index of `table`."""
    reasons = votes.get("reason", pd.Series("", votes.index, dtype="str"))
    for column, skipped_values in skip.items():
        cells = _get_vote_cells(table[column], votes.index)
        skipped_labels = set(map(normalize_label, skipped_values))
        reasons_by_cell = {}
        for cell in cells.unique():
            if normalize_label(cell) in skipped_labels:
                reasons_by_cell[cell] = f"{SKIPPED}: {column} is {cell or 'empty'}"
            elif cell not in ("", "[]") and ANY_VALUE in skipped_labels:
                reasons_by_cell[cell] = f"{SKIPPED}: {column} is not empty"
        reasons = reasons.mask(reasons == "", cells.map(reasons_by_cell).fillna("").array)
    return reasons.astype("str")


def _get_vote_cells(column: pd.Series, row_indices: pd.Index) -> pd.Series:
    """Return each vote's cell, or its element if the cell is a list parallel to the row's votes."""
    cells = pd.Series(column.array[row_indices], row_indices)
    lists = {cell: parse_list(cell) for cell in column[column.str.startswith("[")].unique()}
    if not lists:
        return cells
    groups = cells.groupby(level=0)
    elements = [
        format_nested(values[index]) if len(values := lists.get(cell) or []) == size else cell
        for cell, index, size in zip(
            cells, groups.cumcount(), groups.transform("size"), strict=True
        )
    ]
    return pd.Series(elements, row_indices, dtype="str")
