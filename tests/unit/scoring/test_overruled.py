"""The rows of overruled.csv, acceptance.csv, review.csv and reliability.csv."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve

from dissensus.io.paths import RunKey, RunPaths
from dissensus.io.storage import write_parquet
from dissensus.scoring.automation import build_acceptance_table, iter_replacement_rows
from dissensus.scoring.calibration import Calibration
from dissensus.scoring.intervals import compute_group_means
from dissensus.scoring.overruled import build_overruled_table
from dissensus.scoring.runs import RunPredictions, select_held_out_splits
from dissensus.scoring.uncertainty import iter_reliability_rows, iter_review_rows


def build_corpus_tables(vote_strings):
    """Return test items, votes and annotators. A string has a, b or - (no vote) per annotator."""
    votes = pd.DataFrame(
        [
            (str(item_index), f"w{annotator_index}", label)
            for item_index, labels in enumerate(vote_strings)
            for annotator_index, label in enumerate(labels)
            if label != "-"
        ],
        columns=["item_id", "annotator_id", "label"],
    )
    n_a, n_b = (np.array([labels.count(name) for labels in vote_strings]) for name in "ab")
    votes["annotator"] = votes["annotator_id"].str.replace("w", "annotator-")
    item_ids = list(map(str, range(len(vote_strings))))
    items = pd.DataFrame(
        {"item_id": item_ids, "n_a": n_a, "n_b": n_b, "split": "test", "group": ""}
    )
    items["majority"] = pd.Series(np.where(n_a > n_b, "a", "b")).where(n_a != n_b)
    annotators = pd.DataFrame(
        [(f"w{index}", f"annotator-{index}") for index in range(len(vote_strings[0]))],
        columns=["annotator_id", "pseudonym"],
    )
    return items, votes, annotators


def build_run(items, votes, p_b, mode="majority_vote", directory=Path()):
    raw = np.column_stack([1 - np.array(p_b), p_b])
    return RunPredictions(
        key=RunKey("d", "m", mode, 0),
        held_out=select_held_out_splits(items, votes=votes),
        raw={"dev": raw[:0], "test": raw},
        labels={"test": raw.argmax(axis=1)},
        calibration=Calibration(1),
        directory=directory,
        flags={"collapsed": False},
        train_item_count=None,
    )


def compute_coverage(intervals, true_value):
    return ((intervals["low"] < true_value) & (true_value < intervals["high"])).mean()


def test_overruled_table_matches_worked_example(tmp_path):
    items, votes, annotators = build_corpus_tables(["aab", "abb", "ab-", "--b", "bba"])
    p_b = np.array([0.9, 0.9, 0.9, 0.2])
    member_predictions = {
        "item_id": list("0134"),
        "member": "annotator-2",
        "p_a": 1 - p_b,
        "p_b": p_b,
    }
    write_parquet(RunPaths(tmp_path).member_predictions, pd.DataFrame(member_predictions))
    run = build_run(items, votes, [0.2, 0.8, 0.2, 0.2, 0.8], "ensemble", tmp_path)
    table = build_overruled_table(items, annotators, [run]).set_index("group")

    # By item, the wrong votes are 0 of 3, 1 of 3, 1 of 2, 0 of 1 and 0 of 3.
    expected_error_rate = (0 + 1 / 3 + 1 / 2 + 0 + 0) / 5
    error_rate = run.compute_scores("test", calibrated=True)["annotator_error_rate"]
    assert error_rate.compute_value() == pytest.approx(expected_error_rate)
    rates = table.query("metric == 'overruled'")  # without the tie and the single vote
    assert rates["value"].tolist() == pytest.approx([1 / 3, 0, 2 / 3])
    assert rates["votes"].tolist() == [3, 3, 3]
    accuracy = table.query("metric == 'accuracy'").pivot(columns="prediction", values="value")
    assert accuracy["pooled"].tolist() == [0.75, 0.75, 0.25]
    assert accuracy["own"].tolist() == [0.75, 0.75, 1]
    loss = table.query("metric == 'cross_entropy' and prediction == 'pooled'")["value"]
    assert loss["annotator-2"] == pytest.approx(-np.log([0.2, 0.8, 0.2, 0.2]).mean())
    expected = binomtest(0, 3).proportion_ci(method="wilson")
    assert rates.loc["annotator-1", ["low", "high"]].tolist() == pytest.approx(expected, abs=1e-9)


def test_trait_groups_are_suppressed_among_the_annotators_of_each_metric():
    items, votes, annotators = build_corpus_tables(["a" * 12 + "b" * 4, "a" * 12 + "-" * 4])
    items["split"] = ["train", "test"]
    annotators["trait_sex"] = list("x" * 10 + "y" * 6)  # only two of y have a test vote
    annotators["trait_region"] = list("nnsss" * 3 + "w")
    table = build_overruled_table(items, annotators, [build_run(items, votes, [0.1])])
    trait_rows = table.query("by != 'annotator'")
    groups = trait_rows.groupby("metric")["group"].agg("".join).to_dict()
    assert groups == {"overruled": "xys", "accuracy": "s", "cross_entropy": "s"}
    assert trait_rows.query("group == 'y'")["value"].item() == 0.5


@pytest.mark.parametrize(
    ("annotator_count", "annotator_std", "width_factor"), [(5, 0.7, 1.4), (5, 0, 1.4), (30, 0.7, 1)]
)
def test_proportion_interval_coverage(annotator_count, annotator_std, width_factor):
    rng, trial_count, item_count = np.random.default_rng(0), 1000, 60
    true_rate = expit(-1 + rng.normal(size=10**6) * np.hypot(annotator_std, 0.5)).mean()
    annotator_effects = rng.normal(-1, annotator_std, (trial_count, annotator_count, 1))
    logits = annotator_effects + rng.normal(0, 0.5, (trial_count, 1, item_count))
    votes = rng.random(logits.shape) < expit(logits)
    means = compute_group_means(
        votes.reshape(1, -1), *np.indices(votes.shape).reshape(3, -1), is_proportion=True
    )
    assert compute_coverage(means, true_rate) >= 0.93
    assert (means["high"] - means["low"]).mean() < 5.5 * means["value"].std() * width_factor


def test_loss_interval_covers_and_is_omitted_for_small_samples():
    rng = np.random.default_rng(0)

    def sample_losses(*shape):
        p = rng.beta(0.3, 1.2, shape).clip(1e-3, 1 - 1e-3)
        return -np.log(np.where(rng.random(shape) < p, p, 1 - p))

    def simulate_intervals(votes_per_annotator):
        annotators, items = np.indices((2000, votes_per_annotator)).reshape(2, -1)
        losses = sample_losses(1, len(items))
        return compute_group_means(losses, annotators, annotators, items, is_proportion=False)

    assert compute_coverage(simulate_intervals(100), sample_losses(10**6).mean()) >= 0.93
    assert simulate_intervals(30)["low"].isna().all()


def test_review_ranks_items_by_predicted_disagreement():
    items, votes, _ = build_corpus_tables(["aab", "bbb", "abb", *["aaa"] * 7])
    rows = pd.DataFrame(iter_review_rows(build_run(items, votes, [0.45, 0.3, 0.01, *[0.1] * 7])))
    recall = rows.set_index(["share", "of"])["caught"]
    assert recall[0.1].to_dict() == {"errors": 0, "splits": 0.5}
    assert recall[0.3].to_dict() == {"errors": 0.5, "splits": 0.5}
    assert rows["at_random"][::2].tolist() == [0.1, 0.1, 0.2, 0.3, 0.5]


def test_review_ranks_errors_by_confidence_in_the_predicted_label():
    items, votes, _ = build_corpus_tables(["aaa"] * 10)
    run = build_run(items, votes, [0.45, 0.1, *[0.2] * 8], "ensemble")
    run.labels["test"][1] = 1  # as an ensemble's vote can differ from its mean
    recall = pd.DataFrame(iter_review_rows(run)).set_index(["share", "of"])["caught"]
    assert recall[0.1, "errors"] == 1


def test_acceptance_table_matches_worked_example():
    dev_count = 200
    items, votes, _ = build_corpus_tables(["a"] * dev_count + ["a", "b", "a", "b", "b", "ab"])
    items.loc[: dev_count - 1, "split"] = "dev"
    run = build_run(items, votes, [0.05, 0.05, 0.3, 0.95, 0.6, 0.05])
    run.raw["dev"], run.labels["dev"] = (
        np.tile([0.9, 0.1], (dev_count, 1)),
        np.zeros(dev_count, int),
    )
    table = build_acceptance_table([run]).fillna({"class": "all"}).set_index("class")
    assert table["threshold"].tolist() == pytest.approx([0.9] * 3)
    expected = {"all": [5, 3, 3 / 5, 2 / 3], "a": [3, 2, 2 / 3, 1 / 2], "b": [2, 1, 1 / 2, 1]}
    assert table[["items", "accepted", "coverage", "precision"]].T.to_dict("list") == expected


@pytest.mark.parametrize(("p_b", "expected"), [([0.1, 0.9], 1), ([0.9, 0.1], 0)])
def test_run_replaces_annotators_only_if_it_matches_their_test_votes(p_b, expected):
    items, votes, _ = build_corpus_tables(["aaa", "bbb"] * 20)
    (row,) = iter_replacement_rows({"d": 0.1}, build_run(items, votes, p_b * 20))
    assert row["winning_rate"] == row["advantage_probability"] == row["passed"] == expected


def test_overruled_distance_respects_the_order_of_a_scale():
    votes = pd.DataFrame({"item_id": "0", "annotator": list("xyz"), "label": list("abd")})
    counts = {"n_a": 1, "n_b": 1, "n_c": 0, "n_d": 1}
    items = pd.DataFrame([{"item_id": "0", "split": "test", "group": ""} | counts])
    run = replace(
        build_run(items, votes, [0]),
        held_out=select_held_out_splits(items, "ordinal", votes=votes),
        raw={"test": np.eye(4)[[2]]},
        labels={"test": np.array([2])},
    )
    table = build_overruled_table(items, pd.DataFrame({"pseudonym": list("xyz")}), [run])
    steps = (table["value"] * 4).groupby(table["metric"]).agg(list)
    assert (steps["overruled_distance"], steps["distance"]) == ([1, 0, 2], [2, 1, 1])


def test_reliability_bins_match_scikit_learn_on_single_votes():
    rng = np.random.default_rng(0)
    p_b, is_b = rng.random(300), rng.random(300) < 0.4
    items, votes, _ = build_corpus_tables(np.where(is_b, "b", "a").tolist())
    rows = pd.DataFrame(iter_reliability_rows(build_run(items, votes, p_b)))
    expected = calibration_curve(
        np.r_[is_b, ~is_b], np.r_[p_b, 1 - p_b], n_bins=10, strategy="uniform"
    )
    np.testing.assert_allclose(rows.query("of == 'raw'")[["observed", "expected"]].T, expected)
    assert "split" not in set(rows["of"])
