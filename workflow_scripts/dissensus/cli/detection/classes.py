"""Proposes what a question's labels are: classes, sets of classes, or the points of a scale."""

import re
import shlex
from collections import defaultdict

import numpy as np
import pandas as pd

from dissensus.annotation.agreement import compute_krippendorff_alpha
from dissensus.cli.detection.columns import DatasetEntry, tokenize_name
from dissensus.cli.detection.scales import find_scale
from dissensus.config import MAX_CLASSES, ReaderConfig
from dissensus.corpus.labels import find_label_separator, split_vote
from dissensus.errors import UserError, format_value, format_values
from dissensus.io.text_normalization import normalize_label
from dissensus.tasks import build_task

# The reader splits at these only if `label_separator` says so.
RARE_SEPARATORS = ("/", "+", "&", " and ", " ")
CODE_WORDS = {"code", "topic", "category", "class", "type", "emotion"}
MISSING_VALUE_CODES = ("-1", "-9", "-99", "99", "999")
SKIP_LABELS = {"skip", "skipped"}
RATING_WORDS = {"rating", "ratings", "score", "scores", "scale", "likert", "stars", "severity"}
# On a scale, disagreement is between neighbours, so that 1 - alpha is lower if alpha is ordinal.
MAX_DISAGREEMENT_RATIO = 0.85
MIN_TESTED_ITEMS = 30


def propose_class_keys(
    votes: pd.DataFrame, config: ReaderConfig, entry: DatasetEntry, is_rating: bool
) -> tuple[DatasetEntry, list[str]]:
    """Return the keys that `entry` lacks among `not_votes`, `multi_label` and `order`, and notes.

    `votes` has `item` and `value`. `is_rating` says that the tool declares a scale.
    """
    if config.labels or config.order:
        return {}, []
    labels_by_value = {
        value: {normalize_label(label) for label in split_vote(value)} - {"", *config.not_votes}
        for value in votes["value"].unique()
    }
    labels = set().union(*labels_by_value.values())
    keys: DatasetEntry = {}
    if skip_labels := sorted(labels & SKIP_LABELS if "not_votes" not in entry else ()):
        keys["not_votes"] = skip_labels
        labels -= SKIP_LABELS
    separator = (
        config.label_separator or find_label_separator(labels) or _find_rare_separator(labels)
    )
    if "multi_label" not in entry:
        _check_spaces(labels, separator)
    has_sets = max(map(len, labels_by_value.values()), default=0) > 1
    if entry.get("multi_label", bool(separator or has_sets)):
        return keys | {"multi_label": True, "label_separator": separator}, []
    if "order" in entry or len(labels) > MAX_CLASSES:
        return keys, []

    names = sorted(labels)
    scale = find_scale(names, min_point_count=2 if is_rating else 3)
    notes = _suggest_missing_values(names, has_scale=bool(scale))
    notes += _suggest_merged_spellings(names)
    if not scale:
        return keys, notes
    columns = [config.label or "", *config.votes]
    words = tokenize_name(" ".join(columns))
    is_code = words & CODE_WORDS and all(map(str.isdigit, names))
    is_certain = is_rating or (words & RATING_WORDS and not notes)
    is_certain = is_certain or (scale.is_certain and not is_code)
    classes = votes["value"].map(
        {v: min(labels, default="") for v, labels in labels_by_value.items()}
    )
    if is_certain or (
        not is_code and _has_ordinal_disagreement(votes["item"], classes, scale.points)
    ):
        return keys | {"order": scale.points}, notes
    flag = shlex.join(["--order", *scale.points])
    return keys, [*notes, f"The classes are read as unordered. If they are a scale, pass {flag}."]


def _find_rare_separator(labels: set[str]) -> str | None:
    """Return one of `RARE_SEPARATORS` that joins classes, as in joy/anger beside joy and anger."""
    for separator in RARE_SEPARATORS:
        part_sets = ({part.strip() for part in label.split(separator)} for label in labels)
        if any(len(parts) > 1 and parts <= labels for parts in part_sets):
            return separator
    return None


def _check_spaces(labels: set[str], separator: str | None) -> None:
    """Raise `UserError` if a space may separate votes, or both separate and be part of classes."""
    for label in sorted(labels):
        words = label.split()
        if len(words) > 1 and len(set(words)) == 1 and label != "so so":
            raise UserError(
                f"The label {format_value(label)} seems to be several votes. Separate them with "
                "commas. If it is one class, pass --no-multi-label."
            )
        if separator == " " and not labels.issuperset(words):
            raise UserError(
                f"Some labels join others with a space, but {format_value(label)} may be one "
                "class. To split at spaces, pass --multi-label --label-separator ' ', and all the "
                "classes with --labels if one has a space. Otherwise pass --no-multi-label."
            )


def _suggest_missing_values(names: list[str], has_scale: bool) -> list[str]:
    """Return a note on a class that may be a missing vote: -1, or the one that is off a scale."""
    if has_scale:
        suspects = ["-1"] if [name for name in names if name.startswith("-")] == ["-1"] else []
    else:
        scales = {name: find_scale([other for other in names if other != name]) for name in names}
        suspects = [name for name, scale in scales.items() if scale and scale.is_certain]
        suspects = suspects or [name for name in names if name in MISSING_VALUE_CODES]
    if len(suspects) != 1:
        return []
    flag = shlex.join(["--not-votes", *suspects])
    return [f"{suspects[0]!r} is read as a class. If it marks a missing vote, pass {flag}."]


def _suggest_merged_spellings(names: list[str]) -> list[str]:
    """Return a note on classes that differ only in punctuation, such as not_ok and not-ok."""
    spellings = defaultdict(list)
    for name in names:
        spellings[re.sub(r"[\s._!*'-]+", "", name)].append(name)
    return [
        f"{format_values(group)} are read as different classes. --labels merges them."
        for key, group in spellings.items()
        if len(group) > 1 and key.isalpha()
    ]


def _has_ordinal_disagreement(items: pd.Series, classes: pd.Series, points: list[str]) -> bool:
    """Return whether annotators confuse neighbouring points more often than distant ones."""
    class_indices = pd.Index(points).get_indexer(classes)
    counts = np.zeros((items.max() + 1, len(points)))
    np.add.at(counts, (items[class_indices >= 0], class_indices[class_indices >= 0]), 1)
    nominal = compute_krippendorff_alpha(counts, build_task(points, "categorical")).value
    ordinal = compute_krippendorff_alpha(counts, build_task(points, "ordinal")).value
    pair_count = int((counts.sum(axis=1) > 1).sum())
    if nominal is None or ordinal is None or pair_count < MIN_TESTED_ITEMS:
        return False
    return 1 - ordinal < MAX_DISAGREEMENT_RATIO * (1 - nominal)
