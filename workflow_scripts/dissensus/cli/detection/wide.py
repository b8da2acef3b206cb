"""Detects the vote columns of a table with a row per item: the wide and counts layouts."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dissensus.annotation.agreement import compute_krippendorff_alpha
from dissensus.cli.detection.columns import (
    ANNOTATOR_WORDS,
    LABEL_WORDS,
    NON_VOTE_WORDS,
    SAMPLE_SIZE,
    DatasetEntry,
    tokenize_name,
)
from dissensus.cli.detection.questions import is_label_name
from dissensus.errors import UserError, format_values
from dissensus.io.text_normalization import normalize_key, normalize_label
from dissensus.tasks import build_task

TOTAL_WORDS = {"count", "total", "n", "num", "votes", "annotators", "raters"}
MAX_COUNT_COLUMNS = 12
COUNT_NAME = re.compile(r"(?i)(n|num|count|votes)_[a-z].*|.*_(count|votes)")
ANNOTATOR_OBJECT_NAMES = ("votes", "annotations", "ratings", "judgments")  # keyed by annotator
MIN_YES_NO_ALPHA = 0.1  # yes/no columns that agree less may be questions, and not annotators
YES_NO_LABELS = ("yes", "no", "true", "false")
MIN_PHI_SQUARED = 0.09  # for two classes, a correlation of 0.3
SERIES_NAME = re.compile(r"(?s)(\D*?)[ _]*(?:\d+|(?<=[ _])[a-z]$)(.*)")

type LabelSets = Mapping[str, set[str]]  # the distinct labels of each candidate column


def find_column_questions(
    table: pd.DataFrame, labels: LabelSets, layout: str | None
) -> dict[str, DatasetEntry]:
    """Return `layout` and `votes` by question, or {} if each row has one vote."""
    series = find_series(labels) if layout != "counts" else {}
    # Beside label_1 and label_2, worker_1 and worker_2 say who gave them.
    id_columns = [
        column
        for column in table
        if re.search(r"\d", column)
        and (words := tokenize_name(column)) & ANNOTATOR_WORDS
        and (words & {"id", "name"} or (len(words) == 1 and any(map(is_label_name, series))))
    ]
    series = {stem: columns for stem, columns in series.items() if columns[0] not in id_columns}
    wide_keys = {"layout": "wide", "slots": len(id_columns) > 1}
    if len(series) > 1:
        return {stem: wide_keys | {"votes": columns} for stem, columns in series.items()}
    labels = {column: labels[column] for column in labels if column not in id_columns}
    wide_columns = (
        _detect_wide_columns(table, labels, *series.values()) if layout != "counts" else []
    )
    count_columns = _detect_count_columns(table) if layout != "wide" else []
    # If the file has both, the wide columns also identify the annotators.
    if wide_columns and set(wide_columns).isdisjoint(count_columns):
        return {"": wide_keys | {"votes": wide_columns}}
    if count_columns and not wide_columns:
        return {"": {"layout": "counts", "votes": count_columns}}
    if layout or wide_columns or _select_similar_columns(labels, list(labels)):
        raise build_ambiguity_error(list(labels or table))
    return {}


def build_ambiguity_error(columns: Sequence[str]) -> UserError:
    return UserError(
        f"Cannot determine which of {format_values(columns, 40)} hold the votes. Pass --label for "
        "one column of votes, or --votes with --layout wide or counts for several. For a 0/1 "
        "column per class, pass --layout indicators."
    )


def find_series(labels: LabelSets) -> dict[str, list[str]]:
    """Return each series of columns such as label_1, label_2 or label_A, label_B, by its stem."""
    columns_by_stem = defaultdict(list)
    for column in labels:
        match = SERIES_NAME.fullmatch(normalize_key(column))
        if match and (re.search(r"\d", column) or is_label_name(column)):
            # A short suffix describes the annotator, as in label_1_M, and a word the question.
            suffix = re.sub(r"[\W\d_]+", "", match[2])
            columns_by_stem[f"{match[1]} {suffix if len(suffix) > 2 else ''}".strip(" _.")].append(
                column
            )
        elif tokenize_name(column) & ANNOTATOR_WORDS:
            columns_by_stem["annotator"].append(column)
        elif (parent := column.rpartition(".")[0]).lower() in ANNOTATOR_OBJECT_NAMES:
            columns_by_stem[parent].append(column)
    for column in labels:  # label is the first of label2 and label3, and of pandas' label.1
        series = columns_by_stem.get(normalize_key(column))
        if series and re.search(r"(\D2|\.1)$", series[0]):
            series.insert(0, column)
    return {
        stem: columns
        for stem, columns in columns_by_stem.items()
        if _select_similar_columns(labels, columns)
    }


def _detect_wide_columns(
    table: pd.DataFrame, labels: LabelSets, series: Sequence[str] = ()
) -> list[str]:
    """Return `series`, or else the columns with similar labels, unless others may be votes too."""
    # Unnumbered columns of integers could also be the answers to several questions.
    non_numeric_columns = [name for name in labels if not all(map(str.isdigit, labels[name]))]
    vote_columns = list(series) or _select_similar_columns(labels, non_numeric_columns)
    if not vote_columns:
        return []

    # A similar or adjacent column may be one more annotator.
    indices = table.columns.get_indexer(vote_columns)
    adjacent_columns = set(table.columns[max(indices.min() - 1, 0) : indices.max() + 2])
    vote_labels = set().union(*(labels[column] for column in vote_columns))
    omitted = {
        name
        for name in labels.keys() - vote_columns
        if not tokenize_name(name) & TOTAL_WORDS
        and (
            _is_similar(labels[name], vote_labels)
            or (name in adjacent_columns and not series)
            or _may_respell_votes(table, name, vote_columns, labels, bool(series))
        )
    }
    if series:  # beside a series, a plain `label` is its aggregate
        omitted = {name for name in omitted if not tokenize_name(name) <= LABEL_WORDS}
    votes = table[vote_columns]
    if omitted or (not series and (_has_aggregate_column(votes) or _may_be_questions(votes))):
        raise build_ambiguity_error([name for name in labels if name in {*omitted, *vote_columns}])
    return vote_columns


def _select_similar_columns(labels: LabelSets, columns: Sequence[str]) -> list[str]:
    return [
        column
        for column in columns
        if any(_is_similar(labels[column], labels[other]) for other in columns if other != column)
    ]


def _is_similar(labels: set[str], other_labels: set[str]) -> bool:
    return 2 * len(labels & other_labels) > len(labels)


def _may_respell_votes(
    table: pd.DataFrame, name: str, vote_columns: Sequence[str], labels: LabelSets, is_series: bool
) -> bool:
    """Return whether column `name` abbreviates the votes' labels, or correlates with the votes.

    Beside a series, only a correlated column of codes counts, since `source` may correlate too.
    """
    vote_labels = set().union(*(labels[column] for column in vote_columns))
    if not 1 < len(labels[name]) <= len(vote_labels):
        return False
    if all(
        any(label.startswith(other) or other.startswith(label) for other in vote_labels)
        for label in labels[name]
    ):
        return True
    is_coded = all(label.isdigit() or label in YES_NO_LABELS for label in labels[name])
    if is_series and not (is_coded and len(labels[name]) == len(vote_labels)):
        return False
    sample = table.iloc[:: len(table) // SAMPLE_SIZE + 1]
    pairs = sample[vote_columns].set_axis(sample[name]).stack()
    counts = pd.crosstab(pairs.index.get_level_values(0), pairs.array)
    counts = counts.loc[counts.index != "", counts.columns != ""].to_numpy()
    margins = np.outer(counts.sum(axis=1), counts.sum(axis=0))
    # Pearson's chi-squared statistic divided by the number of votes.
    phi_squared = (counts**2 / np.maximum(margins, 1)).sum() - 1
    chance_level = (counts.shape[0] - 1) * (counts.shape[1] - 1) / len(sample)
    return bool(phi_squared > MIN_PHI_SQUARED + chance_level)


def _may_be_questions(votes: pd.DataFrame) -> bool:
    """Return whether the names are like ana_rude and bo_spam, or yes/no answers are unrelated."""
    name_parts = [re.split(r"[\W_]+", column) for column in votes]
    if all(len(parts) == 2 for parts in name_parts):
        part_counts = [len(set(parts)) for parts in zip(*name_parts, strict=True)]
        if min(part_counts) > 1 and max(part_counts) <= len(name_parts) / 2:
            return True
    labels = votes[:SAMPLE_SIZE].map(normalize_label)
    if not labels.isin(["", *YES_NO_LABELS]).all(axis=None):
        return False
    counts = np.column_stack(
        [labels.isin(names).sum(axis=1) for names in (["yes", "true"], ["no", "false"])]
    )
    alpha = compute_krippendorff_alpha(counts, build_task(["yes", "no"], "categorical")).value
    return alpha is not None and alpha < MIN_YES_NO_ALPHA


def _has_aggregate_column(votes: pd.DataFrame) -> bool:
    """Return whether exactly one column is named like a label, or always equals some other."""
    if sum(bool(tokenize_name(column) & LABEL_WORDS) for column in votes) == 1:
        return True
    labels = votes[:SAMPLE_SIZE].map(normalize_label)
    aggregate_count = 0
    for column in labels:
        has_match = labels.eq(labels[column], axis=0).sum(axis=1) > 1
        if (has_match & (labels[column] != "")).all():
            aggregate_count += 1
    return aggregate_count == 1


def _detect_count_columns(table: pd.DataFrame) -> list[str]:
    """Return the longest range of columns that sums to a column of totals, or else a constant."""
    counts = {
        column: values for column in table if (values := parse_counts(table[column])) is not None
    }
    totals = [
        name for name in counts if tokenize_name(name) & TOTAL_WORDS and counts[name].min() > 0
    ]
    columns = [
        name for name in counts if name not in totals and not tokenize_name(name) & NON_VOTE_WORDS
    ]
    matches = []
    for start in range(len(columns)):
        for end in range(start + 2, min(start + MAX_COUNT_COLUMNS, len(columns)) + 1):
            window = pd.DataFrame({column: counts[column] for column in columns[start:end]})
            row_sums = window.sum(axis=1)
            matches_total = any(row_sums.equals(counts[column]) for column in totals)
            # Binary columns are more likely votes. Each class is chosen on some items, not on all.
            is_plausible = window.max().max() > 1 and not window.min().any() and window.any().all()
            if is_plausible and (matches_total or row_sums.nunique() == 1):
                matches.append((matches_total, end - start, columns[start:end]))
    if matches:
        return max(matches)[-1]
    # Names such as n_toxic and n_fine suffice if no other column could hold the votes.
    return columns if len(columns) > 1 and all(map(COUNT_NAME.fullmatch, table)) else []


def parse_counts(cells: pd.Series) -> pd.Series | None:
    """Return `cells` as numbers, with 0 for '', or None unless all are non-negative integers."""
    labels = {cell: normalize_label(cell or "0") for cell in cells.unique()[:SAMPLE_SIZE]}
    if cells.nunique() > len(labels) or not all(map(str.isdecimal, labels.values())):
        return None
    return cells.map({cell: float(label) for cell, label in labels.items()})
