"""Detects the columns that describe an item."""

import re
from collections.abc import Sequence

import pandas as pd

from dissensus.cli.detection.columns import (
    ANNOTATOR_WORDS,
    LABEL_WORDS,
    NOTE_WORDS,
    PERSON_WORDS,
    VOTE_METADATA_WORDS,
    DatasetEntry,
    compute_item_codes,
    count_duplicates,
    get_distinct_labels,
    is_determined_by_key,
    is_prose,
    is_target_name,
    list_unused_columns,
    sample_distinct_values,
    tokenize_name,
)
from dissensus.cli.detection.scales import find_scale
from dissensus.corpus.layouts.lewidi import KNOWN_TEXT_PARTS
from dissensus.corpus.splits import SPLIT_SPELLINGS
from dissensus.errors import UserError, format_value, format_values

TEXT_WORDS = {"text", "comment", "tweet", "message", "sentence", "post", "utterance", "reply"}
TEXT_WORDS |= {"content", "body", "review", "word", "phrase"}
PREVIOUS_WORDS = {"context", "parent", "prev", "previous", "history"}
CONTEXT_WORDS = PREVIOUS_WORDS | {"premise", "prompt", "question", "instruction", "query"}
CONTEXT_WORDS |= {"title", "headline", "evidence", "passage"}
PAIR_WORDS = CONTEXT_WORDS | {"hypothesis", "claim"}  # the other half of a pair, beside `text`
ANSWER_WORDS = {"response", "answer", "comment"}  # part of the item, or what an annotator wrote
# These name prose that is derived from the text, or describes its origin.
DERIVED_WORDS = {"clean", "cleaned", "processed", "preprocessed", "tokenized", "tokens", "html"}
DERIVED_WORDS |= {"normalized", "lemmatized", "name", "author", "location", "url", "file", "parse"}
SPLIT_WORDS = {"split", "set", "subset", "partition"}
GROUP_WORDS = {"conv", "conversation", "dialog", "dialogue", "thread"}
MAX_LABEL_LIKE_COUNT = 5  # a column with no more distinct values is not named after its texts
MIN_GROUP_COUNT = 50  # fewer groups could not be split 70/15/15
# In a name such as worker_id, these show that the id is not the item's.
OTHER_ID_WORDS = ANNOTATOR_WORDS | PERSON_WORDS | LABEL_WORDS | PREVIOUS_WORDS | VOTE_METADATA_WORDS
OTHER_ID_WORDS |= {"author"}
# A number, a code such as c17, a URL, a file name, or a JSON list.
IDENTIFIER_PATTERN = re.compile(r"(?as)\[\".*\]|\S*(\d|://)\S*|\S+\.[A-Za-z]{3,4}")


def detect_item_columns(table: pd.DataFrame, entry: DatasetEntry) -> DatasetEntry:
    """Return `entry` with `id`, `text`, `context`, `split` and `group` where it lacks them."""
    columns = list_unused_columns(table.columns, entry)
    prose_columns = list_prose_columns(table[columns])
    has_context = "context" in entry
    if not entry.get("text"):
        entry = _detect_text_columns(table, prose_columns, columns) | entry
    if not has_context:
        context = _detect_context_columns(table, entry, list_unused_columns(prose_columns, entry))
        entry = entry | {"context": [*entry.get("context", []), *context]}
    if "prefix" not in entry and (targets := _detect_target_columns(table, entry)):
        entry = entry | {"prefix": targets}
    split = next((column for column in columns if _is_split_column(table[column])), None)
    entry = {"split": split} | entry
    if "id" not in entry:
        entry["id"] = _detect_id_column(table, entry)
    return {"group": _detect_group_column(table, entry)} | entry


def list_prose_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of prose, except those of annotators' names, notes or verbal ratings."""
    return [
        column
        for column in table
        if not tokenize_name(column) & (ANNOTATOR_WORDS | LABEL_WORDS - {"answer"})
        and not _has_notes(table[column])
        and len(values := sample_distinct_values(table[column])) > 1
        and is_prose(values)
        and not (len(values) < 12 and find_scale(values))
    ]


def _has_notes(values: pd.Series) -> bool:
    """Return whether a column is named as notes, and is not a text that each vote repeats."""
    if not tokenize_name(values.name) & NOTE_WORDS:
        return False
    is_repeated_text = (values != "").all() and 10 < values.nunique() <= len(values) / 2
    return not is_repeated_text


def list_text_candidates(table: pd.DataFrame, prose_columns: Sequence[str]) -> list[str]:
    """Return the prose columns that are about as diverse as any, or else those named as texts."""
    counts = {column: table[column].nunique() for column in prose_columns}
    min_count = max(min(20, len(table) / 50), 0.3 * max(counts.values(), default=0))
    named_columns = [
        column
        for column in table
        if tokenize_name(column) & TEXT_WORDS
        and (table[column] != "").mean() > 0.8  # a column of annotators' comments is mostly empty
        and table[column].nunique() > MAX_LABEL_LIKE_COUNT
        and not _has_identifiers(table[column])
    ]
    return [
        column for column in prose_columns if counts[column] > min_count or column in named_columns
    ] or named_columns


