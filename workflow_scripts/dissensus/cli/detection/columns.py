"""Heuristics on a column's name and values."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from dissensus.config import MAX_CLASSES
from dissensus.corpus.formats.cells import parse_nested
from dissensus.corpus.labels import find_label_separator, split_vote
from dissensus.errors import UserError, format_values
from dissensus.io.text_normalization import normalize_label

type DatasetEntry = dict[str, Any]  # a dataset's keys, as in the config file

ANNOTATOR_WORDS = {"annotator", "worker", "rater", "coder", "judge", "labeler", "labeller"}
ANNOTATOR_WORDS |= {"assessor", "evaluator", "turker", "respondent", "participant", "prolific"}
PERSON_WORDS = {"user", "username", "reviewer", "email"}  # an annotator, or the text's author
LABEL_WORDS = {"label", "rating", "vote", "annotation", "answer", "judgment", "judgement", "class"}
ROUND_WORDS = {"round", "batch", "phase", "wave", "session", "iteration"}
NOTE_WORDS = {"note", "notes", "comments", "remark", "remarks", "feedback", "explanation"}
NOTE_WORDS |= {"rationale", "reason", "reasoning", "justification"}
VOTE_METADATA_WORDS = {"confidence", "time", "timestamp", "duration", "seconds", "date", "at"}
VOTE_METADATA_WORDS |= {"status", "skipped", "rejected"} | ROUND_WORDS | NOTE_WORDS
AGGREGATE_WORDS = {"gold", "golden", "majority", "maj", "final", "aggregated", "consensus"}
AGGREGATE_WORDS |= {"agreed", "adjudicated", "predicted", "prediction", "mean", "average", "old"}
AGGREGATE_WORDS |= {"agreement"}
NON_VOTE_WORDS = AGGREGATE_WORDS | VOTE_METADATA_WORDS | {"id"}
# These name what a text is judged with respect to.
TARGET_WORDS = {"target", "topic", "aspect", "query", "entity", "token", "word", "term"}
TARGET_WORDS |= {"toward", "towards"}
SAMPLE_SIZE = 1000  # the number of values that a costly heuristic reads
# A word followed by whitespace, or a character of a script that is written without spaces.
PROSE_PATTERN = re.compile(r"[^\W\d]{2}.*\s|[\u0e00-\ud7ff]")
TIMESTAMP_PATTERN = re.compile(r"^.{0,25}\d:\d\d:\d\d.{0,15}$")
COLUMN_KEYS = ("id", "text", "annotator", "label", "split", "group")
COLUMN_LIST_KEYS = ("context", "prefix", "votes")


def tokenize_name(name: str) -> set[str]:
    """Return the lowercase words of a column name: WorkerId and _worker_id give worker and id."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def is_target_name(name: str) -> bool:
    """Return whether `name` is like target, stance_towards or Input.aspect_term."""
    return set() < tokenize_name(name) - {"input", "stance", "sentiment", "name"} <= TARGET_WORDS


def list_used_columns(entry: DatasetEntry) -> list[str]:
    columns = [entry.get(key) for key in COLUMN_KEYS]
    for key in (*COLUMN_LIST_KEYS, "skip"):
        columns += entry.get(key) or []
    if isinstance(entry.get("questions"), dict):
        for question in entry["questions"].values():
            columns += list_used_columns(question)
    return list(filter(None, columns))


def list_unused_columns(columns: Iterable[str], entry: DatasetEntry) -> list[str]:
    used_columns = set(list_used_columns(entry))
    return [column for column in columns if column not in used_columns]


def select_unique_column(
    role: str, flag: str, choices: Sequence[str], *candidate_lists: Sequence[str]
) -> str:
    """Return the column of the first of `candidate_lists` that has exactly one.

    If none has, raise a `UserError` that asks for `flag` with one of `choices`.
    """
    for candidates in candidate_lists:
        if len(candidates) == 1:
            return candidates[0]
    raise UserError(
        f"Cannot determine which column is {role}. Pass {flag} with one of "
        f"{format_values(choices)}."
    )


def sample_distinct_values(values: pd.Series) -> list[str]:
    """Return the first `SAMPLE_SIZE` distinct non-empty values."""
    return [value for value in values.unique()[:SAMPLE_SIZE].tolist() if value]


def get_distinct_labels(values: pd.Series) -> set[str]:
    """Return the normalized labels in a sample of `values`, or none if there are too many."""
    cells = sample_distinct_values(values)
    labels = {normalize_label(label) for cell in cells for label in split_vote(cell)} - {""}
    if len(labels) > MAX_CLASSES and (separator := find_label_separator(labels)):
        labels = {part.strip() for label in labels for part in label.split(separator)}
    return labels if len(labels) <= MAX_CLASSES else set()


def is_prose(values: Sequence[str]) -> bool:
    """Return whether most of `values` have several words, and are not timestamps or JSON."""
    prose_count = sum(
        bool(PROSE_PATTERN.search(value) and not TIMESTAMP_PATTERN.match(value))
        and parse_nested(value) is None
        for value in values
    )
    return 2 * prose_count > len(values)


def is_determined_by_key(keys: pd.Series, values: pd.Series) -> bool:
    """Return whether each key has at most one non-empty value."""
    pairs = pd.DataFrame({"key": keys, "value": values})[values != ""].drop_duplicates()
    return bool(pairs["key"].is_unique)


def count_duplicates(*columns: pd.Series) -> int:
    """Return the number of rows whose values in `columns` equal those of an earlier row."""
    table = pd.DataFrame({index: column.array for index, column in enumerate(columns)})
    return int(table.duplicated().sum())


def compute_item_codes(table: pd.DataFrame, entry: DatasetEntry) -> pd.Series:
    """Return an integer for each row that identifies its item, by id or else by content."""
    content_keys = {key: entry.get(key) for key in ("text", "context", "prefix", "group")}
    columns = [entry["id"]] if entry.get("id") else list_used_columns(content_keys)
    return table.groupby(columns, sort=False).ngroup()
