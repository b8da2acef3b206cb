"""The counts layout: a row per item, and a column of vote counts per class. Empty means 0."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dissensus.config import ReaderConfig
from dissensus.corpus.formats import read_table
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.layouts.annotations import (
    ParsedAnnotations,
    build_annotations,
    check_vote_count,
    list_required_columns,
)
from dissensus.errors import UserError, format_value
from dissensus.io.text_normalization import parse_number

# Such as 2.000, which is 2 or 2000 depending on the locale.
AMBIGUOUS_NUMBER = re.compile(r"[1-9][0-9]{0,2}[.,]000")


def read_annotations(
    file: SourceFile, config: ReaderConfig, extra_columns: Sequence[str]
) -> ParsedAnnotations:
    table = read_table(file, list_required_columns(config, *config.votes, *extra_columns))
    counts = np.column_stack([_parse_counts(file, table[column]) for column in config.votes])
    if len(counts) > 10 and counts[-1].any() and (counts[-1] == counts[:-1].sum(axis=0)).all():
        raise UserError(
            f"{file.format_location(table.index[-1])} holds the columns' totals. Delete that row."
        )
    check_vote_count(file, counts.sum())
    cell_indices = np.repeat(np.arange(counts.size), counts.ravel().astype(np.int64))
    row_indices, class_indices = np.divmod(cell_indices, len(config.votes))
    values = pd.array(config.votes, dtype="str")[class_indices]
    votes = pd.DataFrame({"value": values, "annotator": ""}, table.index[row_indices])
    return build_annotations(table, config, votes, extra_columns)


def _parse_counts(file: SourceFile, cells: pd.Series) -> pd.Series:
    counts_by_cell = {}
    for row_number, cell in cells.drop_duplicates().items():
        count = parse_number(cell or "0")
        if count is None or count < 0 or count != int(count) or AMBIGUOUS_NUMBER.fullmatch(cell):
            raise UserError(
                f"{file.format_location(row_number)} has {format_value(cell)} under "
                f"{format_value(cells.name)}. A vote count must be a non-negative integer without "
                "a thousands separator."
            )
        counts_by_cell[cell] = float(count)
    return cells.map(counts_by_cell)
