"""The argument and the return value of a metric's function."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dissensus.tasks import TaskSpec


class VotePredictions(NamedTuple):
    """A row holds one annotator's vote, or all votes of an item if they share a prediction."""

    item_indices: np.ndarray
    counts: np.ndarray
    probabilities: np.ndarray


@dataclass(frozen=True)
class MetricInputs:
    """`TaskSpec` gives the shapes of the arrays. Every item has a vote."""

    task: TaskSpec
    counts: np.ndarray
    probabilities: np.ndarray
    labels: np.ndarray  # as predicted; an ensemble's need not follow from its probabilities
    votes: VotePredictions

    @cached_property
    def soft_labels(self) -> np.ndarray:
        return self.task.compute_soft_labels(self.counts)

    @cached_property
    def distributions(self) -> tuple[np.ndarray, np.ndarray]:
        """The (items, questions, options) soft labels and probabilities."""
        view_probabilities = self.task.view_probabilities
        return view_probabilities(self.soft_labels), view_probabilities(self.probabilities)

    @cached_property
    def one_hot_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The (items, classes) true and predicted labels, zero where an item has no hard label."""
        hard_labels, has_label = self.task.compute_hard_labels(self.counts)
        encode_labels, mask = self.task.encode_labels, has_label[:, None]
        return encode_labels(hard_labels) * mask, encode_labels(self.labels) * mask


@dataclass(frozen=True)
class Score:
    """A metric as a function of sums over items.

    Its value on a slice or a jackknife replicate then costs only a sum over rows of `terms`.
    """

    terms: np.ndarray  # (items, terms)
    reduce_sums: Callable[[np.ndarray], np.ndarray]  # (..., terms) to (...); NaN if undefined
    # (items, classes), for a mean over the classes that the items have.
    has_class: np.ndarray | None = None

    def compute_value(self, row_indices: np.ndarray | slice = slice(None)) -> float:
        return float(self.reduce_sums(self.terms[row_indices].sum(axis=0)))


def build_mean_score(values: np.ndarray, mask: np.ndarray | bool = True) -> Score:
    """Return the score that is the mean of the (items,) `values` where `mask` is true."""
    return build_ratio_score(values * mask, np.ones(len(values)) * mask)


def build_ratio_score(numerators: np.ndarray, denominators: np.ndarray) -> Score:
    """Return the score that is the ratio of the sums of two (items,) arrays."""
    terms = np.column_stack([numerators, denominators])
    return Score(terms, lambda sums: divide_or_nan(sums[..., 0], sums[..., 1]))


def divide_or_nan(
    numerator: np.ndarray | np.number, denominator: np.ndarray | np.number
) -> np.ndarray:
    return np.asarray(numerator / np.where(denominator > 1e-9, denominator, np.nan))
