"""Distances and divergences between the soft labels and the predicted distributions."""

import numpy as np
from scipy.special import rel_entr

from dissensus.scoring.metrics.score import MetricInputs, Score, build_mean_score


def compute_jsd(targets: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Return the last axis's Jensen-Shannon divergence in bits: scipy's jensenshannon squared."""
    # The arguments are doubled because half their sum can underflow to 0 beside a positive entry.
    total = targets + probabilities
    nats = (rel_entr(2 * targets, total) + rel_entr(2 * probabilities, total)).sum(axis=-1) / 4
    return np.asarray(nats / np.log(2)).clip(0, 1)


def score_jsd(inputs: MetricInputs) -> Score:
    return build_mean_score(compute_jsd(*inputs.distributions).mean(axis=-1))


def score_jsd_softmax(inputs: MetricInputs) -> Score:
    targets = inputs.task.compute_soft_labels(inputs.counts, "softmax")
    views = map(inputs.task.view_probabilities, (targets, inputs.probabilities))
    return build_mean_score(compute_jsd(*views).mean(axis=-1))


def score_cross_entropy(inputs: MetricInputs) -> Score:
    losses = inputs.task.compute_cross_entropy(inputs.soft_labels, inputs.probabilities)
    return build_mean_score(losses)


def score_manhattan(inputs: MetricInputs) -> Score:
    targets, probabilities = inputs.distributions
    return build_mean_score(np.abs(targets - probabilities).sum(axis=-1).mean(axis=-1))


def score_wasserstein(inputs: MetricInputs) -> Score:
    cumulative_differences = (inputs.soft_labels - inputs.probabilities).cumsum(axis=1)
    return build_mean_score(np.abs(cumulative_differences).sum(axis=1))
