"""Inter-annotator agreement, over the items that have two or more votes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from dissensus.annotation.indexed_votes import IndexedVotes, divide_or_nan
from dissensus.tasks import TaskSpec
from dissensus.tasks.multi_label import BINARY_TASK

ALPHA_LEVELS = {"categorical": "nominal", "ordinal": "ordinal", "multi_label": "MASI"}
MAX_DISTANCE_CELLS = 2_000_000  # of the matrix of MASI distances, in memory at one time


@dataclass(frozen=True)
class Coefficient:
    """An agreement coefficient and its 95% interval. The field names are keys of audit.json."""

    value: float | None
    undefined_because: str | None = None
    low: float | None = None
    high: float | None = None


def compute_corpus_alpha(votes: IndexedVotes) -> Coefficient:
    """Compute alpha at the task's entry of `ALPHA_LEVELS`."""
    if ALPHA_LEVELS[votes.task.kind] == "MASI":
        return _compute_masi_alpha(votes)
    return compute_krippendorff_alpha(votes.counts, votes.task)


def compute_krippendorff_alpha(counts: np.ndarray, task: TaskSpec) -> Coefficient:
    """Compute alpha from the (items, options) counts of one question.

    The krippendorff package allocates an (items, options, options) array for the same sum.
    """
    counts = counts[counts.sum(axis=1) > 1]
    totals = counts.sum(axis=0)
    if reason := _find_undefined_reason(totals):
        return Coefficient(None, reason)
    distance_sums = counts @ task.compute_class_distances(totals)
    within_sums = np.einsum("ij,ij->i", distance_sums, counts)
    return _estimate_alpha(counts.sum(axis=1), within_sums, distance_sums @ totals)


def compute_fleiss_kappa(counts: np.ndarray) -> Coefficient:
    """Compute kappa from (items, classes) vote counts."""
    if counts.ndim > 2:
        return Coefficient(None, "a vote can have several classes")
    counts = counts[counts.sum(axis=1) > 1]
    if reason := _find_undefined_reason(counts.sum(axis=0)):
        return Coefficient(None, reason)
    votes_per_item = np.unique(counts.sum(axis=1))
    if len(votes_per_item) > 1:
        return Coefficient(None, "items differ in their number of votes")
    pair_count = votes_per_item[0] * (votes_per_item[0] - 1)
    observed = (counts * (counts - 1)).sum(axis=1).mean() / pair_count
    expected = ((counts.sum(axis=0) / counts.sum()) ** 2).sum()
    return Coefficient(float((observed - expected) / (1 - expected)))


def compute_annotator_agreement(votes: IndexedVotes) -> np.ndarray:
    """Return each annotator's mean share of the other votes on an item that equal theirs."""
    shares = np.nan_to_num(votes.compute_matching_shares(votes.label_indices))
    return divide_or_nan(votes.sum_by_annotator(shares), votes.compared_counts)


def build_class_agreement_table(votes: IndexedVotes) -> pd.DataFrame:
    """Return for each class the nominal alpha of whether a vote has that class."""
    task, rows = votes.task, []
    vote_counts = task.count_votes(votes.counts)
    class_counts = task.select_classes(task.view_counts(votes.counts))
    for name, counts in zip(task.class_names, class_counts.T, strict=True):
        alpha = compute_krippendorff_alpha(np.c_[vote_counts - counts, counts], BINARY_TASK)
        rows.append((name, int(counts.sum()), alpha.value, alpha.low, alpha.high))
    table = pd.DataFrame(rows, columns=["class", "vote_count", "nominal_alpha", "low", "high"])
    return table.astype(dict.fromkeys(["nominal_alpha", "low", "high"], float))


