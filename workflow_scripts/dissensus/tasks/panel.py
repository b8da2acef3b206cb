"""Decoding of the vote shares of a known panel: the annotators who will label an item.

The result minimizes an expected distance to the panel's votes. It is no calibrated probability.
"""

import numpy as np

MEDIAN_TOLERANCE = 1e-9  # keeps rounding errors from choosing between two medians


def decode_panel_shares(probabilities: np.ndarray, kind: str) -> np.ndarray:
    """Return the (classes,) vote shares for independent (annotators, classes) `probabilities`.

    They minimize the expected Wasserstein distance if the task `kind` is ordinal, and otherwise
    the expected Manhattan distance.
    """
    return np.asarray(COUNT_DECODERS[kind](probabilities) / len(probabilities))


def _compute_count_cdfs(probabilities: np.ndarray) -> np.ndarray:
    """Return the Poisson-binomial CDF of each column, as (columns, annotators + 1)."""
    masses = np.zeros((probabilities.shape[1], len(probabilities) + 1))
    masses[:, 0] = 1
    for success in probabilities[:, :, None]:
        masses = (1 - success) * masses + success * np.roll(masses, 1, axis=1)
    return masses.cumsum(axis=1)


def _decode_median_counts(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray((_compute_count_cdfs(probabilities) < 0.5 - MEDIAN_TOLERANCE).sum(axis=1))


def _decode_ordinal_counts(probabilities: np.ndarray) -> np.ndarray:
    return np.diff(_decode_median_counts(probabilities.cumsum(axis=1)), prepend=0)


def _decode_categorical_counts(probabilities: np.ndarray) -> np.ndarray:
    """Return the best counts that sum to the panel's size, which each class's median may not."""
    # Raising a count from k adds 2 CDF(k) - 1 to its expected error, so a greedy choice is optimal.
    cdfs = _compute_count_cdfs(probabilities)
    cheapest_indices = cdfs.argsort(axis=None, kind="stable")[: len(probabilities)]
    return np.bincount(cheapest_indices // cdfs.shape[1], minlength=len(cdfs))


COUNT_DECODERS = {
    "categorical": _decode_categorical_counts,
    "ordinal": _decode_ordinal_counts,
    "multi_label": _decode_median_counts,
}
