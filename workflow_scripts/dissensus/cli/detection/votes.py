"""Detects a table's layout, its annotator column, and the questions that its votes answer.

Omitting an annotator, or reading an aggregate as one, would be a silent error. Every ambiguity
therefore raises a `UserError` that names the flag to pass.
"""

import re
from collections.abc import Sequence

import pandas as pd

from dissensus.cli.detection.columns import (
    AGGREGATE_WORDS,
    ANNOTATOR_WORDS,
    LABEL_WORDS,
    NON_VOTE_WORDS,
    PERSON_WORDS,
    ROUND_WORDS,
    VOTE_METADATA_WORDS,
    DatasetEntry,
    compute_item_codes,
    count_duplicates,
    get_distinct_labels,
    is_determined_by_key,
    is_target_name,
    list_unused_columns,
    select_unique_column,
    tokenize_name,
)
from dissensus.cli.detection.indicators import (
    BINARY_LABELS,
    FALSE_LABELS,
    TOOL_PREFIX,
    find_indicator_questions,
    group_binary_columns,
)
from dissensus.cli.detection.lists import find_list_questions
from dissensus.cli.detection.questions import Questions, is_label_name
from dissensus.cli.detection.wide import (
    LabelSets,
    build_ambiguity_error,
    find_column_questions,
    find_series,
    parse_counts,
)
from dissensus.errors import UserError, format_value, format_values
from dissensus.io.text_normalization import normalize_label, parse_number

ANNOTATOR_NAME = re.compile(r"(?i)(annotated|labell?ed|completed|rated|coded)[ _]?by|ann_?id")
MAX_RATING_POINTS = 20
ID_WORDS = {"id", "ids", "pid", "name", "email", "number", "no", "code", "hash", "anon"}


def find_questions(
    table: pd.DataFrame, entry: DatasetEntry, vote_columns: Sequence[str]
) -> dict[str, DatasetEntry]:
    """Return `layout` and the vote keys of each question. `entry` has the item columns.

    `vote_columns` are the columns of `table` that may hold votes.
    """
    layout = entry.get("layout")
    columns = list_unused_columns(vote_columns, entry)
    item_codes = compute_item_codes(table, entry)
    annotator = entry.get("annotator")
    if "annotator" not in entry:
        annotator = _find_named_annotator(table, list_unused_columns(table, entry), item_codes)
    if entry.get("votes"):
        layout = layout or _detect_layout_of_votes(table[entry["votes"]], bool(annotator))
        return {"": {"layout": layout, "annotator": annotator if layout == "indicators" else None}}

    all_labels = {
        column: column_labels
        for column in columns
        if column != annotator and (column_labels := get_distinct_labels(table[column]))
    }
    labels = {
        name: all_labels[name]
        for name in all_labels
        if _may_hold_votes(table[name], item_codes, bool(annotator))
    }
    if layout in (None, "lists"):
        list_columns = [*columns, *filter(None, map(entry.get, ("label", "annotator")))]
        questions = find_list_questions(table[list(dict.fromkeys(list_columns))], entry)
        if not layout and (annotator or find_series(labels) or "label" in labels):
            questions = _select_vote_lists(
                questions, entry, bool(annotator) and not item_codes.is_unique
            )
        if questions:
            return questions

    has_row_per_vote = bool(
        annotator
        or entry.get("label")
        or entry.get("annotator_per_file")
        or (
            item_codes.duplicated(keep=False).mean() > 0.5
            and not _has_annotator_columns(table, labels)
        )
    )
    may_be_wide = layout in ("wide", "counts") or not (layout or has_row_per_vote)
    if may_be_wide and (questions := find_column_questions(table[columns], labels, layout)):
        return questions
    if not annotator and "annotator" not in entry:
        annotator = _find_unnamed_annotator(table, columns, item_codes)

    if entry.get("label"):
        questions = {"": {"layout": layout or "long", "label": entry["label"]}}
    else:
        questions = find_indicator_questions(table, all_labels) if layout != "long" else {}
        candidates = list_unused_columns(labels, {"questions": questions, "annotator": annotator})
        candidates = _select_answer_columns(
            table, labels, candidates, annotator, item_codes, bool(questions)
        )
        if layout != "long" and (group := group_binary_columns(table, all_labels, candidates)):
            questions["indicators"] = group
        for column in list_unused_columns(candidates, {"questions": questions}):
            if len(labels[column]) > 1:
                questions[TOOL_PREFIX.sub("", column)] = {"layout": "long", "label": column}
    if not questions:
        raise build_ambiguity_error(list(table))
    _check_header(entry, table, questions)
    return {name: {"annotator": annotator} | keys for name, keys in questions.items()}


