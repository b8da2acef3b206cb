"""The correlation between the annotators' and the model's uncertainty."""

import numpy as np
from scipy.special import entr

from dissensus.scoring.metrics.score import MetricInputs, Score, divide_or_nan

TERM_COUNT = 6  # for each question


def score_entropy_correlation(inputs: MetricInputs) -> Score:
    """Return Pearson's r between the entropies of the soft labels and of the predictions.

    It is the mean over the questions for which it is defined.
    """
    x, y = (entr(view).sum(axis=-1) for view in inputs.distributions)
    terms = np.hstack([np.ones_like(x), x, y, x * x, y * y, x * y])
    # The entropy of a single vote is 0 however ambiguous the item is.
    has_multiple_votes = inputs.task.count_votes(inputs.counts) > 1
    return Score(terms * has_multiple_votes[:, None], _compute_mean_correlation)


def _compute_mean_correlation(sums: np.ndarray) -> np.ndarray:
    item_counts, *moments = np.split(sums, TERM_COUNT, axis=-1)
    x, y, xx, yy, xy = (divide_or_nan(moment, item_counts) for moment in moments)
    variances = np.stack([xx - x * x, yy - y * y])
    standard_deviations = np.sqrt(np.where(variances > 1e-12, variances, np.nan))
    correlations = (xy - x * y) / standard_deviations.prod(axis=0)
    return divide_or_nan(np.nansum(correlations, axis=-1), np.isfinite(correlations).sum(axis=-1))