def build_co_vote_table(votes: IndexedVotes) -> pd.DataFrame:
    """Return Krippendorff's coincidence matrix, with a row for each ordered pair of classes.

    `share` is the probability that a vote with `class` meets one with `other_class`.
    """
    task = votes.task
    weights = np.nan_to_num(divide_or_nan(1, task.count_votes(votes.counts) - 1))
    class_counts = task.select_classes(task.view_counts(votes.counts))
    indicators = task.encode_votes(votes.label_names)
    self_pairs = indicators.T * (weights @ votes.label_counts) @ indicators
    co_votes = (class_counts.T * weights @ class_counts - self_pairs).round(6) + 0.0  # not -0.0
    shares = divide_or_nan(co_votes, ((weights > 0) @ class_counts)[:, None])
    pairs = pd.MultiIndex.from_product([task.class_names] * 2, names=["class", "other_class"])
    return pd.DataFrame({"count": co_votes.ravel(), "share": shares.ravel()}, pairs).reset_index()


def _compute_masi_alpha(votes: IndexedVotes) -> Coefficient:
    counts = votes.label_counts[votes.label_counts.sum(axis=1) > 1]
    totals = counts.sum(axis=0)
    if reason := _find_undefined_reason(totals):
        return Coefficient(None, reason)
    indicators = votes.task.encode_votes(votes.label_names).astype(np.float32)
    sizes = indicators.sum(axis=1)
    within_sums, corpus_sums = np.zeros(counts.shape[0]), np.zeros(len(totals))
    cells = counts.tocoo()
    cells = pd.DataFrame({"item": cells.row, "label": cells.col, "count": cells.data})
    pairs = cells.merge(cells, on="item").query("label_x < label_y")
    chunk_size = max(MAX_DISTANCE_CELLS // len(totals), 1)
    pairs_by_chunk = pairs.groupby(pairs["label_x"] // chunk_size).indices
    for start in range(0, len(totals), chunk_size):
        chunk = slice(start, start + chunk_size)
        distances = _compute_masi_distances(
            indicators[chunk] @ indicators.T, sizes[chunk, None], sizes
        )
        corpus_sums[chunk] = distances @ totals
        rows = pairs.iloc[pairs_by_chunk.get(start // chunk_size, [])]
        pair_distances = distances[rows["label_x"] - start, rows["label_y"]]
        np.add.at(within_sums, rows["item"], 2 * rows["count_x"] * rows["count_y"] * pair_distances)
    return _estimate_alpha(counts.sum(axis=1), within_sums, counts @ corpus_sums)


def _compute_masi_distances(
    intersections: np.ndarray, row_sizes: np.ndarray, column_sizes: np.ndarray
) -> np.ndarray:
    """Return Passonneau's distance from the sizes of sets. That of two empty sets is 0."""
    unions = row_sizes + column_sizes - intersections
    monotonicity = np.where(intersections == np.minimum(row_sizes, column_sizes), 2 / 3, 1 / 3)
    distances = 1 - monotonicity * intersections / unions.clip(1)
    return np.asarray(np.where(intersections == unions, 0, distances))


def _estimate_alpha(
    vote_counts: np.ndarray, within_sums: np.ndarray, corpus_sums: np.ndarray
) -> Coefficient:
    """Return alpha, with an interval from its linearization over the items.

    Each argument is (items,). `within_sums` adds the distances from an item's votes to one
    another, and `corpus_sums` those from its votes to all votes.
    """
    observed = within_sums / (vote_counts - 1)
    ratio = observed.sum() / corpus_sums.sum() * (vote_counts.sum() - 1)
    alpha, item_count = float(1 - ratio), len(vote_counts)
    if item_count < 2:
        return Coefficient(alpha)
    influences = observed / corpus_sums.sum() * (vote_counts.sum() - 1) - ratio * (
        2 * corpus_sums / corpus_sums.sum() - vote_counts / vote_counts.sum()
    )
    margin = float(stdtrit(item_count - 1, 0.975) * influences.std(ddof=1) * np.sqrt(item_count))
    return Coefficient(alpha, None, max(alpha - margin, -1.0), min(alpha + margin, 1.0))


def _find_undefined_reason(label_totals: np.ndarray) -> str | None:
    if not label_totals.any():
        return "no item has two votes"
    if np.count_nonzero(label_totals) < 2:
        return "the items with two or more votes have only one class"
    return None
