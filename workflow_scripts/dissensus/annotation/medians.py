"""The posterior probability that a point of a scale is an item's median rating.

A single Dirichlet prior ignores that an item's ratings lie near one another, and is overconfident.
Here an item has a normal location. That gives shares by an ordered probit, and the item's own
shares are Dirichlet around those.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import betainc, gammaln, logsumexp, ndtr, ndtri, softmax

LOCATIONS = np.linspace(-3, 3, 25)
LOG_LOCATION_PRIORS = -(LOCATIONS**2) / 2
MAX_FITTED_ITEMS = 2000
# Of the locations' standard deviation in units of a vote's noise, and of the concentration.
LOG_PARAMETER_BOUNDS = [(-3.0, 2.0), (-1.0, 6.0)]
PRIOR_LOG_PARAMETERS = np.array([0.0, 2.0])  # the means of their normal priors, of variance 1


def compute_median_probabilities(counts: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the probability of each item's index in `labels`, from (items, points) `counts`."""
    priors = _fit_priors(counts)
    rows, row_indices = np.unique(np.c_[counts, labels], axis=0, return_inverse=True)
    counts, labels = rows[:, :-1], rows[:, -1:]
    weights = softmax(_compute_log_joints(priors, counts), axis=1)
    points = np.arange(counts.shape[1])

    def compute_majority_probabilities(is_included: np.ndarray) -> np.ndarray:
        """Return the (items, locations) probability that the included points have most votes."""
        included, excluded = (
            (counts * mask).sum(axis=1, keepdims=True) + mask @ priors.T
            for mask in (is_included, ~is_included)
        )
        return np.asarray(betainc(excluded.clip(1e-12), included.clip(1e-12), 0.5))

    masses = compute_majority_probabilities(points <= labels)
    masses -= compute_majority_probabilities(points < labels)
    return np.asarray((weights * masses).sum(axis=1)[row_indices])


def _fit_priors(counts: np.ndarray) -> np.ndarray:
    """Return the maximum a posteriori (locations, points) Dirichlet parameters."""
    totals = counts.sum(axis=0) + 0.5
    quantiles = ndtri(np.r_[0, totals.cumsum()[:-1] / totals.sum(), 1])
    counts = counts[counts.sum(axis=1) > 1]  # a single vote's likelihood depends only on `totals`
    sample = counts[:: len(counts) // MAX_FITTED_ITEMS + 1]
    rows, frequencies = np.unique(sample, axis=0, return_counts=True)

    def build_priors(log_parameters: np.ndarray) -> np.ndarray:
        spread, concentration = np.exp(log_parameters)
        cdfs = ndtr(quantiles * np.hypot(1, spread) - spread * LOCATIONS[:, None])
        return np.asarray(concentration * np.diff(cdfs).clip(1e-9))

    def compute_loss(log_parameters: np.ndarray) -> float:
        log_joints = _compute_log_joints(build_priors(log_parameters), rows)
        penalty = ((log_parameters - PRIOR_LOG_PARAMETERS) ** 2).sum() / 2
        return float((penalty - logsumexp(log_joints, axis=1) @ frequencies) / max(len(sample), 1))

    result = minimize(compute_loss, PRIOR_LOG_PARAMETERS, bounds=LOG_PARAMETER_BOUNDS, tol=1e-6)
    return build_priors(result.x)


def _compute_log_joints(priors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return (items, locations) log probabilities, up to a constant for each item."""
    concentrations = priors.sum(axis=1)
    log_joints = LOG_LOCATION_PRIORS + gammaln(concentrations) - gammaln(priors).sum(axis=1)
    log_joints = log_joints - gammaln(concentrations + counts.sum(axis=1, keepdims=True))
    for point_priors, point_counts in zip(priors.T, counts.T, strict=True):
        log_joints += gammaln(point_priors + point_counts[:, None])
    return np.asarray(log_joints)
