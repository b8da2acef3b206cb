"""The confidence threshold above which predictions reach a required precision."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from dissensus.scoring.calibration import combine_seeds
from dissensus.scoring.runs import RunPredictions
from dissensus.tasks import TaskSpec

ERROR_PROBABILITY = 0.05  # of selecting a threshold whose true precision is below the required one
START_COUNT = 4


class GradedPredictions(NamedTuple):
    confidences: np.ndarray
    is_correct: np.ndarray
    labels: np.ndarray  # the predicted ones


def select_acceptance_threshold(
    confidences: np.ndarray, is_correct: np.ndarray, min_precision: float
) -> float:
    """Return the lowest confidence at which `min_precision` is established, or else infinity.

    A prediction is accepted if its confidence is at least the threshold. This is multi-start
    fixed-sequence testing (Angelopoulos et al. 2021, "Learn then Test"): from each start, lower the
    threshold until an exact binomial test fails. A sequence errs only if it passes its first
    invalid threshold, so the significance level is divided among the starts alone.
    """
    level = ERROR_PROBABILITY / START_COUNT
    min_count = count_required_items(min_precision)
    if len(confidences) < min_count:
        return math.inf
    order = np.argsort(-confidences)
    # Equal confidences are accepted together.
    accepted_counts = np.flatnonzero(np.diff(confidences[order], append=-np.inf)) + 1
    error_counts = accepted_counts - np.cumsum(is_correct[order])[accepted_counts - 1]
    passes = bdtr(error_counts, accepted_counts, 1 - min_precision) <= level
    # The starts must not depend on `is_correct`.
    start_counts = np.geomspace(min_count, len(confidences), START_COUNT, endpoint=False).round()
    best_count = 0
    for start in np.searchsorted(accepted_counts, start_counts):
        passed_counts = accepted_counts[start:][np.logical_and.accumulate(passes[start:])]
        best_count = passed_counts.max(initial=best_count)
    return float(confidences[order][best_count - 1]) if best_count else math.inf


def count_required_items(min_precision: float) -> int:
    """Return the smallest number of items that establishes `min_precision` if all are correct."""
    return math.ceil(math.log(ERROR_PROBABILITY / START_COUNT, min_precision))


def compute_label_confidence(
    task: TaskSpec, probabilities: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return the probability of each item's label: for a set of classes, of exactly that set."""
    option_indices = task.view_labels(labels)[..., None]
    selected = np.take_along_axis(task.view_probabilities(probabilities), option_indices, axis=-1)
    return np.asarray(selected[..., 0].prod(axis=-1))


def grade_predictions(seed_runs: Sequence[RunPredictions], split: str) -> GradedPredictions:
    """Compare the mean of `seed_runs` with the items of `split` that have a hard label."""
    task = seed_runs[0].task
    probabilities, labels = combine_seeds(
        task,
        seed_runs[0].key.mode,
        [run.calibrate_probabilities(split) for run in seed_runs],
        [run.labels[split] for run in seed_runs],
    )
    hard_labels, has_label = task.compute_hard_labels(seed_runs[0].held_out.get_counts(split))
    is_correct = (task.view_labels(labels) == task.view_labels(hard_labels)).all(axis=-1)
    confidences = compute_label_confidence(task, probabilities, labels)
    return GradedPredictions(confidences[has_label], is_correct[has_label], labels[has_label])
