"""Flags the annotators whose votes are constant, random or inverted.

Each test's null hypothesis is a careful annotator who may be far stricter than the others, or
somewhat less informative. Disagreement alone is therefore no evidence.
"""

import numpy as np
import pandas as pd
from scipy.special import bdtr, ndtr, ndtri

from dissensus.annotation.indexed_votes import IndexedVotes, divide_or_nan
from dissensus.annotation.informativeness import Informativeness, estimate_informativeness

MIN_COMPARED_VOTES = 20  # an annotator with fewer is never flagged
FAMILYWISE_ERROR_RATE = 0.05
# The null hypotheses: this fraction of the expected informativeness, and the others' odds of
# leaving the annotator's usual label divided by this factor.
MIN_RELATIVE_INFORMATIVENESS = 0.95
MAX_STRICTNESS_FACTOR = 8
MIN_CONSTANT_SHARE = 0.95
MIN_EXCEPTION_COUNT = 10  # votes for other labels than the usual one, of a random annotator
SIGNAL_P_VALUE = 0.025  # one-sided, for evidence that votes depend on the items
PEER_P_VALUE = 0.005  # for evidence that they depend on other outliers' votes


def flag_annotators(
    votes: IndexedVotes, informativeness: Informativeness, is_self_consistent: np.ndarray
) -> np.ndarray:
    """Return each annotator's flag, or ''. `is_self_consistent` means significantly so."""
    counts = informativeness.compared_counts
    # A weighted Bonferroni correction: the more votes, the larger the part of the error rate.
    tested_counts = counts * (counts >= MIN_COMPARED_VOTES)
    thresholds = FAMILYWISE_ERROR_RATE * tested_counts / max(tested_counts.sum(), 1)
    exception_counts, other_rates = _count_exceptions(votes)
    strict_rates = other_rates / (other_rates + MAX_STRICTNESS_FACTOR * (1 - other_rates))
    is_constant = bdtr(exception_counts, votes.compared_counts, strict_rates) < thresholds / 2
    is_constant &= exception_counts <= (1 - MIN_CONSTANT_SHARE) * counts
    is_constant &= ~_has_signal(informativeness)
    # With few exceptions, a correlation is far from normally distributed.
    thresholds = thresholds * (exception_counts >= MIN_EXCEPTION_COUNT)
    is_uninformative = _compute_shortfall_p_values(informativeness) < thresholds
    if not (is_constant | is_uninformative).any():
        return np.full(len(counts), "")

    # Without the suspects as a reference, or a careful annotator beside them would be one too.
    revised = estimate_informativeness(votes, ~(is_constant | is_uninformative))
    is_uninformative = _compute_shortfall_p_values(revised) < thresholds
    is_inverted = revised.values < ndtri(SIGNAL_P_VALUE) * revised.null_errors
    # A minority's members depend on one another, and random annotators do not.
    is_outlier = revised.values < MIN_RELATIVE_INFORMATIVENESS * revised.expected_values
    has_peers = _has_signal(
        estimate_informativeness(votes, is_outlier & ~is_inverted), PEER_P_VALUE
    )
    is_random = is_uninformative & ~has_peers & ~is_self_consistent
    masks = [is_constant, is_uninformative & is_inverted, is_random]
    return np.select(masks, ["constant", "inverted", "random"], "")


def _has_signal(informativeness: Informativeness, p_value: float = SIGNAL_P_VALUE) -> np.ndarray:
    return np.asarray(informativeness.values > -ndtri(p_value) * informativeness.null_errors)


def _compute_shortfall_p_values(informativeness: Informativeness) -> np.ndarray:
    """Return the p-values of informativeness under the null's, or 1 where it is above zero."""
    null_values = MIN_RELATIVE_INFORMATIVENESS * informativeness.expected_values
    p_values = ndtr(
        divide_or_nan(informativeness.values - null_values, informativeness.expected_errors)
    )
    is_testable = (null_values > 0) & (informativeness.compared_counts >= MIN_COMPARED_VOTES)
    return np.asarray(np.where(is_testable & ~_has_signal(informativeness), p_values, 1))


def _count_exceptions(votes: IndexedVotes) -> tuple[np.ndarray, np.ndarray]:
    """Return each annotator's compared votes off their usual label, and the others' rate of it."""
    pairs = pd.DataFrame({"annotator": votes.annotator_indices, "label": votes.label_indices})
    modes = pairs.value_counts().reset_index().groupby("annotator")["label"].first()
    usual_labels = modes.loc[votes.annotator_indices].to_numpy()
    is_compared = votes.other_counts > 0
    exception_counts = votes.sum_by_annotator(is_compared & (votes.label_indices != usual_labels))
    other_shares = np.nan_to_num(1 - votes.compute_matching_shares(usual_labels))
    other_rates = divide_or_nan(votes.sum_by_annotator(other_shares), votes.compared_counts)
    return exception_counts.astype(int), other_rates
