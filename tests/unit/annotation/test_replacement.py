import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp
from statsmodels.stats.multitest import multipletests

from dissensus.annotation.replacement import build_replacement_table
from helpers.simulated_votes import TASKS, compute_label_table, simulate_votes

SCORERS = {
    "categorical": lambda label, others: sum(label == other for other in others),
    "ordinal": lambda label, others: (
        -np.sqrt(np.mean([(int(label) - int(x)) ** 2 for x in others]))
    ),
    "multi_label": lambda label, others: sum(
        (c in label) == (c in x) for x in others for c in "abc"
    ),
}


def split_candidate(task, item_count=200):
    """Return the votes of seven annotators, and those of an eighth as a candidate's."""
    votes = simulate_votes(task, 0, item_count, annotator_count=8, votes_per_item=5)
    is_candidate = votes["annotator_id"] == "0"
    return votes[~is_candidate], votes[is_candidate].rename(columns={"annotator_id": "candidate"})


@pytest.mark.parametrize("epsilon", [0.1, 0.2])
@pytest.mark.parametrize("name", SCORERS)
def test_rates_match_a_direct_implementation(name, epsilon):
    votes, candidate_votes = split_candidate(TASKS[name])
    wins = {annotator: [] for annotator in votes["annotator_id"]}
    for item_id, candidate_label in candidate_votes[["item_id", "label"]].to_numpy():
        labels = dict(votes.loc[votes["item_id"] == item_id, ["annotator_id", "label"]].to_numpy())
        for annotator, label in labels.items():
            others = [labels[other] for other in labels if other != annotator]
            human, candidate = (SCORERS[name](x, others) for x in (label, candidate_label))
            wins[annotator].append((human >= candidate, candidate >= human))
    wins = [np.array(pairs, float).T for pairs in wins.values()]
    p_values = [ttest_1samp(a - b, epsilon, alternative="less").pvalue for a, b in wins]
    row = build_replacement_table(TASKS[name], votes, candidate_votes, epsilon).iloc[0]
    assert row["winning_rate"] == multipletests(p_values, 0.05, "fdr_by")[0].mean()
    assert row["advantage_probability"] == pytest.approx(np.mean([b.mean() for _, b in wins]))


def test_consensus_passes_and_constant_or_unknown_labels_fail():
    task = TASKS["categorical"]
    votes = simulate_votes(task, 0, 300, annotator_count=8)
    consensus = compute_label_table(task, votes)["label"].dropna().reset_index()
    candidate_votes = pd.concat(
        [
            consensus.assign(candidate="consensus"),
            consensus.assign(candidate="constant", label="a"),
            consensus.assign(candidate="unknown", label="I cannot answer"),
            consensus[:29].assign(candidate="few"),
        ]
    )
    table = build_replacement_table(task, votes, candidate_votes, 0.1)
    assert list(table) == [
        "candidate",
        "winning_rate",
        "advantage_probability",
        "passed",
        "epsilon",
    ]
    assert table["passed"].tolist() == [True, False, False, pd.NA]
    assert table.at[2, "advantage_probability"] == 0
