"""The JSON of the Learning With Disagreements shared tasks, 2023 and 2025: an object per item."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from dissensus.config import ReaderConfig
from dissensus.corpus.formats.file import SourceFile, format_cell
from dissensus.corpus.formats.records import Record, build_record_table, iter_json_records
from dissensus.corpus.layouts.annotations import (
    ParsedAnnotations,
    build_annotations,
    build_vote_table,
    list_required_columns,
)
from dissensus.corpus.layouts.lists import pair_votes
from dissensus.errors import UserError, format_values
from dissensus.io.text_normalization import normalize_key

# The parts of a text in each shared task: the annotated part, then its context, nearest first.
KNOWN_TEXT_PARTS = (
    ("text",),
    ("user", "agent", "prev_user", "prev_agent"),
    ("reply", "post"),
    ("response", "context"),
    ("statement", "context"),
    ("question2", "question1"),
)


def read_annotations(
    file: SourceFile, config: ReaderConfig, extra_columns: Sequence[str]
) -> ParsedAnnotations:
    entries = _read_entries(file)
    text_parts = [parse_text_parts(entry.get("text")) for _, entry in entries]
    config = _infer_columns(file, config, entries, text_parts)
    records = [
        (row_number, entry | parts)
        for (row_number, entry), parts in zip(entries, text_parts, strict=True)
    ]
    table = build_record_table(file, records, list_required_columns(config, *extra_columns))
    votes = (
        vote
        for row_number, entry in entries
        for vote in pair_votes(
            file,
            row_number,
            _split_field(entry.get("annotations")),
            _split_field(entry.get("annotators")),
        )
    )
    return build_annotations(table, config, build_vote_table(file, votes), extra_columns)


def matches_record(record: dict[str, Any]) -> bool:
    return isinstance(record.get("annotators"), str) and "annotations" in record


def parse_text_parts(text: Any) -> dict[str, Any]:
    """Return the named parts of a `text` field: an object in 2025, a string of JSON in 2023."""
    if isinstance(text, str) and text.startswith("{"):
        with suppress(ValueError, RecursionError):  # a plain text may start with a brace
            return dict(json.loads(text, parse_int=str, parse_float=str))
    return text if isinstance(text, dict) else {"text": text}


def _read_entries(file: SourceFile) -> list[Record]:
    """Return the objects with normalized keys. If none has an id, the ids are their numbers."""
    entries = [
        (row_number, {normalize_key(name): value for name, value in entry.items()})
        for row_number, entry in iter_json_records(file)
    ]
    if not entries:
        raise UserError(f"{file.name} has no items.")
    if any("id" in entry for _, entry in entries):
        return entries
    return [(row_number, entry | {"id": row_number}) for row_number, entry in entries]


def _infer_columns(
    file: SourceFile,
    config: ReaderConfig,
    entries: Sequence[Record],
    text_parts: Sequence[dict[str, Any]],
) -> ReaderConfig:
    """Return `config` with `id`, and with `text`, `context` and `split` where they are unset."""
    columns: dict[str, Any] = {"id": "id"}
    if not config.text:
        part_names = {normalize_key(name) for parts in text_parts for name in parts}
        text, *context = _sort_text_parts(file, part_names)
        columns |= {"text": text, "context": config.context or context}
    if not config.split:
        splits = {normalize_key(format_cell(entry.get("split"))) for _, entry in entries}
        if len(splits) > 1:  # a file with a single split is split by hash
            columns["split"] = "split"
    return config.model_copy(update=columns)


def _sort_text_parts(file: SourceFile, part_names: set[str]) -> tuple[str, ...]:
    for known_names in KNOWN_TEXT_PARTS:
        if set(known_names) == part_names:
            return known_names
    raise UserError(
        f"{file.name}: the texts have the parts {format_values(sorted(part_names))}. Set `text` "
        "to the annotated part and `context` to the others, nearest first.",
        config_keys=("text", "context"),
    )


def _split_field(field: Any) -> Any:
    """Return a comma-separated string as a list, and a list or an object unchanged."""
    if isinstance(field, list | dict):
        return field
    return format_cell(field).split(",") if field else []
