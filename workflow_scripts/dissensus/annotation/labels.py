"""labels.csv and review_queue.csv, from a Dirichlet posterior of each item's vote shares."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import betainc, gammainc, gammaln

from dissensus.annotation.indexed_votes import IndexedVotes
from dissensus.annotation.medians import compute_median_probabilities

LOG_CONCENTRATION_BOUNDS = (-4.0, 7.0)
# The log concentration has a normal prior with this mean and variance 1. Without it, a few items
# with two votes would push the concentration to a bound, and every probability to 0 or 1.
PRIOR_LOG_CONCENTRATION = 1.0
GRID_STEP = 0.05  # of the square root of a gamma variable, whose standard deviation is about 0.5


class LabelPosterior(NamedTuple):
    """Each array is (items,)."""

    label_probabilities: np.ndarray  # that unlimited votes would give the present hard label
    priorities: np.ndarray  # of one more vote


def build_label_tables(votes: IndexedVotes) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the hard labels in the order of the items, and the queue by descending priority."""
    task, counts = votes.task, votes.counts
    labels, has_label = task.compute_hard_labels(counts)
    vote_counts = task.count_votes(counts).astype(np.int64)
    posterior = POSTERIOR_BUILDERS[task.kind](counts, labels)
    is_estimable = has_label & (vote_counts.max() > 1)
    shares = task.compute_soft_labels(counts).T
    table = pd.DataFrame(
        {
            "item_id": votes.item_ids,
            "vote_count": vote_counts,
            **task.build_count_columns(counts),
            **{f"share_{name}": row for name, row in zip(task.class_names, shares, strict=True)},
            "label": pd.Series(task.format_labels(labels), dtype="str").where(has_label),
            "probability": np.where(is_estimable, posterior.label_probabilities, np.nan),
        }
    )
    queue = pd.DataFrame(
        {
            "item_id": votes.item_ids,
            "priority": posterior.priorities,
            "reason": _format_reasons(votes, has_label),
        }
    )
    return table, queue.sort_values("priority", ascending=False, kind="stable", ignore_index=True)


def fit_dirichlet_prior(counts: np.ndarray) -> np.ndarray:
    """Return the corpus's shares times the maximum a posteriori concentration."""
    shares = (counts.sum(axis=0) + 0.5) / (counts.sum() + 0.5 * counts.shape[1])
    # The likelihood depends only on how often each count occurs, for a class and in total.
    totals, total_frequencies = np.unique(counts.sum(axis=1), return_counts=True)
    histograms = [np.unique(column, return_counts=True) for column in counts.T]
    cell_counts, cell_frequencies = map(np.concatenate, zip(*histograms, strict=True))
    cell_shares = shares.repeat([len(values) for values, _ in histograms])

    def compute_loss(log_concentration: float) -> float:
        concentration = np.exp(log_concentration)
        cell_priors = concentration * cell_shares
        total_terms = gammaln(concentration + totals) - gammaln(concentration)
        cell_terms = gammaln(cell_priors + cell_counts) - gammaln(cell_priors)
        penalty = (log_concentration - PRIOR_LOG_CONCENTRATION) ** 2 / 2
        return float(total_terms @ total_frequencies - cell_terms @ cell_frequencies + penalty)

    return np.asarray(
        np.exp(minimize_scalar(compute_loss, bounds=LOG_CONCENTRATION_BOUNDS).x) * shares
    )


def _build_categorical_posterior(counts: np.ndarray, labels: np.ndarray) -> LabelPosterior:
    prior = fit_dirichlet_prior(counts)
    runner_up, leader = np.sort(counts + prior, axis=1)[:, -2:].T[[0, -1]]
    priorities = betainc(leader, runner_up, 0.5) / (prior.sum() + counts.sum(axis=1) + 1)
    _, first_indices, row_indices = np.unique(
        counts, axis=0, return_index=True, return_inverse=True
    )
    probabilities = _compute_lead_probabilities(prior, counts[first_indices], labels[first_indices])
    return LabelPosterior(probabilities[row_indices], priorities)


def _compute_lead_probabilities(
    prior: np.ndarray, counts: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return the probability that each row's class in `labels` has the largest share.

    Dirichlet shares are proportional to independent gamma variables. This integrates, over the
    label's variable, the probability that all others are below it.
    """
    grid = np.arange(0, np.sqrt(counts.max() + prior.max()) + 4, GRID_STEP) ** 2
    distinct_counts, count_indices = np.unique(counts, return_inverse=True)
    cdfs = gammainc((prior[:, None] + distinct_counts)[..., None], grid)
    midpoint_cdfs, masses = (cdfs[..., 1:] + cdfs[..., :-1]) / 2, np.diff(cdfs)
    integrand = masses[labels, count_indices[np.arange(len(labels)), labels]]
    for class_index, class_cdfs in enumerate(midpoint_cdfs):
        is_other = (labels != class_index)[:, None]
        other_cdfs = class_cdfs[count_indices[:, class_index]]
        np.multiply(integrand, other_cdfs, out=integrand, where=is_other)
    return np.asarray(integrand.sum(axis=1))


def _build_ordinal_posterior(counts: np.ndarray, labels: np.ndarray) -> LabelPosterior:
    """The priority treats each threshold of the scale as a binary question."""
    counts_below = counts.cumsum(axis=1)[:, :-1]
    counts_above = counts.sum(axis=1, keepdims=True) - counts_below
    _, priorities = _compute_majority_probabilities(np.stack([counts_below, counts_above], axis=-1))
    return LabelPosterior(compute_median_probabilities(counts, labels), priorities)


def _build_multi_label_posterior(counts: np.ndarray, labels: np.ndarray) -> LabelPosterior:
    """Treat the classes as independent, given the votes."""
    present, priorities = _compute_majority_probabilities(counts)
    return LabelPosterior(np.where(labels, present, 1 - present).prod(axis=1), priorities)


def _compute_majority_probabilities(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the probability that each question's second option leads, and the items' priorities.

    `counts` is (items, questions, 2).
    """
    probabilities, priorities = np.zeros(counts.shape[:2]), np.zeros(len(counts))
    for index, question_counts in enumerate(counts.swapaxes(0, 1)):
        first, second = (question_counts + fit_dirichlet_prior(question_counts)).T
        probabilities[:, index] = leads = betainc(first, second, 0.5)
        priorities += np.minimum(leads, 1 - leads) / (first + second + 1)
    return probabilities, priorities


def _format_reasons(votes: IndexedVotes, has_label: np.ndarray) -> np.ndarray:
    """Return for each item a phrase such as "tied: calm ×2, cross ×2"."""
    names = np.array([name or "no class" for name in votes.label_names], object)
    cells = votes.label_counts.tocoo()
    order = np.lexsort((names.argsort().argsort()[cells.col], -cells.data, cells.row))
    tallies = names[cells.col[order]] + " ×" + cells.data[order].astype(int).astype(str) + ", "
    joined_tallies = np.add.reduceat(tallies, votes.label_counts.indptr[:-1])
    states = np.select(
        [~has_label, cells.sum(axis=1) == 1, np.diff(votes.label_counts.indptr) == 1],
        ["tied: ", "single vote: ", "unanimous: "],
        "disputed: ",
    )
    return np.asarray(pd.Series(states + joined_tallies, dtype="str").str.removesuffix(", "))


POSTERIOR_BUILDERS = {
    "categorical": _build_categorical_posterior,
    "ordinal": _build_ordinal_posterior,
    "multi_label": _build_multi_label_posterior,
}
