"""Detects a table with a row per annotator and the items in its header: the survey layout."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import pandas as pd

from dissensus.cli.detection.columns import (
    ANNOTATOR_WORDS,
    PERSON_WORDS,
    DatasetEntry,
    get_distinct_labels,
    is_prose,
    sample_distinct_values,
    tokenize_name,
)
from dissensus.corpus.layouts.survey import IMPORT_ID_PREFIX
from dissensus.errors import UserError, format_value

MIN_ITEM_COUNT = 3
# QUESTION [ITEM], QUESTION - ITEM or QUESTION? ITEM
GRID_HEADER = re.compile(r"(?s)(.+?) (?:\[(.+)\]|(?:- |(?<=\? )(?!- ))(.+))")
ADDRESSED_QUESTION = r"(?i)(do|did|are|was|have|how|what|which) .*\b(your?|survey|study)\b.*\?"
RESPONDENT_QUESTION = re.compile(
    r"(?i)\b(consent|participate|take part|attention check|"
    r"(your|^) ?(age|gender|sex|name|e-?mail|education)"
    r"|how old are you|native (speaker|language)|are you (over|at least)|prolific)\b"
)


def is_survey(table: pd.DataFrame, has_texts: bool) -> bool:
    """Return whether the header holds the texts. `has_texts` says that a column seems to."""
    headers = [column for column in table if is_prose([column]) and len(column) > 8]
    # A form that is submitted once per item has a column of texts, and a few questions.
    is_form = "timestamp" in map(str.lower, table) and len(headers) >= 4 * MIN_ITEM_COUNT
    return (is_form or not has_texts) and len(headers) >= max(
        MIN_ITEM_COUNT, len(table.columns) / 2
    )


def detect_survey_annotator(table: pd.DataFrame) -> str | None:
    """Return a column of respondents' ids or names. Without one, each row is an annotator."""
    for column in table:
        words, values = tokenize_name(column), table[column]
        is_named = words & (ANNOTATOR_WORDS | PERSON_WORDS | {"name"}) and len(words) < 5
        is_distinct = values.nunique() >= len(values) / 2 and (values != "").all()
        if is_named and is_distinct and not _has_shared_labels(table, column):
            return str(column)
    return None


def find_survey_questions(table: pd.DataFrame, header_rows: int) -> dict[str, DatasetEntry]:
    """Return the keys of each group of item columns, by question."""
    headers = {column: table[column].iloc[0] if header_rows == 2 else column for column in table}
    # Each Qualtrics file repeats a row of questions, and one of import ids below it.
    is_import_row = table.iloc[:, 0].str.startswith(IMPORT_ID_PREFIX)
    is_header = is_import_row | is_import_row.shift(-1, fill_value=False)
    responses = table[~is_header & (table.index >= header_rows - 1)]
    header_counts = pd.Series(headers).value_counts()
    labels = {
        column: column_labels
        for column, header in headers.items()
        # A question that is repeated verbatim, such as one on confidence, names no item.
        if header_counts[header] < MIN_ITEM_COUNT
        and not header.endswith(("[Score]", "[Feedback]"))  # a Google Forms quiz adds these
        and (column_labels := get_distinct_labels(responses[column]))
    }
    question_share = sum(headers[name].endswith("?") for name in labels) / max(len(labels), 1)
    # Questions on the respondent come first or last.
    for columns in (list(labels), list(labels)[::-1]):
        for column in columns:
            if _is_respondent_question(headers[column], question_share < 0.5):
                del labels[column]
            elif len(_find_connected_columns(labels, column)) >= MIN_ITEM_COUNT:
                break
    groups = _group_by_grid(headers, labels) or _group_by_labels(labels)
    if not groups:
        raise UserError(
            "The file seems to have a row per annotator, but no three columns share their labels. "
            "Pass --layout survey with --votes for the items' columns, or else --text."
        )
    for columns in groups.values():
        if len({re.sub(r"\d+", "", headers[name]) for name in columns}) == 1:
            raise UserError(
                f"The headers, such as {format_value(headers[columns[0]])}, differ only in a "
                "number. Pass a file with the texts by column name with --items-file. If the "
                "headers are the texts, pass --layout survey with --votes."
            )
    return {name: {"layout": "survey", "votes": columns} for name, columns in groups.items()}


def _is_respondent_question(header: str, are_questions_rare: bool) -> bool:
    if are_questions_rare and re.fullmatch(ADDRESSED_QUESTION, header):
        return True
    is_statement = header.endswith((".", "!")) and not header.lower().startswith(("i ", "please"))
    return not is_statement and bool(RESPONDENT_QUESTION.search(header))


def _has_shared_labels(table: pd.DataFrame, column: str) -> bool:
    return bool(
        table.drop(columns=column).isin(sample_distinct_values(table[column])).any().sum() > 2
    )


def _group_by_grid(
    headers: Mapping[str, str], labels: Mapping[str, set[str]]
) -> dict[str, list[str]]:
    """Return the columns of each grid, if the grids ask several questions of the same items."""
    grids: dict[str, dict[str, str]] = defaultdict(dict)
    for column in labels:
        if match := GRID_HEADER.fullmatch(headers[column]):
            grids[match[1]][column] = match[2] or match[3]
    grids = {stem: items for stem, items in grids.items() if len(items) >= MIN_ITEM_COUNT}
    items = [item for grid in grids.values() for item in grid.values()]
    # One grid, or several with different items, is one question if it has most of the columns.
    if len(set(items)) > 0.8 * len(items) and (len(grids) != 1 or len(items) < 0.6 * len(labels)):
        return {}
    return {stem: list(grid) for stem, grid in grids.items()}


def _group_by_labels(labels: Mapping[str, set[str]]) -> dict[str, list[str]]:
    """Return the groups of columns that are connected by common labels, by their first column."""
    groups: dict[str, list[str]] = {}
    grouped_columns: set[str] = set()
    for column in labels:
        if column not in grouped_columns:
            groups[column] = list(_find_connected_columns(labels, column))
            grouped_columns.update(groups[column])
    min_size = max(MIN_ITEM_COUNT, max(map(len, groups.values()), default=0) / 2)
    return {name: columns for name, columns in groups.items() if len(columns) >= min_size}


def _find_connected_columns(labels: Mapping[str, set[str]], start: str) -> Sequence[str]:
    """Return the columns that have at least half of their labels in common with `start`'s group."""
    group_labels, columns = set(labels[start]), [start]
    while True:
        matches = [
            name for name in labels if 2 * len(labels[name] & group_labels) >= len(labels[name])
        ]
        if len(matches) <= len(columns):
            return columns
        columns = matches
        group_labels.update(*(labels[name] for name in matches))
