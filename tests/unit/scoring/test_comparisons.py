"""The coverage of the intervals by simulation."""

import numpy as np
import pytest
from scipy.stats import ttest_rel

from dissensus.report.verdict import describe_interval
from dissensus.scoring.intervals import compute_difference_interval
from dissensus.scoring.metrics import build_mean_score, compute_scores

ITEM_COUNT, TRIAL_COUNT = 120, 1500


def simulate_intervals(difference, seed_std, group_size=1, seed_count=3, baseline_seed_std=None):
    """Return intervals for two approaches whose skewed losses vary by group, seed and both."""
    rng, cluster_indices = np.random.default_rng(0), np.arange(ITEM_COUNT) // group_size
    if baseline_seed_std is None:
        baseline_seed_std = seed_std

    def sample_scores(item_losses, offset, std):
        group_effects = rng.normal(0, 0.1, cluster_indices.max() + 1)[cluster_indices]
        noise = rng.normal(0, 0.05, (seed_count, ITEM_COUNT)) + rng.normal(0, std, (seed_count, 1))
        return [build_mean_score(row) for row in item_losses + group_effects + noise + offset]

    intervals = []
    for _ in range(TRIAL_COUNT):
        item_losses = rng.exponential(0.3, ITEM_COUNT)
        baseline = sample_scores(item_losses, 0, baseline_seed_std)
        candidate = sample_scores(item_losses, difference, seed_std)
        intervals.append(compute_difference_interval(candidate, baseline, cluster_indices))
    return intervals


def compute_coverage(intervals, true_value):
    return np.mean([interval.low < true_value < interval.high for interval in intervals])


def describe_intervals(intervals):
    return np.array([describe_interval(interval.low, interval.high) for interval in intervals])


@pytest.mark.parametrize(
    ("seed_std", "group_size"),
    [(0, 1), (0.016, 1), (0.05, 1), (0.3, 1), (0.01, 10)],
    ids=["items", "both", "mostly-seeds", "seeds", "groups"],
)
def test_false_positive_rate_is_near_five_percent(seed_std, group_size):
    verdicts = describe_intervals(simulate_intervals(0, seed_std, group_size))
    assert 0.015 < np.mean(verdicts != "not distinguishable from") <= 0.07


@pytest.mark.parametrize("seed_count", [2, 3])
@pytest.mark.parametrize("seed_std", [0.05, 0.1])
def test_coverage_when_only_the_candidate_has_seed_variance(seed_count, seed_std):
    intervals = simulate_intervals(0, seed_std, seed_count=seed_count, baseline_seed_std=0)
    assert 0.93 <= compute_coverage(intervals, 0) < 0.99


def test_large_difference_is_detected_and_covered():
    intervals = simulate_intervals(-0.1, 0.01)
    assert np.mean(describe_intervals(intervals) == "better than") > 0.99
    assert compute_coverage(intervals, -0.1) >= 0.93


def test_single_seed_interval_equals_paired_t_interval():
    candidate, baseline = np.random.default_rng(0).random((2, 40))
    interval = compute_difference_interval(
        [build_mean_score(candidate)], [build_mean_score(baseline)], np.arange(40)
    )
    expected = ttest_rel(candidate, baseline).confidence_interval()
    assert (interval.low, interval.high) == pytest.approx(expected)


def test_macro_f1_interval_coverage():
    rng = np.random.default_rng(0)

    def sample_score_pair(item_count):
        true_labels = rng.choice(3, item_count, p=[0.6, 0.3, 0.1])
        pair = []
        for copy_probability in (0.8, 0.6):
            is_copied = rng.random(item_count) < copy_probability
            labels = np.where(is_copied, true_labels, rng.integers(0, 3, item_count))
            pair.append(
                [compute_scores(np.eye(3)[true_labels], np.eye(3)[labels], labels)["macro_f1"]]
            )
        return pair

    (candidate,), (baseline,) = sample_score_pair(300_000)
    true_difference = candidate.compute_value() - baseline.compute_value()
    intervals = [
        compute_difference_interval(*sample_score_pair(300), np.arange(300)) for _ in range(600)
    ]
    assert 0.93 <= compute_coverage(intervals, true_difference) < 0.98


@pytest.mark.filterwarnings("ignore:invalid value")
def test_single_cluster_has_no_interval():
    candidate, baseline = map(build_mean_score, np.random.default_rng(0).random((2, 9)))
    interval = compute_difference_interval([candidate], [baseline], np.zeros(9, int))
    assert np.isnan([interval.low, interval.high]).all()


def test_identical_scores_are_not_distinguishable():
    score = build_mean_score(np.random.default_rng(0).random(9))
    interval = compute_difference_interval([score], [score], np.arange(9))
    assert describe_interval(interval.low, interval.high) == "not distinguishable from"
