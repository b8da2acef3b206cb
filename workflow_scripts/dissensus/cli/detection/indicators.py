"""Detects questions that have a 0/1 column per class, and the votes for which each was asked."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import pandas as pd

from dissensus.cli.detection.columns import AGGREGATE_WORDS, DatasetEntry, tokenize_name
from dissensus.cli.detection.questions import is_label_name
from dissensus.io.text_normalization import normalize_label

FALSE_LABELS = {"", "0", "false", "no", "off"}
BINARY_LABELS = {"0", "1", "true", "false", "x"}
# QUESTION:::CLASS, QUESTION.CLASS or QUESTION=CLASS. A class may be a decimal number.
QUESTION_PREFIX = re.compile(r".+:::|.+=|.+?(?=-?\d+\.\d+$)(?<=\.)|.+[.:]")
TOOL_PREFIX = re.compile(r"(?i)^(Answer\.|OUTPUT:|label_annotations\.)")
MAX_UNASKED_RATE = 0.02  # an annotator may answer, and then change the vote that it depends on
MIN_ASKED_RATE = 0.2


def find_indicator_questions(
    table: pd.DataFrame, labels: Mapping[str, set[str]]
) -> dict[str, DatasetEntry]:
    """Return the keys of each group of columns that are named QUESTION.CLASS, by question."""
    columns_by_question = defaultdict(list)
    for column in labels:
        if prefix := QUESTION_PREFIX.match(TOOL_PREFIX.sub("", column)):
            columns_by_question[prefix[0].rstrip(".:=")].append(column)
    groups = {
        name: columns
        for name, columns in columns_by_question.items()
        if len(columns) > 1 and all(len(labels[column] - FALSE_LABELS) <= 1 for column in columns)
    }
    choices = {name: _parse_indicators(table[columns]) for name, columns in groups.items()}
    questions: dict[str, DatasetEntry] = {}
    for name, columns in groups.items():
        questions[name] = {"layout": "indicators", "votes": columns}
        if choices[name].sum(axis=1).max() > 1:
            questions[name]["multi_label"] = True
            questions[name]["skip"] = _find_unasked_rows(table, choices, name)
    return questions


def group_binary_columns(
    table: pd.DataFrame, labels: Mapping[str, set[str]], answer_columns: Sequence[str]
) -> DatasetEntry | None:
    """Return the keys of one question, if several of `answer_columns` are named after classes."""
    binary_columns = [column for column in labels if labels[column] <= BINARY_LABELS]
    columns = [column for column in binary_columns if column in answer_columns]
    if len(columns) < 2 or any(is_label_name(TOOL_PREFIX.sub("", name)) for name in columns):
        return None
    choice_counts = _parse_indicators(table[columns]).sum(axis=1)
    if (choice_counts != 1).any():
        # A class on which the annotators never disagree is recognized by its position.
        for header in (list(table), list(table)[::-1]):
            for previous, name in pairwise(header):
                is_class = name in binary_columns and not tokenize_name(name) & AGGREGATE_WORDS
                columns += [name] if previous in columns and is_class else []
        columns = [name for name in table if name in columns]
        choice_counts = _parse_indicators(table[columns]).sum(axis=1)
    is_multi_label = bool(choice_counts.max() > 1 or (choice_counts == 0).mean() > 0.1)
    return {"layout": "indicators", "votes": columns, "multi_label": is_multi_label}


def _parse_indicators(table: pd.DataFrame) -> pd.DataFrame:
    """Return whether each cell marks its column's class as chosen."""
    return pd.DataFrame(
        {column: table[column].isin(_list_true_values(table[column])) for column in table}
    )


def _list_true_values(values: pd.Series) -> Sequence[str]:
    return [value for value in values.unique() if normalize_label(value) not in FALSE_LABELS]


def _find_unasked_rows(
    table: pd.DataFrame, choices: Mapping[str, pd.DataFrame], name: str
) -> dict[str, Sequence[str]]:
    """Return `skip` for the classes of another question after which `name` has no answer.

    Without it, the rows of zeros would be votes for the empty set.
    """
    is_answered = choices[name].any(axis=1)
    for other_choices in choices.values():
        if not (other_choices.sum(axis=1) == 1).all():
            continue
        rates = {column: is_answered[other_choices[column]].mean() for column in other_choices}
        columns = [column for column, rate in rates.items() if rate <= MAX_UNASKED_RATE]
        is_unasked = other_choices[columns].any(axis=1)
        # The rate of the asked rows would have given at least five answers in the others.
        asked_rate = is_answered[~is_unasked].mean()
        if asked_rate >= MIN_ASKED_RATE and asked_rate * is_unasked.sum() >= 5:
            return {column: _list_true_values(table[column]) for column in columns}
    return {}
