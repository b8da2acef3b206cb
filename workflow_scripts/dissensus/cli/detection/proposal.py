"""Proposes a dataset entry from the structure of its files and the user's flags."""

import pkgutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import pandas as pd

from dissensus.cli.detection.columns import (
    DatasetEntry,
    compute_item_codes,
    list_unused_columns,
    list_used_columns,
)
from dissensus.cli.detection.inputs import TABLE_LAYOUTS, Inputs, match_header_spelling
from dissensus.cli.detection.items import (
    detect_item_columns,
    list_prose_columns,
    list_text_candidates,
)
from dissensus.cli.detection.presets import build_preset_keys, find_preset
from dissensus.cli.detection.questions import Questions, build_question_keys, select_questions
from dissensus.cli.detection.source_files import format_source
from dissensus.cli.detection.survey import detect_survey_annotator, find_survey_questions, is_survey
from dissensus.cli.detection.tables import list_ambiguous_columns
from dissensus.cli.detection.votes import find_questions
from dissensus.config import ReaderConfig
from dissensus.config.loading import RESOURCES_DIRECTORY
from dissensus.config.yaml_files import read_yaml
from dissensus.corpus.formats.records import (
    build_record_table,
    iter_json_records,
    list_record_fields,
)
from dissensus.corpus.layouts.label_studio import list_questions
from dissensus.errors import UserError, format_values
from dissensus.io.digests import hash_file
from dissensus.io.text_normalization import normalize_key
from dissensus.registries.layouts import LAYOUTS, LayoutSpec

ITEM_KEYS = ("text", "context", "prefix", "split", "group")  # an items file may have their columns


@dataclass
class Proposal:
    entry: DatasetEntry  # a key whose value is empty or false is decided, and stays unset
    unused_columns: list[str] = field(default_factory=list)
    # The unused columns that the checks read, because they may describe an item or a round.
    checked_columns: list[str] = field(default_factory=list)
    rating_labels: list[str] = field(default_factory=list)  # declared as scales by the tool
    notes: list[str] = field(default_factory=list)


def propose_dataset_config(inputs: Inputs, user_entry: DatasetEntry) -> Proposal:
    """Complete `user_entry` with the keys that it lacks."""
    source = format_source([file.path for file in inputs.vote_files])
    entry = {"source": source, "layout": inputs.layout} | inputs.keys | user_entry
    catalog = read_yaml(RESOURCES_DIRECTORY / "datasets.yaml").values()
    digests = {hash_file(file.path) for file in inputs.vote_files}
    for catalog_entry in catalog:
        if digests <= set(catalog_entry.get("sha256", {}).values()):
            keys = _select_reader_keys(catalog_entry) | {"citation": catalog_entry["citation"]}
            return Proposal(entry | keys | user_entry)
    if entry.get("annotator_per_file"):
        entry = {"annotator": ""} | entry
    if isinstance(source, dict):
        entry = {"split": ""} | entry
    if inputs.layout in (None, *TABLE_LAYOUTS):
        return _propose_from_table(inputs, entry, catalog)
    return _propose_for_layout(inputs, entry, LAYOUTS[entry["layout"]])


def _propose_from_table(
    inputs: Inputs, entry: DatasetEntry, catalog: Iterable[DatasetEntry]
) -> Proposal:
    """Detect the item columns, one of `TABLE_LAYOUTS`, and the vote columns."""
    table, file = inputs.table, inputs.vote_files[0]
    if entry.get("label") and normalize_key(entry["label"]) not in map(normalize_key, table):
        entry["questions"] = [entry.pop("label")]
    item_header = [] if inputs.items is None else list_unused_columns(inputs.items, {})
    entry = match_header_spelling(file, list(dict.fromkeys([*table, *item_header])), entry)
    has_vote_keys = bool(entry.keys() & {"label", "votes", "questions"})
    if not list_used_columns(entry):
        entry |= _find_catalog_entry(catalog, list(table)) | {
            key: value for key, value in entry.items() if value is not None
        }
    preset = find_preset(list(table))
    preset_keys = build_preset_keys(preset, table)
    skip = preset_keys.pop("skip") | entry.get("skip", {})
    entry = preset_keys | {key: value for key, value in entry.items() if value is not None}
    entry["skip"] = skip

    item_columns = preset.select_item_columns(table)
    vote_columns = preset.select_vote_columns(table)
    if "layout" not in entry and "text" not in entry and not preset.tool:
        has_texts = bool(list_text_candidates(table, list_prose_columns(table)))
        entry |= {"layout": "survey"} if is_survey(table, has_texts) else {}
    if entry.get("layout") == "survey":
        entry.setdefault("annotator", detect_survey_annotator(table))
        if inputs.items is not None:
            entry["text"] = _detect_items(table, inputs.items, entry, [])["text"]
        questions: Questions = {"": {"layout": "survey"}}
        if not entry.get("votes"):
            responses = table[list_unused_columns(vote_columns, entry)]
            questions = find_survey_questions(responses, entry.get("header_rows", 1))
    else:
        entry = _detect_items(table, inputs.items, entry, item_columns)
        questions = find_questions(table, entry, vote_columns)
    proposal = _apply_questions(entry, questions, are_declared=bool(preset.tool))

    # If each row is an item, an unread column may hold more of its votes.
    layout = proposal.entry["layout"]
    ambiguous_columns = list_ambiguous_columns(file, list_used_columns(proposal.entry))
    if (
        ambiguous_columns
        and not has_vote_keys
        and (layout == "survey" or compute_item_codes(table, entry).is_unique)
    ):
        raise UserError(
            f"{file.name} has several columns named {format_values(ambiguous_columns)}. If they "
            "hold votes, rename them. If not, pass --label or --votes."
        )
    unused_columns = list_unused_columns(table, proposal.entry)
    if layout != "survey":
        is_complete = len(inputs.vote_files) == 1
        proposal.checked_columns = [
            column
            for column in list_unused_columns(item_columns, proposal.entry)
            if not table[column].str.startswith("[").any()
            and (is_complete or (table[column] != "").all())
        ]
    unused_item_columns = [name for name in item_header if name != entry.get("items_id")]
    unused_columns += list_unused_columns(unused_item_columns, proposal.entry)
    proposal.unused_columns = [*unused_columns, *ambiguous_columns]
    return proposal


