"""95% confidence intervals that add jackknife variances to the variance over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm, t

from dissensus.scoring.metrics import Score

MIN_LOSS_COUNT = 100  # losses are so skewed that the interval of a smaller sample undercovers


class VarianceComponent(NamedTuple):
    """Both fields are scalars, or arrays with an entry for each group."""

    variance: Any
    degrees_of_freedom: Any


@dataclass(frozen=True)
class Interval:
    difference: float
    low: float
    high: float


def assign_item_clusters(items: pd.DataFrame) -> np.ndarray:
    """Return each item's cluster index: one for each `group`, and one for each ungrouped item."""
    ungrouped_ids = items["item_id"].where(items["group"] == "", "")
    return np.asarray(items.groupby(["group", ungrouped_ids]).ngroup())


def compute_difference_interval(
    candidate: Sequence[Score], baseline: Sequence[Score], cluster_indices: np.ndarray
) -> Interval:
    """Return the mean of `candidate` minus that of `baseline`, which have a score for each seed.

    The variance is the paired jackknife's over item clusters, plus each side's over seeds.
    """
    candidate_values = np.array([score.compute_value() for score in candidate])
    baseline_values = np.array([score.compute_value() for score in baseline])
    difference = candidate_values.mean() - baseline_values.mean()
    replicates = _compute_jackknife_replicates(candidate, cluster_indices)
    replicates -= _compute_jackknife_replicates(baseline, cluster_indices)
    components = [VarianceComponent(replicates.var() * (len(replicates) - 1), len(replicates) - 1)]
    for values in (candidate_values, baseline_values):
        if len(values) > 1:
            components.append(VarianceComponent(values.var(ddof=1) / len(values), len(values) - 1))
    variance = sum(component.variance for component in components)
    if variance > 0:
        margin = float(_compute_critical_value(components) * np.sqrt(variance))
    else:
        margin = variance  # 0 for identical sides, NaN for an undefined score
    return Interval(difference, difference - margin, difference + margin)


def _compute_jackknife_replicates(
    scores: Sequence[Score], cluster_indices: np.ndarray
) -> np.ndarray:
    """Return the (clusters,) means of `scores` with each cluster left out."""
    replicates = []
    for score in scores:
        sums = np.column_stack([np.bincount(cluster_indices, column) for column in score.terms.T])
        replicates.append(score.reduce_sums(sums.sum(axis=0) - sums))
    return np.asarray(np.mean(replicates, axis=0))


def _compute_critical_value(components: Sequence[VarianceComponent]) -> np.ndarray:
    """Return the two-sided 95% t value at Satterthwaite's degrees of freedom.

    A component is weighted by its squared margin. If it were weighted by its variance, three seeds
    that are close by chance would yield the items' degrees of freedom, and a coverage of only 92%.
    """
    weights = [(variance * t.ppf(0.975, df) ** 2, df) for variance, df in components]
    total_weight = sum(weight for weight, _ in weights)
    effective_df = total_weight**2 / sum(weight**2 / df for weight, df in weights)
    return np.asarray(t.ppf(0.975, effective_df))


def compute_group_means(
    values: np.ndarray,
    group_indices: np.ndarray,
    annotator_indices: np.ndarray,
    cluster_indices: np.ndarray,
    *,
    is_proportion: bool,
) -> pd.DataFrame:
    """Return each group's mean of the (seeds, votes) `values`. The indices are (votes,).

    The columns are `value`, `low`, `high`, `annotators` and `votes`. The variance is the sum of the
    jackknife's over annotators, the jackknife's over item clusters, and that over seeds. A
    proportion gets Wilson's interval, and a loss an interval on the log scale.
    """
    vote_counts, seed_count = np.bincount(group_indices), len(values)
    seed_means = np.array([np.bincount(group_indices, row) / vote_counts for row in values])
    means = seed_means.mean(axis=0)
    residuals = values.mean(axis=0) - means[group_indices]
    annotator_variance, annotator_counts = _compute_jackknife_variance(
        residuals, group_indices, annotator_indices
    )
    item_variance, cluster_counts = _compute_jackknife_variance(
        residuals, group_indices, cluster_indices
    )
    seed_df = max(seed_count - 1, 1)
    components = [
        VarianceComponent(annotator_variance, np.maximum(annotator_counts - 1, 1)),
        VarianceComponent(item_variance, np.maximum(cluster_counts - 1, 1)),
        VarianceComponent(seed_means.var(axis=0) / seed_df, seed_df),
    ]
    variance = sum(component.variance for component in components)
    has_variance = variance > 1e-20
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.where(has_variance, _compute_critical_value(components), norm.ppf(0.975))
        if is_proportion:
            effective_counts = np.where(has_variance, means * (1 - means) / variance, np.nan)
            low, high = _compute_wilson_interval(means, np.fmin(vote_counts, effective_counts), z)
        else:
            factor = np.exp(z * np.sqrt(variance) / means)
            factor[vote_counts < MIN_LOSS_COUNT] = np.nan
            low, high = means / factor, means * factor
    statistics = {"value": means, "low": low, "high": high}
    return pd.DataFrame(statistics).assign(annotators=annotator_counts, votes=vote_counts)


def _compute_wilson_interval(
    p: np.ndarray, n: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds for proportion `p`, effective sample size `n` and critical value `z`."""
    center = (p + z**2 / (2 * n)) / (1 + z**2 / n)
    margin = z * np.sqrt(p * (1 - p) / n + (z / (2 * n)) ** 2) / (1 + z**2 / n)
    return (center - margin).clip(0), center + margin


def _compute_jackknife_variance(
    residuals: np.ndarray, group_indices: np.ndarray, cluster_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the variance of each group's mean (0 for one cluster) and its cluster count."""
    stride = cluster_indices.max(initial=0) + 1
    cells, cell_indices = np.unique(group_indices * stride + cluster_indices, return_inverse=True)
    cell_groups = cells // stride
    remaining_counts = np.bincount(group_indices)[cell_groups] - np.bincount(cell_indices)
    mean_shifts = np.bincount(cell_indices, residuals) / np.maximum(remaining_counts, 1)
    cluster_counts = np.bincount(cell_groups)
    variance = np.bincount(cell_groups, mean_shifts**2) * (cluster_counts - 1) / cluster_counts
    return variance, cluster_counts
