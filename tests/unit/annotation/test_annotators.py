import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest, ttest_1samp

from helpers.simulated_votes import (
    FAULTY_KINDS,
    HONEST_KINDS,
    TASKS,
    describe_annotators,
    measure_flags,
    plant_annotators,
    simulate_votes,
)

BINARY = TASKS["binary"]


@pytest.mark.parametrize("name", TASKS)
def test_only_faulty_planted_annotators_are_flagged(name):
    votes = simulate_votes(TASKS[name], 0, item_count=800, annotator_count=20)
    outcomes = measure_flags(TASKS[name], votes, 200, range(10))
    faulty = outcomes[outcomes["kind"].isin(FAULTY_KINDS)]
    assert (faulty["flag"] != "").groupby(faulty["kind"]).mean().min() >= 0.9
    assert (faulty["flag"] == faulty["kind"]).mean() >= 0.8
    assert set(outcomes.loc[outcomes["kind"].isin(HONEST_KINDS), "flag"]) == {""}


def test_few_honest_panels_have_a_flag():
    has_flag = [
        describe_annotators(task, simulate_votes(task, seed, 400, 20))["flag"].ne("").any()
        for task in TASKS.values()
        for seed in range(15)
    ]
    assert np.mean(has_flag) <= 0.05


def test_minority_with_an_unrelated_view_is_not_flagged():
    """Three annotators judge another property of the items. Alone, one is like a random one."""
    majority = simulate_votes(BINARY, 0, 400, annotator_count=12, votes_per_item=12)
    minority = simulate_votes(BINARY, 1, 400, annotator_count=3, votes_per_item=3)
    minority["annotator_id"] = "minority " + minority["annotator_id"]
    assert set(describe_annotators(BINARY, pd.concat([majority, minority]))["flag"]) == {""}

    single = minority[minority["annotator_id"] == "minority 0"]
    votes = pd.concat([majority, single])
    assert describe_annotators(BINARY, votes).at["minority 0", "flag"] == "random"
    table = describe_annotators(BINARY, votes, repeated_votes=pd.concat([single[:30]] * 2))
    assert table.loc["minority 0", ["flag", "self_consistency"]].tolist() == ["", 1]


def test_annotator_who_only_breaks_ties_is_not_flagged():
    votes = simulate_votes(BINARY, 0, 2000, annotator_count=6, votes_per_item=3)
    is_third = votes.groupby("item_id").cumcount() == 2
    is_tied = votes["item_id"].map(votes[~is_third].groupby("item_id")["label"].nunique() == 2)
    votes.loc[is_third, "annotator_id"] = "adjudicator"
    assert set(describe_annotators(BINARY, votes[~is_third | is_tied])["flag"]) == {""}


def test_only_partner_of_a_random_annotator_is_not_flagged():
    pair = simulate_votes(BINARY, 1, 400, annotator_count=2, votes_per_item=2)
    pair[["item_id", "annotator_id"]] = "pair " + pair[["item_id", "annotator_id"]]
    pair.loc[pair["annotator_id"] == "pair 1", "label"] = ["no", "yes"] * 200
    table = describe_annotators(BINARY, pd.concat([simulate_votes(BINARY, 0), pair]))
    assert table.at["pair 0", "flag"] == ""


def test_strict_annotator_has_a_bias_and_stays_informative():
    task = TASKS["ordinal"]
    votes = plant_annotators(task, simulate_votes(task, 0), ["strict", "random"], 200, 0)
    table = describe_annotators(task, votes)
    assert table.at["strict 0", "bias_high"] < 0 < 0.3 < table.at["strict 0", "informativeness_low"]
    assert table.at["random 1", "informativeness_high"] < table.at["strict 0", "informativeness"]


def test_measures_of_two_annotators_match_scipy():
    task = TASKS["ordinal"]
    votes = simulate_votes(task, 0, 100, annotator_count=2, votes_per_item=2)
    first, second = votes.pivot(index="item_id", columns="annotator_id").astype(int).to_numpy().T
    row = describe_annotators(task, votes).loc["0"]
    wilson = binomtest((first == second).sum(), 100).proportion_ci(method="wilson")
    expected = {
        "agreement": [(first == second).mean(), *wilson],
        "bias": [(first - second).mean(), *ttest_1samp(first - second, 0).confidence_interval()],
    }
    for name, values in expected.items():
        assert row[[name, f"{name}_low", f"{name}_high"]].tolist() == pytest.approx(values)
    assert row["informativeness"] == pytest.approx(np.corrcoef(first, second)[0, 1])