def _may_hold_votes(values: pd.Series, item_codes: pd.Series, has_annotator: bool) -> bool:
    """Return false for metadata and aggregates. A final_label that varies in an item is neither."""
    if not (words := tokenize_name(values.name) & NON_VOTE_WORDS):
        return True
    return (
        has_annotator and words <= AGGREGATE_WORDS and not is_determined_by_key(item_codes, values)
    )


def _select_vote_lists(
    questions: Questions, entry: DatasetEntry, has_row_per_vote: bool
) -> dict[str, DatasetEntry]:
    """Return the lists that are votes, and not tags, although other columns look like votes too."""
    selected = {}
    for name, keys in questions.items():
        if keys["annotator"] or entry.get("label") or is_label_name(keys["label"]):
            selected[name] = keys
            if has_row_per_vote and not keys["annotator"]:
                raise UserError(
                    f"Each row is one annotator's, but {format_value(keys['label'])} repeats "
                    "values within a cell. Give each class a 0/1 column, or list the class names."
                )
    return selected


def _detect_layout_of_votes(votes: pd.DataFrame, has_annotator: bool) -> str:
    if has_annotator and all(
        len(get_distinct_labels(votes[name]) - FALSE_LABELS) < 2 for name in votes
    ):
        return "indicators"
    if all(parse_counts(votes[column]) is not None for column in votes):
        raise UserError(
            "The --votes columns hold integers. Pass --layout wide if each is one annotator's "
            "rating, counts if each is a class's vote count, or indicators if each marks a class "
            "with 0 or 1."
        )
    return "wide"


def _has_annotator_columns(table: pd.DataFrame, labels: LabelSets) -> bool:
    """Return whether rows that repeat an item have a column per annotator, as in two files."""
    columns = [column for column in labels if len(labels[column] - FALSE_LABELS) > 1]
    are_exclusive = len(columns) > 1 and (table[columns] != "").sum(axis=1).max() == 1
    return are_exclusive or sum(bool(tokenize_name(name) & ANNOTATOR_WORDS) for name in labels) > 1


def _select_answer_columns(
    table: pd.DataFrame,
    labels: LabelSets,
    columns: Sequence[str],
    annotator: str | None,
    item_codes: pd.Series,
    has_other_answers: bool,
) -> list[str]:
    """Return those `columns` of a table with a row per vote that annotators filled in."""
    # A class's column may have only marks and blanks.
    columns = [
        name
        for name in columns
        if (len(labels[name]) > 1 or (labels[name] <= BINARY_LABELS and table[name].nunique() > 1))
        and not set() < tokenize_name(name) <= PERSON_WORDS | {"name"}
    ]
    table = table.assign(**{name: table[name] != "" for name in columns if len(labels[name]) == 1})
    if annotator and table[annotator].nunique() < len(table) / 2:
        annotators = table[annotator]
        # A column that is constant for each annotator is a trait.
        columns = [name for name in columns if not is_determined_by_key(annotators, table[name])]
        # One that tells an annotator's rows on a text apart is part of the item, or its round.
        if len(columns) > 1 and count_duplicates(item_codes, annotators) > 0.2 * len(table):
            columns = [
                name for name in columns if count_duplicates(item_codes, annotators, table[name])
            ] or columns
    # A column that is constant for each item describes the item, unless all votes are unanimous.
    varying = [name for name in columns if not is_determined_by_key(item_codes, table[name])]
    columns = varying if varying or has_other_answers else columns
    # Many distinct numbers are more likely a duration or a score than a rating.
    measurements = [
        name
        for name in columns
        if len(labels[name]) > MAX_RATING_POINTS
        and not is_label_name(name)
        and None not in map(parse_number, labels[name])
    ]
    return [name for name in columns if name not in measurements] or (
        [] if has_other_answers else columns
    )


