"""The metrics and the temperature, against worked examples, scipy and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy, pearsonr, wasserstein_distance
from sklearn.metrics import f1_score, hamming_loss, log_loss, mean_absolute_error

from dissensus.scoring.calibration import fit_temperature
from dissensus.scoring.metrics import METRICS, VotePredictions, compute_jsd, compute_scores
from dissensus.tasks import build_task
from helpers.vote_processes import sample_counts

BINARY_TASK, TERNARY_TASK = build_task("ab"), build_task("abc")
ORDINAL_TASK = build_task("abcd", "ordinal")
DISTRIBUTIONS = (
    arrays(np.float64, (1, 3), elements=st.floats(0, 1))
    .filter(lambda row: row.sum() > 1e-6)
    .map(lambda row: row / row.sum())
)


def compute_values(*args, **kwargs):
    return {name: score.compute_value() for name, score in compute_scores(*args, **kwargs).items()}


def test_metrics_match_worked_example():
    counts = np.array([[3.0, 0], [1, 1], [1, 3]])
    probabilities = np.array([[0.5, 0.5], [0.5, 0.5], [0.75, 0.25]])
    expected = {
        "accuracy": 1 / 2,  # the tied item is skipped
        "macro_f1": (2 / 3 + 0) / 2,
        "confidence": (0.5 + 0.5 + 0.75) / 3,
        "jsd": (0.311278 + 0 + 0.188722) / 3,
        "cross_entropy": (0.693147 + 0.693147 + 1.111641) / 3,
        "manhattan": (1 + 0 + 1) / 3,
        "soft_macro_f1": (2 * 1.25 / 3.5 + 2 * 0.75 / 2.5) / 2,
        "entropy_correlation": pearsonr([0, 0.693147, 0.562335], [1, 1, 0]).statistic,
        "annotator_error_rate": (0 + 1 / 2 + 3 / 4) / 3,
    }
    values = compute_values(counts, probabilities, np.array([0, 0, 0]))
    assert values == pytest.approx(expected, abs=1e-6)
    assert list(values) == list(expected)


@pytest.mark.parametrize("seed", range(5))
def test_metrics_match_scikit_learn_and_scipy_with_an_absent_class(seed):
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(rng.integers(1, 5, 60), [0.5, 0.3, 0.2, 0])
    probabilities, labels = rng.dirichlet([1] * 4, 60), rng.integers(0, 3, 60)
    values = compute_values(counts, probabilities, labels)

    has_majority = np.diff(np.sort(counts))[:, -1] > 0
    true_labels = counts.argmax(axis=1)[has_majority]
    expected_f1 = f1_score(true_labels, labels[has_majority], average="macro")
    assert values["macro_f1"] == pytest.approx(expected_f1)
    has_multiple_votes = counts.sum(axis=1) > 1
    entropies = (entropy(rows[has_multiple_votes], axis=1) for rows in (counts, probabilities))
    assert values["entropy_correlation"] == pytest.approx(pearsonr(*entropies).statistic)


@pytest.mark.parametrize("seed", range(3))
def test_ordinal_metrics_match_scikit_learn_and_scipy(seed):
    rng = np.random.default_rng(seed)
    votes, probabilities = rng.integers(0, 4, (60, 5)), rng.dirichlet([1] * 4, 60)
    counts, labels = np.eye(4)[votes].sum(axis=1), rng.integers(0, 4, 60)
    values = compute_values(counts, probabilities, labels, ORDINAL_TASK)

    medians = np.median(votes, axis=1)
    assert values["mean_absolute_error"] == pytest.approx(mean_absolute_error(medians, labels))
    assert values["macro_f1"] == pytest.approx(f1_score(medians, labels, average="macro"))
    pairs = list(zip(votes, probabilities, strict=True))
    distances = [wasserstein_distance(row, range(4), v_weights=p) for row, p in pairs]
    assert values["wasserstein"] == pytest.approx(np.mean(distances))
    errors = [
        row - np.quantile(range(4), 0.5, weights=p, method="inverted_cdf") for row, p in pairs
    ]
    assert values["annotator_distance"] == pytest.approx(np.abs(errors).mean() / 4)
    modes = probabilities.argmax(axis=1, keepdims=True)
    assert values["annotator_error_rate"] == pytest.approx(np.mean(votes != modes))


def test_annotator_metrics_average_over_annotators_and_then_items():
    vote_probabilities = np.array([[0.4, 0.0, 0.3, 0.3], *np.eye(4)[[1, 3, 0]]])
    votes = VotePredictions(np.array([0, 0, 0, 1]), np.eye(4)[[0, 1, 1, 3]], vote_probabilities)
    counts, probabilities = np.array([[1.0, 2, 0, 0], [0, 0, 0, 1]]), np.full((2, 4), 0.25)
    values = compute_values(counts, probabilities, np.array([1, 1]), ORDINAL_TASK, votes=votes)
    # The first vote's mode is 0, which is right, and its median is 2.
    assert values["annotator_error_rate"] == pytest.approx((1 / 3 + 1) / 2)
    assert values["annotator_distance"] == pytest.approx(((2 + 0 + 2) / 3 + 3) / 2 / 4)


@pytest.mark.parametrize("seed", range(3))
def test_multi_label_metrics_match_scikit_learn_and_scipy(seed):
    rng, task = np.random.default_rng(seed), build_task("abcd", "multi_label")
    votes = rng.random((60, 4, 4)) < [0.6, 0.4, 0.2, 0]  # items, annotators, classes
    shares, probabilities = votes.mean(axis=1), rng.random((60, 4)) * [1, 1, 1, 0.4]
    counts, labels = np.stack([1 - shares, shares], axis=-1) * 4, (probabilities > 0.5) * 1
    values = compute_values(counts, probabilities, labels, task)

    true_binary, predicted_binary = (np.stack([1 - p, p]) for p in (shares, probabilities))
    entropies = (entropy(binary[..., :3]) for binary in (true_binary, predicted_binary))
    overlaps, totals = np.minimum(shares, probabilities).sum(0), (shares + probabilities).sum(0)
    expected = {
        "macro_f1": f1_score(shares > 0.5, labels, labels=range(3), average="macro"),
        "micro_f1": f1_score(shares > 0.5, labels, average="micro"),
        "confidence": predicted_binary.max(axis=0).mean(),
        "jsd": (jensenshannon(true_binary, predicted_binary, 2) ** 2).mean(),
        "cross_entropy": log_loss(votes.ravel(), probabilities.repeat(4, axis=0).ravel()),
        "manhattan": 2 * mean_absolute_error(shares, probabilities),
        "soft_macro_f1": (2 * overlaps / totals)[:3].mean(),
        "soft_micro_f1": 2 * overlaps.sum() / totals.sum(),
        "entropy_correlation": pearsonr(*entropies).statistic.mean(),
        "annotator_error_rate": hamming_loss(votes.reshape(-1, 4), labels.repeat(4, axis=0)),
    }
    assert values == pytest.approx(expected)


@pytest.mark.parametrize(("last_label", "class_count"), [(1, 2), (2, 3)])
def test_class_without_items_counts_in_macro_f1_only_if_predicted(last_label, class_count):
    counts = np.array([[2.0, 0, 0], [0, 2, 0], [0, 2, 0]])
    probabilities = np.array([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.2, 0.4, 0.4]])
    labels = np.array([0, 1, last_label])
    values = compute_values(counts, probabilities, labels)
    assert values["macro_f1"] == pytest.approx(f1_score([0, 1, 1], labels, average="macro"))
    assert values["soft_macro_f1"] == pytest.approx((1.6 / 2.1 + 2.4 / 3.3) / class_count)


def test_undefined_metrics_are_nan():
    values = compute_values(np.ones((3, 2)), np.full((3, 2), 0.5), np.zeros(3, int))
    undefined = {name for name, value in values.items() if np.isnan(value)}
    assert undefined == {"accuracy", "macro_f1", "entropy_correlation"}


def test_jsd_softmax_uses_softmax_of_counts():
    counts, probabilities = np.array([[1.0, 0]]), np.array([[0.731059, 0.268941]])
    values = compute_values(counts, probabilities, np.array([0]), BINARY_TASK, ["jsd_softmax"])
    assert values["jsd_softmax"] == pytest.approx(0, abs=1e-9)
    assert values["jsd"] > 0.1


@pytest.mark.parametrize("name", METRICS)
def test_depends_on_calibration_matches_effect_of_temperature(name):
    rng = np.random.default_rng(0)
    task, raw = build_task("abcd", METRICS[name].task_kinds[0]), rng.dirichlet([1] * 4, 30)
    counts = sample_counts(rng, task, raw, 5)
    raw_value, calibrated_value = (
        compute_values(counts, probabilities, task.decode_labels(probabilities), task, [name])[name]
        for probabilities in (raw, task.apply_temperature(raw, 2))
    )
    assert (raw_value != calibrated_value) == METRICS[name].depends_on_calibration


@given(DISTRIBUTIONS, DISTRIBUTIONS)
def test_jsd_is_squared_scipy_distance_and_losses_are_finite(targets, probabilities):
    assert 0 <= compute_jsd(targets, probabilities)[0] <= 1
    assert 0 <= compute_jsd(targets, np.nextafter(targets, 1))[0] < 1e-12
    assert np.isfinite(TERNARY_TASK.compute_cross_entropy(targets, probabilities)).all()
    with np.errstate(invalid="ignore"):
        distance = jensenshannon(targets[0], probabilities[0], 2)
    if np.isfinite(distance):
        assert compute_jsd(targets, probabilities)[0] == pytest.approx(distance**2, abs=1e-9)


@pytest.mark.parametrize("exponent", [0.4, 1, 3])
def test_temperature_inverts_known_sharpening(exponent):
    targets = np.random.default_rng(0).dirichlet([1, 1, 1], 10_000)
    sharpened = targets**exponent / (targets**exponent).sum(axis=1, keepdims=True)
    assert fit_temperature(TERNARY_TASK, targets, sharpened) == pytest.approx(exponent, rel=1e-3)
    np.testing.assert_allclose(TERNARY_TASK.apply_temperature(sharpened, exponent), targets)


def test_target_smoothing_bounds_confidence_on_small_correct_dev_split():
    targets = np.eye(2)[[0, 1] * 9]
    probabilities = 0.8 * targets + 0.1
    temperature = fit_temperature(BINARY_TASK, targets, probabilities)
    calibrated = BINARY_TASK.apply_temperature(probabilities, temperature)
    assert calibrated.max() == pytest.approx(19 / 20, abs=1e-3)
