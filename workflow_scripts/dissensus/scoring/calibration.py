"""Calibration on the dev votes: a temperature, and a scale for the predicted disagreement."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from dissensus.registries.modes import MODES
from dissensus.tasks import TaskSpec

MAX_TEMPERATURE = 20  # the minimum is its reciprocal


@dataclass(frozen=True)
class Calibration:
    temperature: float
    # Observed over predicted disagreement. Two draws from a prediction differ more often than two
    # annotators do, because the prediction also holds the model's uncertainty.
    split_scale: float = 1.0

    def calibrate_probabilities(self, task: TaskSpec, raw: np.ndarray) -> np.ndarray:
        return task.apply_temperature(raw, self.temperature)

    def predict_disagreement(self, task: TaskSpec, raw: np.ndarray) -> np.ndarray:
        """Return for each item the probability that two annotators give it different labels."""
        calibrated = self.calibrate_probabilities(task, raw)
        return (self.split_scale * task.compute_disagreement_probability(calibrated)).clip(0, 1)


def combine_seeds(
    task: TaskSpec, mode: str, probabilities: Sequence[np.ndarray], labels: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of the seeds' calibrated `probabilities`, and its labels.

    A single ensemble keeps its `labels`, which are its members' vote.
    """
    mean = np.mean(probabilities, axis=0)
    is_single_ensemble = len(labels) == 1 and MODES[mode].has_members
    return mean, labels[0] if is_single_ensemble else task.decode_labels(mean)


def fit_calibration(task: TaskSpec, counts: np.ndarray, raw: np.ndarray) -> Calibration:
    """Fit both parameters to vote `counts` and uncalibrated probabilities."""
    unscaled = Calibration(fit_temperature(task, task.compute_soft_labels(counts), raw))
    has_multiple_votes = task.count_votes(counts) > 1
    observed = task.compute_observed_disagreement(counts)[has_multiple_votes].sum()
    predicted = unscaled.predict_disagreement(task, raw)[has_multiple_votes].sum()
    if observed == 0 or predicted == 0:
        return unscaled
    return Calibration(unscaled.temperature, float(observed / predicted))


def fit_temperature(task: TaskSpec, targets: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the temperature that minimizes the cross-entropy against `targets`.

    On a few dev items that are all predicted correctly the optimum is 0, and the loss of one wrong
    test item is then unbounded. A temperature below 1 is therefore refitted on smoothed targets, as
    in Platt scaling: two items' worth of votes are spread evenly over all items and options.
    """
    temperature = _minimize_cross_entropy(task, targets, probabilities)
    if temperature >= 1:
        return temperature
    item_count, option_count = len(targets), len(task.question_task.class_names)
    smoothed_targets = (item_count * targets + 2 / option_count) / (item_count + 2)
    return min(1.0, _minimize_cross_entropy(task, smoothed_targets, probabilities))


def _minimize_cross_entropy(
    task: TaskSpec, targets: np.ndarray, probabilities: np.ndarray
) -> float:
    def compute_loss(exponent: float) -> float:
        calibrated = task.apply_temperature(probabilities, MAX_TEMPERATURE**exponent)
        return float(task.compute_cross_entropy(targets, calibrated).mean())

    return float(MAX_TEMPERATURE ** minimize_scalar(compute_loss, bounds=(-1, 1)).x)
