"""The kinds of task, against worked examples, numpy, scipy, scikit-learn and torch."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, logit
from scipy.stats import bernoulli
from sklearn.metrics import log_loss

from dissensus.tasks import build_task
from dissensus.tasks.votes import has_votes

ORDINAL_TASK = build_task("123456", "ordinal")
MULTI_LABEL_TASK = build_task("abc", "multi_label")


def tally_items(task, *votes_by_item):
    item_indices = np.repeat(np.arange(len(votes_by_item)), list(map(len, votes_by_item)))
    label_names = [name for votes in votes_by_item for name in votes]
    return task.tally_votes(label_names, item_indices, len(votes_by_item))


@pytest.mark.parametrize(
    ("votes", "expected"),
    [("116", "1"), ("13", "2"), ("1136", "2"), ("1126", "2"), ("1566", "5"), ("12", None)],
)
def test_ordinal_hard_label_is_the_median_rounded_towards_the_mean(votes, expected):
    labels, has_label = ORDINAL_TASK.compute_hard_labels(tally_items(ORDINAL_TASK, votes))
    assert (ORDINAL_TASK.format_labels(labels)[0] if has_label[0] else None) == expected


def test_ordinal_hard_labels_match_numpy_and_do_not_depend_on_the_scale_direction():
    rng = np.random.default_rng(0)
    votes = [rng.integers(6, size=rng.integers(1, 9)) for _ in range(500)]
    counts = np.array([np.bincount(item_votes, minlength=6) for item_votes in votes])
    labels, has_label = ORDINAL_TASK.compute_hard_labels(counts)
    assert abs(labels - list(map(np.median, votes))).max() == 0.5
    reversed_labels, reversed_mask = ORDINAL_TASK.compute_hard_labels(counts[:, ::-1])
    assert (reversed_mask == has_label).all()
    assert (5 - reversed_labels == labels)[has_label].all()


def test_ordinal_prediction_minimizes_the_expected_absolute_error():
    probabilities = np.random.default_rng(0).dirichlet(np.ones(6), size=(4, 50))
    errors = probabilities @ abs(np.subtract.outer(np.arange(6), np.arange(6)))
    assert (ORDINAL_TASK.decode_labels(probabilities) == errors.argmin(axis=-1)).all()


@pytest.mark.parametrize(
    ("class_names", "expected"),
    [(["1", "0", "-3"], -1.25), (["low", "mid", "high"], 2.25), (["2", "9", "4"], 2.25)],
)
def test_expected_rating_uses_monotonic_numbers_or_else_positions(class_names, expected):
    task, probabilities = build_task(class_names, "ordinal"), np.array([[0.25, 0.25, 0.5]])
    assert task.compute_summary_columns(probabilities)["expected_rating"] == [expected]
    assert probabilities @ task.get_explained_target(0)[1] == [expected]


def test_multi_label_counts_round_trip_through_an_items_table():
    task = MULTI_LABEL_TASK
    counts = tally_items(task, ["a|c", "a", "", "a|c"], [""], [])
    items = pd.DataFrame(task.build_count_columns(counts))
    assert list(items) == ["vote_count", "n_a", "n_b", "n_c"]
    assert items.to_numpy().tolist() == [[4, 3, 0, 2], [1, 0, 0, 0], [0, 0, 0, 0]]
    assert (task.get_counts(items) == counts).all()
    assert task.compute_soft_labels(counts[:2]).tolist() == [[0.75, 0, 0.5], [0, 0, 0]]
    labels, has_label = task.compute_hard_labels(counts)
    assert task.format_labels(labels[has_label]).tolist() == ["a", ""]
    assert has_votes(items).tolist() == has_label.tolist() == [True, True, False]
    assert task.compute_observed_disagreement(counts)[0] == pytest.approx((3 / 6 + 0 + 4 / 6) / 3)


@pytest.mark.parametrize("kind", ["categorical", "ordinal", "multi_label"])
def test_item_without_votes_has_no_hard_label(kind):
    task = build_task("abc", kind)
    assert task.compute_hard_labels(tally_items(task, "b", ""))[1].tolist() == [True, False]


def test_multi_label_functions_are_means_of_the_binary_ones():
    task, rng = MULTI_LABEL_TASK, np.random.default_rng(0)
    probabilities, labels = rng.random((40, 3)), rng.integers(2, size=(40, 3))
    targets = task.encode_votes(task.format_labels(labels))
    expected_loss = log_loss(labels.ravel(), probabilities.ravel())
    assert task.compute_cross_entropy(targets, probabilities).mean() == pytest.approx(expected_loss)
    loss = task.compute_loss(
        torch.tensor(logit(probabilities)), torch.tensor(task.view_probabilities(targets))
    )
    assert loss.item() == pytest.approx(40 * expected_loss)
    entropy = bernoulli(probabilities).entropy().mean(axis=1)
    assert task.compute_entropy(probabilities) == pytest.approx(entropy)
    normalized_entropy = task.compute_normalized_entropy(torch.tensor(probabilities))
    assert normalized_entropy.numpy() == pytest.approx(entropy / np.log(2))
    expected = expit(logit(probabilities) / 2)
    assert task.apply_temperature(probabilities, 2) == pytest.approx(expected)
