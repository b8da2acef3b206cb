"""Accuracy, absolute error, confidence and the F1 scores."""

import numpy as np

from dissensus.scoring.metrics.score import (
    MetricInputs,
    Score,
    build_mean_score,
    build_ratio_score,
    divide_or_nan,
)


def score_accuracy(inputs: MetricInputs) -> Score:
    targets, predictions = inputs.one_hot_labels
    return build_mean_score((targets * predictions).sum(axis=1), targets.any(axis=1))


def score_confidence(inputs: MetricInputs) -> Score:
    _, probabilities = inputs.distributions
    return build_mean_score(probabilities.max(axis=-1).mean(axis=-1))


def score_mean_absolute_error(inputs: MetricInputs) -> Score:
    medians, has_label = inputs.task.compute_hard_labels(inputs.counts)
    return build_mean_score(np.abs(inputs.labels - medians), has_label)


def score_micro_f1(inputs: MetricInputs) -> Score:
    return _build_micro_f1_score(*inputs.one_hot_labels)


def score_soft_micro_f1(inputs: MetricInputs) -> Score:
    return _build_micro_f1_score(inputs.soft_labels, inputs.probabilities)


def _build_micro_f1_score(targets: np.ndarray, predictions: np.ndarray) -> Score:
    overlaps = np.minimum(targets, predictions).sum(axis=1)
    return build_ratio_score(2 * overlaps, (targets + predictions).sum(axis=1))


def score_macro_f1(inputs: MetricInputs) -> Score:
    targets, predictions = inputs.one_hot_labels
    return _build_macro_f1_score(targets, predictions, targets + predictions > 0)


def score_soft_macro_f1(inputs: MetricInputs) -> Score:
    # A probability is never exactly 0, so the predicted label decides whether a class is predicted.
    has_class = inputs.soft_labels + inputs.task.encode_labels(inputs.labels) > 0
    return _build_macro_f1_score(inputs.soft_labels, inputs.probabilities, has_class)


def _build_macro_f1_score(
    targets: np.ndarray, predictions: np.ndarray, has_class: np.ndarray
) -> Score:
    """Return the mean F1 of the classes for which the (items, classes) `has_class` is ever true."""

    def reduce_sums(sums: np.ndarray) -> np.ndarray:
        overlaps, totals, item_counts = np.split(sums, 3, axis=-1)
        class_f1 = np.nan_to_num(divide_or_nan(2 * overlaps, totals))
        is_included = item_counts > 0
        return divide_or_nan((class_f1 * is_included).sum(axis=-1), is_included.sum(axis=-1))

    terms = np.hstack([np.minimum(targets, predictions), targets + predictions, has_class])
    return Score(terms, reduce_sums, has_class)
