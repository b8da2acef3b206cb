"""The indicators layout: a row per vote, and a column per class that marks it as chosen."""

import json
import os
import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from dissensus.config import ReaderConfig
from dissensus.corpus.formats import read_table
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.labels import MISSING_VALUE_SPELLINGS
from dissensus.corpus.layouts.annotations import (
    ParsedAnnotations,
    build_annotations,
    list_required_columns,
)
from dissensus.errors import UserError, format_value
from dissensus.io.text_normalization import normalize_label, parse_number

FALSE_SPELLINGS = {"0", "false", "f", "no", "n", "off", "unchecked"}
# Such as `Answer.mood.` or `mood:::`. A question's name has a letter, unlike the 0 in 0.5.
QUESTION_PREFIX = re.compile(r".*[^\W\d].*[.:=]")
CHECKBOX_SUFFIX = ".on"  # MTurk appends an input's value, and "on" is the default in HTML


def read_annotations(
    file: SourceFile, config: ReaderConfig, extra_columns: Sequence[str]
) -> ParsedAnnotations:
    columns = list_required_columns(config, config.annotator, *config.votes, *extra_columns)
    table = read_table(file, columns, config.skip)
    labels_by_cell = {
        column: {cell: normalize_label(cell) for cell in table[column].unique()}
        for column in config.votes
    }
    column_counts = Counter(
        label for labels in labels_by_cell.values() for label in set(labels.values())
    )
    blank_labels = {"", "none", *MISSING_VALUE_SPELLINGS, *config.not_votes}
    has_one_mark_per_row = (table[config.votes] != "").sum(axis=1).max() == 1
    elements = pd.Series("", table.index, dtype="str")
    is_answered = pd.Series(False, table.index)
    for column, class_name in zip(config.votes, get_class_names(config.votes), strict=True):
        labels = table[column].map(labels_by_cell[column])
        unchosen_labels = blank_labels | FALSE_SPELLINGS
        # Potato marks the chosen column with its class name, which may be "no".
        if column_counts[normalize_label(class_name)] == 1:
            unchosen_labels.discard(normalize_label(class_name))
        # Or with its keyboard shortcut, which may be 0, and leaves the other columns empty.
        if has_one_mark_per_row and set(labels_by_cell[column].values()) == {"", "0"}:
            unchosen_labels.discard("0")
        is_chosen = ~labels.isin(unchosen_labels)
        _check_marks(file, table[column][is_chosen])
        elements = elements.mask(is_chosen, elements + f"{json.dumps(class_name)},")
        is_answered |= is_chosen | ~labels.isin(blank_labels)
    values = ("[" + elements.str.rstrip(",") + "]").where(is_answered, "")
    annotators = table[config.annotator] if config.annotator else ""
    votes = pd.DataFrame({"value": values, "annotator": annotators})
    return build_annotations(table, config, votes, extra_columns)


def get_class_names(columns: Sequence[str]) -> list[str]:
    """Return `columns` without the name of the question that they all start with."""
    if all(column.endswith(CHECKBOX_SUFFIX) for column in columns):
        columns = [column.removesuffix(CHECKBOX_SUFFIX) for column in columns]
    prefix = QUESTION_PREFIX.match(os.path.commonprefix(list(columns)))  # noqa: RUF071
    return [column[prefix.end() if prefix else 0 :].strip() for column in columns]


def _check_marks(file: SourceFile, cells: pd.Series) -> None:
    """Raise `UserError` for a negative or fractional number, which is a code or a score."""
    for row_number, cell in cells.drop_duplicates().items():
        number = parse_number(cell)
        is_mark = number is None or (number >= 0 and number == int(number))
        if not is_mark and not str(cells.name).endswith(cell):
            raise UserError(
                f"{file.format_location(row_number)} has {format_value(cell)} under "
                f"{format_value(cells.name)}. Write 1 for a chosen class and 0 for the others, or "
                "list the value under `not_votes`.",
                config_keys=("not_votes",),
            )
