"""How much each annotator's votes depend on the other votes on the same items."""

from dataclasses import dataclass

import numpy as np

from dissensus.annotation.indexed_votes import IndexedVotes, divide_or_nan

PRIOR_VOTE_COUNT = 10  # shrinks an annotator's mean vote toward the corpus's
# In a probit model, a correlation falls as about this power of a strict annotator's variance.
STRICTNESS_EXPONENT = 1 / 3
MIN_VARIANCE = 1e-12  # below it, a variance is rounding error


@dataclass(frozen=True)
class Informativeness:
    """Correlations of votes with the other votes on their items. Each array is (annotators,)."""

    compared_counts: np.ndarray
    values: np.ndarray
    errors: np.ndarray  # the standard errors of `values`
    null_errors: np.ndarray  # the same, if the votes were independent of the others
    # What the others' agreement on the same items predicts for an annotator as careful as they are.
    expected_values: np.ndarray
    expected_errors: np.ndarray  # the standard errors of `values` for such an annotator


def estimate_informativeness(
    votes: IndexedVotes, is_reference: np.ndarray | None = None
) -> Informativeness:
    """Correlate each vote with the sum of the others on its item, each less its annotator's mean.

    The (annotators,) mask `is_reference` selects who counts as the others. With several features,
    every product is summed over them.
    """
    weights = np.ones(len(votes.item_indices))
    if is_reference is not None:
        weights = np.append(is_reference, 1.0)[votes.annotator_indices]
    other_counts = votes.sum_over_others(weights)
    is_compared = other_counts > 0
    compared_counts = votes.sum_by_annotator(is_compared)

    def average_by_annotator(values: np.ndarray) -> np.ndarray:
        return divide_or_nan(votes.sum_by_annotator(values * is_compared), compared_counts)

    def broadcast_to_votes(values: np.ndarray) -> np.ndarray:
        return np.asarray(
            np.append(np.nan_to_num(values), 0)[votes.annotator_indices] * is_compared
        )

    # For each vote: its square, the others' squared sum, the product of the two, and the others'
    # sum of squares. All are centered on the annotator's items.
    vote_squares, sum_squares, products, square_sums = np.zeros((4, len(weights)))
    for _, label_values in votes.features.items():
        values = label_values.to_numpy()[votes.label_indices]
        values = values - values.mean()
        means = votes.sum_by_annotator(values) / (votes.vote_counts + PRIOR_VOTE_COUNT)
        residuals = weights * (values - np.append(means, 0)[votes.annotator_indices])
        sums = votes.sum_over_others(residuals)
        other_means = broadcast_to_votes(average_by_annotator(sums / other_counts.clip(1)))
        centered_sums = sums - other_counts * other_means
        deviations = values * is_compared - broadcast_to_votes(average_by_annotator(values))
        vote_squares += deviations**2
        sum_squares += centered_sums**2
        products += deviations * centered_sums
        square_sums += votes.sum_over_others(residuals**2) - other_means * (sums + centered_sums)

    # The sum is shrunk further than to a mean, since few other votes say little about an item.
    signal_squares = sum_squares / (other_counts + 1) ** 2
    terms = np.array([products / (other_counts + 1), vote_squares, signal_squares])
    moments = np.array(list(map(average_by_annotator, terms)))
    correlations = _compute_correlations(moments)
    influences = _compute_influences(terms, np.array(list(map(broadcast_to_votes, moments))))
    corpus_moments = terms.sum(axis=1) / max(is_compared.sum(), 1)
    corpus_influences = _compute_influences(terms, corpus_moments[:, None])
    corpus_variance = (corpus_influences**2).sum() / max(is_compared.sum(), 1)
    null_variance = _compute_null_variance(votes)

    other_variances = square_sums / other_counts.clip(1)

    def predict_correlations(pair_covariances: np.ndarray) -> np.ndarray:
        covariances = average_by_annotator(pair_covariances * other_counts / (other_counts + 1))
        return _compute_correlations(
            np.array([covariances, average_by_annotator(other_variances), moments[2]])
        )

    def compute_errors(variances: np.ndarray | float, values: np.ndarray | float) -> np.ndarray:
        normal_variances = null_variance * (1 - np.square(values)) ** 2
        variances = np.maximum(variances, normal_variances)
        return np.asarray(np.sqrt(divide_or_nan(variances, compared_counts - 3)))

    # The covariance of two other votes: from the corpus, and from the annotator's items. The
    # second is noisy, and counts where it is clearly lower, as for one who only breaks ties.
    pair_correlation = products.sum() / max((vote_squares * other_counts).sum(), MIN_VARIANCE)
    corpus_covariances = pair_correlation * other_variances
    pair_counts = other_counts * (other_counts - 1)
    item_covariances = np.where(
        pair_counts > 0, (sum_squares - square_sums) / pair_counts.clip(1), corpus_covariances
    )
    null_errors = compute_errors(0, 0)
    expected_values = np.minimum(
        predict_correlations(corpus_covariances),
        predict_correlations(item_covariances) + null_errors,
    )
    variance_ratios = moments[1] / average_by_annotator(other_variances).clip(MIN_VARIANCE)
    expected_values *= variance_ratios.clip(max=1) ** STRICTNESS_EXPONENT
    return Informativeness(
        compared_counts,
        correlations,
        compute_errors(average_by_annotator(influences**2), correlations),
        null_errors,
        expected_values,
        compute_errors(corpus_variance, expected_values / 2),
    )


def _compute_correlations(moments: np.ndarray) -> np.ndarray:
    """Return the correlations of rows of covariances and two variances; 0 if either is 0."""
    covariances, first_variances, second_variances = moments
    scales = np.sqrt(first_variances.clip(MIN_VARIANCE) * second_variances.clip(MIN_VARIANCE))
    return np.asarray((covariances / scales * (moments[1:] > MIN_VARIANCE).all(axis=0)).clip(-1, 1))


def _compute_influences(terms: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Return each vote's influence on a correlation, where `moments` are the means of `terms`."""
    variances = moments[1:].clip(MIN_VARIANCE)
    relative_squares = (terms[1:] / variances).mean(axis=0)
    scales = np.sqrt(variances.prod(axis=0))
    return np.asarray(terms[0] / scales - _compute_correlations(moments) * relative_squares)


def _compute_null_variance(votes: IndexedVotes) -> float:
    """Return n times the variance of the correlation of n independent pairs: 1 for one feature."""
    label_totals = np.bincount(votes.label_indices)
    covariances = np.atleast_2d(np.cov(votes.features.T, fweights=label_totals, bias=True))
    return float((covariances**2).sum() / max(covariances.trace() ** 2, MIN_VARIANCE))
