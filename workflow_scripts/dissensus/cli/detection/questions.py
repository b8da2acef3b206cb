"""Selects among the questions that a file answers, and gives their keys in the config."""

import re
from collections.abc import Mapping, Sequence

from dissensus.cli.detection.columns import (
    LABEL_WORDS,
    VOTE_METADATA_WORDS,
    DatasetEntry,
    tokenize_name,
)
from dissensus.errors import UserError, format_value, format_values, suggest_closest_match
from dissensus.io.text_normalization import normalize_key

type Questions = Mapping[str, DatasetEntry]  # the layout and the vote keys, by question


def select_questions(
    questions: Questions, requested_names: Sequence[str] | None, are_declared: bool
) -> list[str]:
    """Return the requested questions, all of them for [], or else the evident choice.

    `are_declared` says that a tool lists them as questions, so that none is better for its name.
    """
    if requested_names is not None:
        return [_find_question(questions, name) for name in requested_names] or list(questions)
    names = [name for name in questions if not tokenize_name(name) & VOTE_METADATA_WORDS]
    names = names or list(questions)
    if len(names) == 1 or all(questions[name]["layout"] == "indicators" for name in names):
        return names
    # By the last word, which in is_label_hard is no label.
    label_names = [name for name in names if is_label_name(re.split(r"[\W_]+", name)[-1])]
    if len(label_names) == 1 and not are_declared:
        return label_names
    raise UserError(
        f"Cannot determine which of {format_values(names, 40)} hold the votes. Pass --label with "
        "one of these questions, or --questions for a dataset from each."
    )


def build_question_keys(questions: Questions) -> DatasetEntry:
    """Return the keys that `questions` share, and the others under `questions`."""
    first_keys, *other_keys = questions.values()
    if not other_keys:
        return first_keys
    shared_keys = {
        key: value
        for key, value in first_keys.items()
        if key == "layout" or all(keys.get(key) == value for keys in other_keys)
    }
    entries: dict[str, DatasetEntry] = {}
    for number, (name, keys) in enumerate(questions.items(), 1):
        name = "_".join(re.findall("[a-z0-9]+", name.lower()))[:30]
        entries[name if name and name not in entries else f"{name}q{number}"] = {
            key: value for key, value in keys.items() if shared_keys.get(key) != value
        }
    return shared_keys | {"questions": entries}


def is_label_name(name: str) -> bool:
    words = tokenize_name(name)
    return not LABEL_WORDS.isdisjoint(words | {word.removesuffix("s") for word in words})


def _find_question(questions: Questions, requested_name: str) -> str:
    for name, keys in questions.items():
        if normalize_key(requested_name) in map(normalize_key, (name, keys.get("label", name))):
            return name
    raise UserError(
        f"There is no column or question {format_value(requested_name)}. "
        f"{suggest_closest_match(requested_name, questions)}"
    )