def _detect_items(
    table: pd.DataFrame, items: pd.DataFrame | None, entry: DatasetEntry, columns: Sequence[str]
) -> DatasetEntry:
    """Return `entry` with the item columns, from `items` if the texts are in a second file."""
    if items is None:
        used_columns = list_used_columns(entry)
        return detect_item_columns(
            table[[n for n in table if n in columns or n in used_columns]], entry
        )
    item_entry = {key: entry[key] for key in ITEM_KEYS if key in entry} | {"id": entry["items_id"]}
    return detect_item_columns(items, item_entry) | entry


def _propose_for_layout(inputs: Inputs, entry: DatasetEntry, layout: LayoutSpec) -> Proposal:
    """Detect the item columns if `layout` lists them, and otherwise add only its name."""
    if not layout.iter_item_records:
        return Proposal(entry)
    file = inputs.vote_files[0]
    iter_item_records = pkgutil.resolve_name(layout.iter_item_records)
    records = list(
        chain.from_iterable(
            iter_item_records(file, list(iter_json_records(file))) for file in inputs.vote_files
        )
    )
    fields = list_record_fields(records)
    columns = [name for name, is_scalar in fields.items() if is_scalar]
    text_lists = [name for name in fields if name not in columns and name.endswith(".text")]
    if text_lists and "text" not in entry:
        raise UserError(
            f"{file.name} has a list of texts under {format_values(text_lists)}, which cannot be "
            "read. Join each list into one text, or pass --text for another field."
        )
    # `label` names a part of the annotations, and not a field of the items.
    if label := entry.pop("label", None):
        entry["questions"] = [label]
    entry = match_header_spelling(file, columns, entry)
    entry = detect_item_columns(build_record_table(file, records, columns), entry)
    unused_columns = list_unused_columns(columns, entry)
    types = {
        name: kind for file in inputs.vote_files for name, kind in list_questions(file).items()
    }
    questions = {name: {"layout": layout.name, "label": name} for name in types}
    proposal = _apply_questions(entry, questions or {"": {"layout": layout.name}}, True)
    proposal.unused_columns = list(fields)
    proposal.checked_columns = unused_columns if len(inputs.vote_files) == 1 else []
    proposal.rating_labels = [name for name, kind in types.items() if kind in ("rating", "number")]
    return proposal


def _apply_questions(entry: DatasetEntry, questions: Questions, are_declared: bool) -> Proposal:
    """Return a proposal with the keys of the selected questions, and a note on the others."""
    entry = dict(entry)
    names = select_questions(questions, entry.pop("questions", None), are_declared)
    keys = build_question_keys({name: questions[name] for name in names})
    skip = keys.get("skip", {}) | entry.get("skip", {})
    proposal = Proposal(keys | entry | {"skip": skip})
    if other_names := [name for name in questions if name not in names]:
        proposal.notes.append(
            f"Other questions: {format_values(other_names, 40)}. --questions reads each as a "
            "dataset."
        )
    if names == ["indicators"] and keys["multi_label"]:
        proposal.notes.append(
            "The 0/1 columns are read as the classes of one question. --label reads one alone."
        )
    return proposal


def _find_catalog_entry(catalog: Iterable[DatasetEntry], columns: Sequence[str]) -> DatasetEntry:
    """Return the reader keys of a built-in corpus that has these columns, or {}.

    This recognizes the corpora without a checksum. Their copies may have other labels.
    """
    for entry in catalog:
        is_real_table = entry["layout"] in TABLE_LAYOUTS and not entry.get("synthetic")
        if is_real_table and set(list_used_columns(entry)) <= set(columns):
            return {"context": []} | _select_reader_keys(entry) | {"labels": None}
    return {}


def _select_reader_keys(entry: DatasetEntry) -> DatasetEntry:
    return {key: value for key, value in entry.items() if key in ReaderConfig.model_fields}
