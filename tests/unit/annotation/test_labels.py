import numpy as np
import pandas as pd
import pytest
from scipy.stats import dirichlet_multinomial

from dissensus.annotation.indexed_votes import index_votes
from dissensus.annotation.labels import build_label_tables, fit_dirichlet_prior
from helpers import simulated_votes
from helpers.simulated_votes import TASKS, simulate_votes


def test_prior_nearly_maximizes_the_likelihood_and_recovers_its_concentration():
    generator = np.random.default_rng(0)
    totals = generator.integers(1, 9, 3000)
    counts = generator.multinomial(totals, generator.dirichlet([2, 1, 0.5], 3000))
    prior = fit_dirichlet_prior(counts)
    assert prior == pytest.approx([2, 1, 0.5], rel=0.1)
    scores = [
        dirichlet_multinomial.logpmf(counts, prior * x, totals).sum() for x in (0.99, 1, 1.01)
    ]
    assert np.argmax(scores) == 1


def test_probability_matches_draws_from_the_posterior():
    votes = index_votes(TASKS["categorical"], simulate_votes(TASKS["categorical"], 0, 30))
    table = build_label_tables(votes)[0].dropna()
    posteriors, generator = (
        votes.counts + fit_dirichlet_prior(votes.counts),
        np.random.default_rng(0),
    )
    for index, row in table.iterrows():
        leaders = generator.dirichlet(posteriors[index], 40_000).argmax(axis=1)
        expected = (leaders == "abcd".index(row["label"])).mean()
        assert row["probability"] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("name", TASKS)
def test_probability_is_calibrated_on_hidden_votes(name):
    votes = simulate_votes(TASKS[name], 0, 1000, annotator_count=61, votes_per_item=61)
    outcomes = simulated_votes.measure_calibration(TASKS[name], votes, 5, range(3))
    assert simulated_votes.compute_calibration_error(outcomes) < 0.05


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize("is_agreeing", [True, False])
def test_one_shared_item_does_not_make_single_votes_certain(name, is_agreeing):
    votes = simulate_votes(TASKS[name], 0, item_count=200, votes_per_item=1)
    second_vote = votes[(votes["label"] == votes.at[0, "label"]) == is_agreeing][:1]
    votes = pd.concat([votes, second_vote.assign(item_id="0", annotator_id="other")])
    probabilities = simulated_votes.compute_label_table(TASKS[name], votes)["probability"][1:]
    assert probabilities.between(0.05, 0.95).all()


def test_five_votes_by_the_queue_match_nine_spread_evenly():
    votes = simulate_votes(TASKS["binary"], 0, 500, annotator_count=41, votes_per_item=41)
    errors = [simulated_votes.replay_votes(TASKS["binary"], votes, seed) for seed in range(3)]
    queue_error, even_error = np.mean(errors, axis=0)
    assert queue_error <= even_error


def test_tables_of_a_worked_example():
    labels_by_item = {"sure": ["no"] * 6, "close": ["yes", "no", "yes"], "tie": ["yes", "no"]}
    labels_by_item |= {"single": ["no"], "also sure": ["yes"] * 7}
    votes = pd.Series(labels_by_item, name="label").explode().rename_axis("item_id").reset_index()
    table, queue = build_label_tables(index_votes(TASKS["binary"], votes.assign(annotator_id=None)))
    assert table.iloc[1, :-1].to_dict() == {
        **{"item_id": "close", "vote_count": 3, "n_no": 1, "n_yes": 2},
        **{"share_no": 1 / 3, "share_yes": 2 / 3, "label": "yes"},
    }
    assert table.loc[2, ["label", "probability"]].isna().all()
    assert queue["reason"].tolist() == [
        *("tied: no ×1, yes ×1", "single vote: no ×1", "disputed: yes ×2, no ×1"),
        *("unanimous: no ×6", "unanimous: yes ×7"),
    ]
