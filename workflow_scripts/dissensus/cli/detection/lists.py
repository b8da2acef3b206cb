"""Detects the columns in which a cell holds all of an item's votes: the lists layout."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from dissensus.cli.detection.columns import (
    ANNOTATOR_WORDS,
    NON_VOTE_WORDS,
    PERSON_WORDS,
    SAMPLE_SIZE,
    DatasetEntry,
    get_distinct_labels,
    tokenize_name,
)
from dissensus.cli.detection.presets import SKIPPED_STATUSES
from dissensus.corpus.layouts.lists import iter_lists
from dissensus.errors import UserError, format_value
from dissensus.io.text_normalization import normalize_label

# These name a list with a value per class or per token, and not per vote.
STATISTIC_WORDS = {"count", "counter", "dist", "distribution", "prob", "probability", "soft"}
STATISTIC_WORDS |= {"logit", "token", "span", "option", "suggestion", "vector", "embedding"}
QUESTION_AFFIX = re.compile(r"^(responses|annotations)\.|\.(responses|value|individual_\w+)$")

type Lists = list[list[Any]]  # a column's lists in a sample of the rows


def find_list_questions(table: pd.DataFrame, entry: DatasetEntry) -> dict[str, DatasetEntry]:
    """Return the keys of each column whose lists are votes, by question."""
    sample = table.iloc[:: len(table) // SAMPLE_SIZE + 1]
    lists = {column: _parse_lists(sample[column]) for column in sample}
    lists = {column: cells for column, cells in lists.items() if any(cells)}
    person_words = ANNOTATOR_WORDS | PERSON_WORDS | {"id"}
    # In rater.label, the prefix names a list of objects, and the last part names the field.
    words = {column: _tokenize_singular(column.rpartition(".")[2]) for column in lists}
    annotator_columns = [
        column
        for column in lists
        if words[column] and words[column] <= person_words | {"name"} and _are_sets(lists[column])
    ]
    questions = {}
    for column in [entry["label"]] if entry.get("label") in lists else lists:
        annotator = _find_parallel_column(column, annotator_columns, lists)
        is_excluded = column in annotator_columns or words[column] & NON_VOTE_WORDS
        if entry.get("label"):
            is_excluded = column != entry["label"]
        elif _tokenize_singular(column) & STATISTIC_WORDS or not _has_labels(lists[column]):
            is_excluded = True
        # Without annotator ids, only a repeated label distinguishes votes from a set of labels.
        is_set = not annotator and entry.get("layout") != "lists" and _are_sets(lists[column])
        if is_excluded or is_set:
            continue
        if not annotator and not entry.get("layout"):
            _check_class_names(column, lists)
        status_columns = [name for name in lists if "status" in name.rpartition(".")[2].lower()]
        skip = {}
        if status := _find_parallel_column(column, status_columns, lists):
            values = {
                value for cell in _parse_lists(table[status].drop_duplicates()) for value in cell
            }
            skip[status] = sorted(v for v in values if normalize_label(v or "") in SKIPPED_STATUSES)
        keys = {"layout": "lists", "annotator": annotator, "label": column}
        questions[QUESTION_AFFIX.sub("", column)] = keys | {
            "skip": skip if any(skip.values()) else {}
        }
    return questions


def _check_class_names(column: str, lists: Mapping[str, Lists]) -> None:
    """Raise `UserError` if `column` holds integers beside a parallel list of constant names."""
    if not all(str(element).isdecimal() for cell in lists[column] for element in cell):
        return
    constant_columns = [
        name for name, cells in lists.items() if len(cells) > 1 and len(set(map(str, cells))) == 1
    ]
    if names_column := _find_parallel_column(column, constant_columns, lists):
        raise UserError(
            f"{format_value(column)} may be a count for each class in {format_value(names_column)}"
            ". If so, save a column for each class, and pass --layout counts with --votes. If "
            "each number is one annotator's vote, pass --layout lists."
        )


def _tokenize_singular(name: str) -> set[str]:
    return {
        word if word in NON_VOTE_WORDS else word.removesuffix("s") for word in tokenize_name(name)
    }


def _parse_lists(cells: pd.Series) -> Lists:
    """Return each cell's votes as the reader splits them, or no lists if no cell has several."""
    if not cells.str.contains(r"^[\[{]|[,;|]").any():
        return []
    return [list(cell.values()) if isinstance(cell, dict) else cell for cell in iter_lists(cells)]


def _are_sets(lists: Lists) -> bool:
    """Return whether few of the lists with several elements repeat one."""
    has_repeats = [len(set(map(str, cell))) < len(cell) for cell in lists if len(cell) > 1]
    return sum(has_repeats) <= 0.1 * len(has_repeats)


def _has_labels(lists: Lists) -> bool:
    """Return whether the elements are a few labels, and not objects or the counts of classes."""
    elements = [element for cell in lists for element in cell if element is not None]
    if any(isinstance(element, dict) for element in elements):
        return False
    cells = [element if isinstance(element, str) else json.dumps(element) for element in elements]
    if len(lists) > 10 and all(re.fullmatch(r"[\d.]+", cell) for cell in cells):
        sums = pd.DataFrame(lists).apply(pd.to_numeric, errors="coerce").sum(axis=1)
        if sums.max() - sums.min() < 0.05:
            return False
    return len(get_distinct_labels(pd.Series(cells, dtype="str"))) > 1


def _find_parallel_column(
    column: str, candidates: Sequence[str], lists: Mapping[str, Lists]
) -> str | None:
    """Return the candidate with lists of the same lengths whose name is nearest to `column`."""
    lengths = list(map(len, lists[column]))
    matches = [
        name
        for name in candidates
        if name != column
        and sum(len(cell) == length for cell, length in zip(lists[name], lengths, strict=True))
        > 0.9 * len(lengths)
    ]
    return max(
        matches, key=lambda name: len({*name.split(".")} & {*column.split(".")}), default=None
    )