def _detect_text_columns(
    table: pd.DataFrame, prose_columns: list[str], columns: list[str]
) -> DatasetEntry:
    """Return `text`, with `context` if the columns are the parts of a known kind of text."""
    columns_by_part = {re.split("[.:]", column)[-1].lower(): column for column in prose_columns}
    for parts in KNOWN_TEXT_PARTS:
        if len(parts) > 1 and set(parts) == set(columns_by_part):
            text, *context = (columns_by_part[part] for part in parts)
            return {"text": text, "context": context}
    choices = list_text_candidates(table[columns], prose_columns)
    if not choices:
        raise _build_missing_text_error(table, columns)
    originals = [name for name in choices if not tokenize_name(name) & DERIVED_WORDS] or choices
    candidates = [name for name in originals if not tokenize_name(name) & CONTEXT_WORDS]
    candidates = candidates or originals
    if len({re.sub(r"(?i)(\d+|[ _][ab])$", "", name) for name in candidates}) == 1:
        if len(candidates) == 2:
            return {"text": candidates[1], "context": candidates[:1]}
        if len(candidates) > 2:
            raise UserError(
                f"{format_values(candidates)} seem to be several items in one row. Save a row per "
                "item. If they are parts of one item, pass --text and --context."
            )
    filled = [name for name in candidates if (table[name] != "").mean() > 0.8]
    named = [name for name in filled if tokenize_name(name) & TEXT_WORDS]
    for matches in (candidates, named, [name for name in named if name.lower() == "text"], filled):
        if len(matches) == 1:
            return {"text": matches[0]}
    raise UserError(
        "Cannot determine which column is the annotated text. Pass --text with one of "
        f"{format_values(choices)}, and --context with any other that the annotators saw."
    )


def _has_identifiers(values: pd.Series) -> bool:
    sample = sample_distinct_values(values)
    return 2 * sum(bool(IDENTIFIER_PATTERN.fullmatch(value)) for value in sample) > len(sample)


def _build_missing_text_error(table: pd.DataFrame, columns: Sequence[str]) -> UserError:
    clauses = [
        f": {format_value(column)} holds values such as {format_value(table[column].max())}"
        for column in columns
        if tokenize_name(column) & TEXT_WORDS and _has_identifiers(table[column])
    ]
    return UserError(
        f"No column holds texts{''.join(clauses[:1])}. If the texts are in another file, pass it "
        f"with --items-file. Otherwise pass --text with one of {format_values(columns)}."
    )


def _detect_context_columns(
    table: pd.DataFrame, entry: DatasetEntry, columns: Sequence[str]
) -> list[str]:
    """Return the other prose that is part of an item. Raise `UserError` for prose that may be."""
    texts = table[entry["text"]]
    has_repeated_texts = texts.duplicated(keep=False).mean() > 0.5
    context = []
    for column in columns:
        words, values = tokenize_name(column), table[column]
        is_diverse = values.nunique() > 0.3 * texts.nunique()
        is_per_vote = has_repeated_texts and count_duplicates(texts, values) < 0.3 * len(table)
        is_sparse = (values != "").sum() < 0.5 * (texts != "").sum()
        if words & DERIVED_WORDS or values.equals(texts) or (words & ANSWER_WORDS and is_per_vote):
            continue
        if words & PAIR_WORDS:
            context.append(column)
        elif is_diverse and not is_sparse:
            raise UserError(
                f"{format_value(column)} is a second text beside {format_value(texts.name)}. If "
                "the annotators saw it, pass it with --context. If not, pass --context ''."
            )
    return context


def _detect_target_columns(table: pd.DataFrame, entry: DatasetEntry) -> list[str]:
    """Return the columns that say what the text is judged with respect to."""
    keywords = {"aspect", "query", "toward", "towards"}
    if any("stance" in tokenize_name(column) for column in table):
        keywords |= {"target", "topic"}
    return [
        column
        for column in list_unused_columns(table.columns, entry)
        if is_target_name(column)
        and tokenize_name(column) & keywords
        and table[column].nunique() > 1
        and is_determined_by_key(table[entry["text"]], table[column])
    ]


def _is_split_column(values: pd.Series) -> bool:
    if not tokenize_name(values.name) & SPLIT_WORDS:
        return False
    labels = get_distinct_labels(values)
    return len(labels) > 1 and not labels.isdisjoint(SPLIT_SPELLINGS)


def _detect_id_column(table: pd.DataFrame, entry: DatasetEntry) -> str | None:
    """Return the id column with the most distinct values among those that determine the content.

    A few ids with two texts are tolerated, so that the reader reports their rows.
    """
    rows = table[table[entry["text"]] != ""]
    content_codes = compute_item_codes(rows, entry)
    has_repeated_texts = content_codes.duplicated(keep=False).mean() > 0.5
    candidates = []
    for column in list_unused_columns(table.columns, entry):
        words, ids = tokenize_name(column), rows[column]
        if "id" not in words or words & OTHER_ID_WORDS or (ids == "").any():
            continue
        pair_count = len(rows) - count_duplicates(ids, content_codes)
        is_vote_id = has_repeated_texts and ids.duplicated(keep=False).mean() < 0.5
        if pair_count <= 1.1 * ids.nunique() and not is_vote_id:
            candidates.append(column)
    return max(candidates, key=lambda column: table[column].nunique(), default=None)


def _detect_group_column(table: pd.DataFrame, entry: DatasetEntry) -> str | None:
    """Return the conversation id, unless the splits are given."""
    if entry["split"] is not None:
        return None
    for column in list_unused_columns(table.columns, entry):
        words, values = tokenize_name(column), table[column]
        is_named = words & GROUP_WORDS and words <= GROUP_WORDS | {"id", "input"}
        if (
            is_named
            and values.nunique() >= MIN_GROUP_COUNT
            and (not entry["id"] or is_determined_by_key(table[entry["id"]], values))
        ):
            return column
    return None
