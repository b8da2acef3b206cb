"""The threshold of `--min-precision`, on simulated predictions whose true precision is known."""

import math

import numpy as np
import pytest
from scipy.stats import binomtest

from dissensus.scoring.acceptance import (
    compute_label_confidence,
    count_required_items,
    select_acceptance_threshold,
)
from dissensus.tasks import build_task

CONFIDENCES = np.linspace(0, 1, 2001)
# The probability that a prediction is correct, by its confidence.
ACCURACY_CURVES = {
    "just_below": np.full_like(CONFIDENCES, 0.899),
    "slowly_rising": 0.85 + 0.08 * CONFIDENCES,
    "rising": 1 - 0.5 * (1 - CONFIDENCES) ** 2,
    "overconfident": np.where(CONFIDENCES > 0.9, 0.8, 0.7 + 0.3 * CONFIDENCES),
}


def simulate_thresholds(accuracies, confidences=CONFIDENCES):
    """Return the true precision and coverage of the threshold of each of 1,000 dev sets."""
    generator = np.random.default_rng(0)
    results = []
    for _ in range(1000):
        indices = generator.integers(len(confidences), size=800)
        is_correct = generator.random(len(indices)) < accuracies[indices]
        threshold = select_acceptance_threshold(confidences[indices], is_correct, 0.9)
        accepted = accuracies[confidences >= threshold]
        results.append((accepted.mean() if len(accepted) else 1, len(accepted) / len(accuracies)))
    return np.transpose(results)


@pytest.mark.parametrize("decimal_count", [1, 4])
@pytest.mark.parametrize("curve", ACCURACY_CURVES)
def test_true_precision_is_too_low_for_at_most_5_percent_of_dev_sets(curve, decimal_count):
    precisions, _ = simulate_thresholds(ACCURACY_CURVES[curve], CONFIDENCES.round(decimal_count))
    assert (precisions < 0.9).mean() <= 0.05


def test_coverage_is_near_the_best_possible():
    _, coverages = simulate_thresholds(ACCURACY_CURVES["rising"])
    best_coverage = math.sqrt(0.6)  # the error rate at coverage c is c² / 6
    assert coverages.mean() > 0.8 * best_coverage


def test_too_few_items_establish_no_threshold():
    count = count_required_items(0.95)
    p_values = [binomtest(n, n, 0.95, "greater").pvalue for n in (count, count - 1)]
    assert p_values[0] <= 0.05 / 4 < p_values[1]
    confidences, is_correct = np.linspace(0.5, 1, count), np.ones(count, bool)
    assert select_acceptance_threshold(confidences, is_correct, 0.95) == 0.5
    assert select_acceptance_threshold(confidences[1:], is_correct[1:], 0.95) == math.inf


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("categorical", 0.45), ("ordinal", 0.2), ("multi_label", 0.55 * 0.8 * 0.65)],
)
def test_confidence_is_the_probability_of_the_predicted_label(kind, expected):
    task, probabilities = build_task("abc", kind), np.array([[0.45, 0.2, 0.35]])
    labels = task.decode_labels(probabilities)
    assert compute_label_confidence(task, probabilities, labels) == pytest.approx([expected])
