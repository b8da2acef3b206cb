"""The reference scores, on simulated votes and on the example corpus."""

import numpy as np
import pandas as pd
import pytest

from dissensus.scoring import noise
from dissensus.scoring.metrics import compute_scores
from dissensus.scoring.references import compute_reference_scores
from dissensus.scoring.runs import select_held_out_splits
from dissensus.tasks import build_task
from dissensus.tasks.votes import get_vote_counts
from helpers import EXAMPLE
from helpers.corpora import read_example
from helpers.vote_processes import PROCESSES, sample_counts


def test_mixture_fit_recovers_parameters():
    rng = np.random.default_rng(0)
    alpha = np.array([[0.5, 1, 6], [8, 3, 1]])
    probabilities = np.vstack([rng.dirichlet(alpha[0], 14_000), rng.dirichlet(alpha[1], 6000)])
    counts = rng.multinomial(rng.integers(5, 30, 20_000), probabilities)
    mixture = noise.fit_dirichlet_mixture(counts, 2, initial_concentration=5)
    order = np.argsort(-mixture.log_weights)
    assert np.exp(mixture.log_weights[order]) == pytest.approx([0.7, 0.3], abs=0.01)
    assert mixture.alpha[order] == pytest.approx(alpha, rel=0.12)


@pytest.mark.parametrize("vote_count", [3, 5])
@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in PROCESSES for name in PROCESSES[kind]]
)
def test_noise_scores_are_within_15_percent_or_omitted(kind, name, vote_count, monkeypatch):
    monkeypatch.setattr(noise, "SAMPLE_COUNT", 6000)
    rng = np.random.default_rng(0)
    probabilities = PROCESSES[kind][name](rng, 12_000)
    task = build_task("abcdef"[: probabilities.shape[1]], kind)
    counts = sample_counts(rng, task, probabilities, vote_count)
    expected = compute_scores(counts, probabilities, task.decode_labels(probabilities), task)
    estimates = noise.estimate_noise_scores(task, counts[:3000], counts[:3000])
    expected_values = {metric: expected[metric].compute_value() for metric in estimates}
    assert estimates == pytest.approx(expected_values, rel=0.15)
    if vote_count == 5:
        assert {"cross_entropy", "wasserstein"} & set(expected) <= set(estimates)


def test_noise_is_omitted_for_single_votes():
    counts = np.eye(2)[[0, 1] * 500]
    assert noise.estimate_noise_scores(build_task("ab"), counts, counts) == {}


def compute_reference_values(kind, class_names, rows):
    """`rows` has a split, an annotator and a label for each item, which has that one vote."""
    task, votes = (
        build_task(class_names, kind),
        pd.DataFrame(rows, columns=["split", "annotator", "label"]),
    )
    votes["item_id"] = votes.index.astype(str)
    counts = task.tally_votes(votes["label"], votes.index.to_numpy(), len(votes))
    items = votes[["item_id", "split"]].assign(
        prefix="", text="word", context="", **task.build_count_columns(counts)
    )
    held_out = select_held_out_splits(items, kind, votes=votes.drop(columns="split"))
    return compute_reference_scores(items, held_out).set_index(["reference", "metric"])["value"]


def test_annotator_prior_is_the_training_median_or_mode():
    rows = [("train", "x", label) for label in "11345" * 8] + [("train", "y", "5")] * 16
    rows += [("dev", "x", "3"), ("test", "x", "2"), ("test", "y", "5"), ("test", "unseen", "5")]
    values = compute_reference_values("ordinal", "12345", rows)
    # x has median 3 and mode 1. The population has median 4 and mode 5.
    expected = {"annotator_error_rate": 1 / 3, "annotator_distance": (1 + 0 + 1) / 3 / 5}
    assert values["annotator_prior"].to_dict() == pytest.approx(expected)
    assert values["prior", "annotator_distance"] == pytest.approx((2 + 1 + 1) / 3 / 5)
    expected_loss = -np.log(np.array([0.5, 24, 24]) / 56.5).mean()  # nobody chose 2 in training
    assert values[:, "cross_entropy"].tolist() == pytest.approx([expected_loss] * 2, abs=1e-3)


def test_references_accept_a_multi_label_class_without_training_votes():
    rows = [("train", "x", "a"), ("train", "y", ""), ("dev", "x", "a"), ("test", "x", "a|b")]
    values = compute_reference_values("multi_label", "ab", rows)
    assert values["annotator_prior", "annotator_error_rate"] == 0.5
    assert values["tfidf", "cross_entropy"] == pytest.approx(-np.log([0.5, 0.2]).mean())


@pytest.fixture(scope="module")
def example_items():
    return read_example().items


@pytest.fixture(scope="module")
def reference_scores(example_items):
    scores = compute_reference_scores(example_items, select_held_out_splits(example_items))
    return scores.set_index(["reference", "metric"])["value"]


@pytest.mark.parametrize("metric", ["jsd", "cross_entropy", "manhattan"])
def test_noise_reference_is_within_15_percent_of_true_noise(
    example_items, reference_scores, metric
):
    test_items = example_items[example_items["split"] == "test"]
    ground_truth = pd.read_csv(EXAMPLE / "synthetic_truth.csv", index_col="id")
    p_rude = ground_truth["p_rude"][test_items["item_id"]]
    probabilities = np.tile(np.column_stack([1 - p_rude, p_rude]), (500, 1))
    vote_counts = np.tile(get_vote_counts(test_items).sum(axis=1).astype(int), 500)
    counts = np.random.default_rng(0).multinomial(vote_counts, probabilities)
    expected = compute_scores(counts, probabilities, probabilities.argmax(axis=1))[metric]
    assert reference_scores["noise", metric] == pytest.approx(expected.compute_value(), rel=0.15)


def test_tfidf_baseline_outperforms_class_prior(reference_scores):
    assert reference_scores["prior", "cross_entropy"] == pytest.approx(np.log(2), abs=0.02)
    assert reference_scores["tfidf", "cross_entropy"] < 0.4
