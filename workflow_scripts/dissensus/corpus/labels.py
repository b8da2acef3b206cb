"""Maps the values in a file to the dataset's classes."""

import re
from collections.abc import Callable, Collection, Iterable
from decimal import Decimal
from typing import Any

import pandas as pd

from dissensus.config import MAX_CLASSES, ReaderConfig
from dissensus.corpus.formats.cells import format_nested, parse_nested
from dissensus.errors import UserError, format_value, format_values
from dissensus.io.text_normalization import normalize_label, parse_number
from dissensus.registries.layouts import LAYOUTS
from dissensus.registries.task_kinds import CLASS_SEPARATOR

# Missing values as R, pandas, databases and spreadsheets write them. Each could also be a class.
MISSING_VALUE_SPELLINGS = {"na", "n/a", "nan", "null", "<na>", "-", "–", "—", "?", "."}
MISSING_VALUE_SPELLINGS |= {"#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}
MISSING_VALUE_SPELLINGS |= {"n.a.", "nil", "undefined", "missing", "\\n", "--", "(blank)", "#na"}
LABEL_SEPARATORS = "|;#,"
DECIMAL_RATING = re.compile(r"-?\d+,(0+|50?|25|75)")  # a decimal comma joins no labels
MAX_SAMPLED_VALUES = 10_000  # the distinct values from which the separator is detected


def map_labels(
    values: pd.Series, config: ReaderConfig, format_location: Callable[[int], str]
) -> pd.Series:
    """Return each value's class name, or NaN if it is NaN or not a vote.

    A multi-label vote becomes its class names in class order, joined by `CLASS_SEPARATOR`.
    """
    unique_values = values.dropna().drop_duplicates()
    mapper = _LabelMapper(config, unique_values.iloc[:MAX_SAMPLED_VALUES].tolist())
    labels_by_value = {}
    for index, value in unique_values.items():
        try:
            labels_by_value[value] = mapper.map_vote(value)
        except UserError as error:
            message = f"{format_location(index)} has {error}"
            raise UserError(message, config_keys=error.config_keys) from None
    return values.map(labels_by_value).astype("str")


def sort_class_names(vote_labels: Iterable[str], config: ReaderConfig) -> list[str]:
    """Return the classes in `config.order`, or else numbers by value and then words by alphabet."""
    names = list(config.labels or vote_labels)
    if config.multi_label:
        names = [name for label in names for name in label.split(CLASS_SEPARATOR) if name]
    names_by_label = {normalize_label(name): name for name in names}
    labels = list(map(normalize_label, config.order)) or sorted(names_by_label, key=_get_sort_key)
    # A scale may have points that nobody chose, unless `labels` names the classes.
    if names_by_label.keys() - labels or (config.labels and len(labels) > len(names_by_label)):
        raise UserError(
            "`order` must list each class once: "
            f"{format_values(names_by_label.values(), MAX_CLASSES)}.",
            config_keys=("order",),
        )
    if len(labels) < 2:
        raise UserError(
            f"Every vote is {format_values(names_by_label.values()) or 'empty'}. A study needs "
            "two classes."
        )
    return [names_by_label.get(label, label) for label in labels]


def split_vote(cell: str) -> list[str]:
    """Return the labels in a cell that holds a list or an object, or else the cell itself."""
    value = parse_nested(cell)
    return [cell] if value is None else _list_labels(value)


def find_label_separator(values: Iterable[str], known_labels: Collection[str] = ()) -> str | None:
    """Return the first of `LABEL_SEPARATORS` by which a value joins other values."""
    values = [label for value in values for label in split_vote(value)]
    labels = {*map(normalize_label, values), *known_labels} - {""}
    for separator in LABEL_SEPARATORS:
        if any(_is_joined(value, separator, labels) for value in values):
            return separator
    return None


class _LabelMapper:
    """Maps one vote at a time. Its errors continue a sentence that starts with the location."""

    def __init__(self, config: ReaderConfig, sample: list[str]) -> None:
        self.config = config
        self.class_names: set[str] = set()
        # None is no vote, and '' is the empty set.
        self.classes_by_label: dict[str, str | None] = dict.fromkeys(["", *config.not_votes])
        self.classes_by_label |= dict.fromkeys(config.empty_labels, "")
        for name, labels in config.labels.items():
            self.classes_by_label |= dict.fromkeys(labels, name)
        if not config.labels:
            for label in map(normalize_label, config.order):
                self.classes_by_label.setdefault(label, label)

        self.separator = config.label_separator
        self.separator = self.separator or find_label_separator(sample, self.classes_by_label)
        if config.multi_label and not self.separator and not any(map(parse_nested, sample)):
            separators = (key for key in LABEL_SEPARATORS if any(key in value for value in sample))
            self.separator = next(separators, None)
        spellings = {label for value in sample for label in split_vote(value)}
        self.sample_labels = set(map(normalize_label, spellings))
        self.has_python_none = "None" in spellings

    def map_vote(self, value: str) -> str | None:
        labels = [value] if self._is_mapped(value) else split_vote(value)
        if self.config.multi_label and self.separator:
            labels = [
                part
                for label in labels
                for part in ([label] if self._is_mapped(label) else label.split(self.separator))
            ]
        names = {self._map_label(label.strip()) for label in labels}
        if names == {None} or not (names or self.config.multi_label):
            return None
        class_names = sorted(filter(None, names), key=_get_sort_key)
        if len(class_names) > 1 and not self.config.multi_label:
            raise UserError(
                f"a vote with the labels {format_values(labels)}. If a vote is a set of classes, "
                "set `multi_label`.",
                config_keys=("multi_label",),
            )
        return CLASS_SEPARATOR.join(class_names)

    def _is_mapped(self, value: str) -> bool:
        # As a number, the two labels in 1,0 would equal the one label 1.
        if self.config.multi_label and "," in value and parse_number(value) is not None:
            return False
        return normalize_label(value) in self.classes_by_label

    def _map_label(self, value: str) -> str | None:
        label = normalize_label(value)
        if label in self.classes_by_label:
            return self.classes_by_label[label]
        if label not in self.class_names:
            self._check_new_class(value, label)
            self.class_names.add(label)
        return label

    def _check_new_class(self, value: str, label: str) -> None:
        """Raise `UserError` if `value`, which the config does not name, may not be a class."""
        config = self.config
        keys: tuple[str, ...] = ("labels", "not_votes")
        if self.separator and _is_joined(value, self.separator, self.sample_labels):
            problem = (
                "which joins other labels. If a vote is a set of classes, set `multi_label`. If "
                "it is a class of its own, name all the classes in `labels`."
            )
            keys = ("multi_label", "labels")
        elif config.labels:
            problem = "which `labels` does not map. Add it to a class there, or to `not_votes`."
        elif label in MISSING_VALUE_SPELLINGS or (label == "none" and self._is_none_ambiguous()):
            problem = (
                "which may be a class or a missing vote. List it under `not_votes`, or name all "
                "the classes in `labels`."
            )
            if config.multi_label:
                problem += " If it means that no class applies, list it under `empty_labels`."
                keys += ("empty_labels",)
        elif value.startswith("{") and parse_nested(value):
            problem, keys = "which has several fields. Name one, as in `column.field`.", ("label",)
        elif config.multi_label and CLASS_SEPARATOR in label:
            problem = f"but no class may contain {CLASS_SEPARATOR!r}. Rename it in `labels`."
        elif len(self.class_names) == MAX_CLASSES:
            problem = (
                f"with which there are over {MAX_CLASSES} different labels, the limit. Check that "
                "the column holds labels, or group them in `labels`."
            )
            keys = ("labels",)
        else:
            return
        raise UserError(f"the label {format_value(value)}, {problem}", config_keys=keys)

    def _is_none_ambiguous(self) -> bool:
        """Return False only for a lower-case "none" among words, as in racism, sexism, none."""
        if LAYOUTS[self.config.layout].has_class_columns:
            return False
        words = self.sample_labels - {"", "none", "true", "false", *self.config.not_votes}
        has_words = any(parse_number(word) is None for word in words)
        return self.config.multi_label or self.has_python_none or not has_words


def _list_labels(value: Any) -> list[str]:
    """Unwrap lists and objects of one field. An object of booleans lists its true fields."""
    if isinstance(value, list):
        return [label for element in value for label in _list_labels(element)]
    if isinstance(value, dict):
        if len(value) == 1:
            return _list_labels(*value.values())
        if all(isinstance(flag, bool) for flag in value.values()):
            return [str(name) for name, flag in value.items() if flag]
    return [format_nested(value)]


def _is_joined(value: str, separator: str, labels: Collection[str]) -> bool:
    if DECIMAL_RATING.fullmatch(value):
        return False
    parts = [normalize_label(part) for part in value.split(separator)]
    return len(parts) > 1 and all(part and part in labels for part in parts)


def _get_sort_key(name: str) -> tuple[int, Decimal | str]:
    label = normalize_label(name)
    number = parse_number(label)
    return (1, label) if number is None else (0, number)
