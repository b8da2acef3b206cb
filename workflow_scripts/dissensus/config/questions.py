"""Expands a dataset entry with `questions` to an entry for each, named DATASET-QUESTION."""

from typing import Any

from dissensus.errors import UserError, format_value, suggest_closest_match

# The keys that leave the items and their splits alone.
QUESTION_KEYS = (
    "layout",
    "label",
    "votes",
    "annotator",
    "slots",
    "labels",
    "not_votes",
    "order",
    "multi_label",
    "label_separator",
    "empty_labels",
    "skip",
    "ties",
    "conflicting_votes",
    "exclude_annotators",
    "candidate_annotators",
    "replacement_epsilon",
)
PSEUDONYM_PREFIX = "annotator-"


def expand_questions(values: dict[str, Any]) -> dict[str, Any]:
    """Return the unvalidated config `values` with the questions in place of their datasets."""
    if not isinstance(entries := values.get("datasets"), dict):
        return values
    datasets, names_by_dataset = {}, {}
    for name, entry in entries.items():
        shared = dict(entry) if isinstance(entry, dict) else entry
        if not isinstance(shared, dict) or not (questions := shared.pop("questions", None)):
            datasets[name] = shared
            continue
        question_entries = _build_question_entries(name, shared, questions)
        if taken_names := question_entries.keys() & {*entries, *datasets}:
            raise UserError(
                f"datasets.{name}.questions: the dataset {format_value(min(taken_names))} is "
                "defined twice. Rename one."
            )
        datasets |= question_entries
        names_by_dataset[name] = list(question_entries)
    study = values.get("study")
    if isinstance(study, dict) and isinstance(selection := study.get("datasets"), str | list):
        selection = [
            question_name
            for name in ([selection] if isinstance(selection, str) else selection)
            for question_name in names_by_dataset.get(str(name), [name])
        ]
        study = study | {"datasets": selection}
    return values | {"datasets": datasets, "study": study}


def _build_question_entries(name: str, shared: dict[str, Any], questions: Any) -> dict[str, Any]:
    if not (
        isinstance(questions, dict) and all(isinstance(keys, dict) for keys in questions.values())
    ):
        raise UserError(
            f"datasets.{name}.questions: give each question its keys, as in "
            "{tone: {label: tone}, topic: {label: topic, multi_label: true}}."
        )
    if PSEUDONYM_PREFIX in str(shared.get("exclude_annotators")).lower():
        raise UserError(
            f"datasets.{name}.exclude_annotators: each question has its own pseudonyms. List the "
            "annotator's id here, or the pseudonym under one question."
        )
    entries = {}
    for question, keys in questions.items():
        for key in keys.keys() - QUESTION_KEYS:
            raise UserError(
                f"datasets.{name}.questions.{question}.{key}: not a key of a question. "
                f"{suggest_closest_match(key, QUESTION_KEYS)}"
            )
        merged = shared | keys
        if isinstance(shared.get("skip"), dict) and isinstance(keys.get("skip"), dict):
            merged["skip"] = shared["skip"] | keys["skip"]
        entries[f"{name}-{question}"] = merged
    return entries
