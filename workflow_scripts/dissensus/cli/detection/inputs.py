"""Reads the files that `init` is given, and determines which hold votes, texts and traits."""

import pkgutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from dissensus.cli.detection.columns import (
    AGGREGATE_WORDS,
    ANNOTATOR_WORDS,
    PERSON_WORDS,
    VOTE_METADATA_WORDS,
    DatasetEntry,
    list_used_columns,
    tokenize_name,
)
from dissensus.cli.detection.items import OTHER_ID_WORDS, list_prose_columns, list_text_candidates
from dissensus.cli.detection.tables import (
    concatenate_tables,
    read_all_columns,
    select_scalar_columns,
)
from dissensus.corpus.formats.file import FILE_OPTION_KEYS, SourceFile, find_column_indices
from dissensus.corpus.formats.records import iter_json_records
from dissensus.errors import UserError, format_values
from dissensus.io.text_normalization import normalize_key
from dissensus.registries.layouts import LAYOUTS

TABLE_LAYOUTS = ("long", "wide", "counts", "indicators", "lists", "survey")
TRAITS_FILE_WORDS = {"annotators", "workers", "raters", "participants", "traits", "demographics"}
MERGED_FILE_WORDS = AGGREGATE_WORDS - {"final"} | {"all", "merged", "combined"}
MAX_TRAIT_COLUMNS = 15
MIN_JOIN_COVERAGE = 0.8  # the share of the votes whose item must be in the items file


@dataclass(frozen=True)
class Inputs:
    vote_files: list[SourceFile]
    layout: str | None  # the user's, or the one that the files' records match
    table: pd.DataFrame  # the rows of all `vote_files`; empty unless the layout is tabular
    keys: DatasetEntry  # those of the items file and the traits file
    items: pd.DataFrame | None = None


def read_inputs(paths: Sequence[Path], entry: DatasetEntry) -> Inputs:
    """Read `paths`, and the `items_file` and `traits_file` of `entry`."""
    options = {key: entry[key] for key in FILE_OPTION_KEYS if key in entry}
    known_names = list_used_columns(entry)

    def open_file(path: Path | str) -> SourceFile:
        return SourceFile(Path(path), Path(path).name, **options)

    items_file, traits_file = (
        open_file(entry[key]) if entry.get(key) else None for key in ("items_file", "traits_file")
    )
    other_paths = [file.path.resolve() for file in (items_file, traits_file) if file]
    files = [open_file(path) for path in paths if path.resolve() not in other_paths]
    if not files:
        raise UserError("Pass a file of votes beside --items-file and --traits-file.")
    layout = entry.get("layout")
    record_layouts = {file: _detect_record_layout(file, layout) for file in files}
    layout = layout or next(filter(None, record_layouts.values()), None)
    tables = {
        file: read_all_columns(file, known_names) for file in files if not record_layouts[file]
    }

    schema_counts = Counter(frozenset(map(normalize_key, table)) for table in tables.values())
    singular_files = [
        file
        for file, table in tables.items()
        if len(files) > 1 and schema_counts[frozenset(map(normalize_key, table))] == 1
    ]
    if not traits_file:
        matches = [file for file in singular_files if _has_traits(file, tables[file])]
        traits_file = matches[0] if len(matches) == 1 else None
    files = [file for file in files if file != traits_file]
    if not items_file and len(files) > 1 and singular_files:
        matches = [file for file in files if file not in tables or _has_texts(tables[file])]
        items_file = matches[0] if len(matches) == 1 and matches[0] in singular_files else None
    files = [file for file in files if file != items_file]
    _check_merged_files(files)

    keys: DatasetEntry = {}
    items = None
    table = concatenate_tables([tables[file] for file in files if file in tables])
    if items_file:
        items = tables[items_file] if items_file in tables else read_all_columns(items_file)
        keys |= {"items_file": str(items_file.path)} | _detect_join(items_file, items, table, entry)
    if traits_file:
        keys |= _detect_trait_columns(traits_file, read_all_columns(traits_file))
    files = [
        replace(file, parsed_table=select_scalar_columns(tables[file])) if file in tables else file
        for file in files
    ]
    return Inputs(files, layout, table, keys, items)


def match_header_spelling(
    file: SourceFile, header: Sequence[str], entry: DatasetEntry
) -> DatasetEntry:
    """Return `entry` with its columns spelled as in `header`."""
    columns = list_used_columns(entry)
    indices = find_column_indices(file, header, columns)
    spellings = {column: header[index] for column, index in zip(columns, indices, strict=True)}
    entry = dict(entry)
    for key, value in entry.items():
        if not list_used_columns({key: value}):
            continue
        if isinstance(value, dict):
            entry[key] = {spellings[name]: values for name, values in value.items()}
        else:
            entry[key] = (
                list(map(spellings.get, value)) if isinstance(value, list) else spellings[value]
            )
    return entry