def _check_header(entry: DatasetEntry, table: pd.DataFrame, questions: Questions) -> None:
    """Raise `UserError` if the header is a vote, or names several items with a vote for each."""
    for label in filter(None, (keys.get("label") for keys in questions.values())):
        is_value = normalize_label(label) in get_distinct_labels(table[label])
        if is_value and len(entry["text"].split()) > 3:
            raise UserError("The first row looks like a vote. Add a header row above it.")
    texts = [entry["text"], *entry.get("context", [])]
    text_numbers, question_numbers = (
        set(re.findall(r"\d+", " ".join(names))) for names in (texts, questions)
    )
    if len(text_numbers) > 1 and text_numbers == question_numbers:
        raise UserError(
            f"{format_values(sorted(texts))} seem to be several items in one row, with the votes "
            f"{format_values(questions)}. Save a row per item."
        )


def _find_named_annotator(
    table: pd.DataFrame, columns: Sequence[str], item_codes: pd.Series
) -> str | None:
    """Return the column whose name and values are both those of annotator ids."""
    # If no item repeats, a user is as likely to be the text's author.
    has_repeats = not item_codes.is_unique
    for keywords in (ANNOTATOR_WORDS, PERSON_WORDS if has_repeats else set()):
        candidates = []
        for column in columns:
            words = tokenize_name(column.rpartition(".")[2])
            is_named = words & keywords and words <= keywords | ID_WORDS
            if (is_named or ANNOTATOR_NAME.fullmatch(column)) and not re.search(r"\d", column):
                values = table[column]
                repeat_count = count_duplicates(item_codes, values)
                # Each of several rounds repeats the annotators, but an author is the same in all.
                is_varying = repeat_count < 0.9 * item_codes.duplicated().sum()
                if (values != "").any() and (keywords is ANNOTATOR_WORDS or is_varying):
                    candidates.append(column)
        if candidates:
            return _select_annotator(table, candidates)
    return None


def _find_unnamed_annotator(
    table: pd.DataFrame, columns: Sequence[str], item_codes: pd.Series
) -> str | None:
    """Return the column whose values repeat across items, and seldom within an item's round."""
    keys = [item_codes, *(table[name] for name in columns if tokenize_name(name) & ROUND_WORDS)]
    if not (repeat_count := count_duplicates(*keys)):
        return None
    candidates = [
        column
        for column in columns
        if not tokenize_name(column) & (LABEL_WORDS | VOTE_METADATA_WORDS)
        and column.lower() not in ("id", "index")
        and not is_target_name(column)
        and table[column].nunique() < len(table) / 2
        and (duplicate_count := count_duplicates(*keys, table[column])) <= 0.2 * repeat_count
        # A duration is seldom repeated either, but no less often than by chance.
        and 2 * duplicate_count
        <= count_duplicates(*keys, table[column].sample(frac=1, random_state=0))
    ]
    # With few repeated items, a column of labels could pass by chance.
    if not candidates or repeat_count < max(10, 0.05 * len(table)):
        return None
    return _select_annotator(table, candidates)


def _select_annotator(table: pd.DataFrame, candidates: Sequence[str]) -> str:
    """Return the only candidate, or the first if all of them identify the same people."""
    first = table[candidates[0]]
    are_equivalent = all(
        count_duplicates(first, table[name])
        == count_duplicates(first)
        == count_duplicates(table[name])
        for name in candidates[1:]
    )
    unique = candidates[:1] if are_equivalent else candidates
    return select_unique_column("the annotator", "--annotator", candidates, unique)