def _detect_record_layout(file: SourceFile, user_layout: str | None) -> str | None:
    """Return the layout of `file`, unless it is a table."""
    if user_layout and not (file.is_json and tokenize_name(file.name) & TRAITS_FILE_WORDS):
        return None if user_layout in TABLE_LAYOUTS else user_layout
    if not file.is_json:
        return None
    _, first_record = next(iter_json_records(file), (0, {}))
    for layout in reversed(LAYOUTS.values()):
        if layout.matches_record and pkgutil.resolve_name(layout.matches_record)(first_record):
            return layout.name
    return None


def _has_texts(table: pd.DataFrame) -> bool:
    candidates = list_text_candidates(table, list_prose_columns(table))
    return any((table[column] != "").mean() > 0.8 for column in candidates)


def _has_traits(file: SourceFile, table: pd.DataFrame) -> bool:
    id_column = _find_annotator_id(table)
    is_named = tokenize_name(file.path.stem) & TRAITS_FILE_WORDS
    # A survey also has a row per annotator, but many more columns.
    is_narrow = len(table.columns) <= MAX_TRAIT_COLUMNS
    return bool(
        id_column and (is_named or (is_narrow and tokenize_name(id_column) & ANNOTATOR_WORDS))
    )


def _find_annotator_id(table: pd.DataFrame) -> str | None:
    unique_columns = [str(column) for column in table if table[column].is_unique]
    for words in (ANNOTATOR_WORDS, PERSON_WORDS | {"id", "name"}):
        for column in unique_columns:
            if tokenize_name(column) & words:
                return column
    return None


def _detect_trait_columns(file: SourceFile, table: pd.DataFrame) -> DatasetEntry:
    id_column = _find_annotator_id(table)
    excluded_words = VOTE_METADATA_WORDS | {"id", "name", "email", "code"}
    traits = [
        column
        for column in table
        if column != id_column
        and not tokenize_name(column) & excluded_words
        and table[column].nunique() > 1
    ]
    return {"traits_file": str(file.path), "traits_id": id_column, "traits": traits}


def _check_merged_files(files: Sequence[SourceFile]) -> None:
    """Raise `UserError` if some files, but not all, are named as an aggregate of votes."""
    names = [
        file.name
        for file in files
        if tokenize_name(file.path.stem) & MERGED_FILE_WORDS or file.path.stem.lower() == "final"
    ]
    if 0 < len(names) < len(files):
        raise UserError(
            f"{format_values(names)} seems to aggregate the other files, whose votes would then "
            "count twice. Pass only the files of individual votes, or rename it."
        )


def _detect_join(
    file: SourceFile, items: pd.DataFrame, votes: pd.DataFrame, entry: Mapping[str, str]
) -> DatasetEntry:
    """Return the `id` and `items_id` that match the most items, or else a survey's columns."""
    scores = {}
    for items_id in items:
        ids = items[items_id]
        is_excluded = normalize_key(entry.get("items_id", items_id)) != normalize_key(items_id)
        if is_excluded or ids.nunique() < 0.9 * len(items):
            continue
        if (
            len(item_columns := list(votes.columns[votes.columns.isin(ids)]))
            > len(votes.columns) / 2
        ):
            return {"layout": "survey", "items_id": items_id, "votes": item_columns}
        for column in votes:
            if normalize_key(entry.get("id", column)) != normalize_key(column):
                continue
            is_match = votes[column].isin(ids[ids != ""])
            if is_match.mean() >= MIN_JOIN_COVERAGE:
                words, matches = tokenize_name(column), votes[column][is_match]
                # A row number is unique, and may be named like the items' id.
                is_reference = (
                    "id" in words and not words & OTHER_ID_WORDS and not matches.is_unique
                )
                scores[column, items_id] = (
                    is_reference,
                    normalize_key(column) == normalize_key(items_id),
                    matches.nunique(),
                    "id" in tokenize_name(items_id),
                )
    best_score = max(scores.values(), default=None)
    pairs = [pair for pair, score in scores.items() if score == best_score]
    if len(pairs) != 1:
        raise UserError(
            f"Cannot determine how the votes refer to the texts in {file.name}. Pass --id with one "
            f"of {format_values(votes)}, and --items-id with the column of {format_values(items)} "
            "that has the same values."
        )
    return {"id": pairs[0][0], "items_id": pairs[0][1]}
