import numpy as np
import pandas as pd
import pytest
from statsmodels.formula.api import ols
from statsmodels.stats.multitest import multipletests

from dissensus.annotation import groups
from dissensus.annotation.indexed_votes import index_votes
from helpers.simulated_votes import TASKS, simulate_votes

ANNOTATOR_IDS = np.arange(40).astype(str)
TEAMS = np.repeat(["north", "south"], 20)


def compare_teams(task, votes, teams=TEAMS):
    traits = pd.DataFrame({"trait_team": teams}, ANNOTATOR_IDS)
    return groups.build_group_table(index_votes(task, votes), traits).set_index(["group", "class"])


@pytest.fixture(autouse=True)
def few_permutations(monkeypatch):
    monkeypatch.setattr(groups, "MAX_PERMUTATIONS", 999)


@pytest.mark.parametrize(
    ("name", "feature"),
    [("binary", "yes"), ("categorical", "a"), ("ordinal", "rating"), ("multi_label", "a")],
)
def test_planted_difference_is_found_with_its_direction(name, feature):
    biases = np.zeros((40, len(TASKS[name].class_names)))
    biases[:20, 0] = 0.8
    table = compare_teams(TASKS[name], simulate_votes(TASKS[name], 0, biases=biases))
    assert table.at[("south", feature), "high"] < 0 < table.at[("north", feature), "low"]
    assert table.at[("north", feature), "q_value"] < 0.05
    assert table["q_value"].tolist() == pytest.approx(
        multipletests(table["p_value"], method="fdr_bh")[1]
    )


def test_shuffled_traits_give_few_discoveries_and_intervals_that_cover_zero():
    task, generator = TASKS["categorical"], np.random.default_rng(0)
    votes = simulate_votes(task, 0, item_count=400)
    teams = np.repeat(list("wxyz"), [6, 8, 12, 14])
    tables = [compare_teams(task, votes, generator.permutation(teams)) for _ in range(100)]
    assert np.mean([(table["q_value"] <= 0.05).any() for table in tables]) <= 0.05
    rows = pd.concat(tables)
    assert (rows["p_value"] <= 0.05).mean() == pytest.approx(0.05, abs=0.02)
    assert 0.93 <= (rows["low"] * rows["high"] < 0).mean() <= 0.99


def test_difference_matches_a_regression_with_item_intercepts():
    task = TASKS["ordinal"]
    votes = simulate_votes(task, 0, item_count=150).groupby("annotator_id").head(8)
    data = votes.assign(y=votes["label"].astype(int), x=votes["annotator_id"].astype(int) // 20)
    expected = ols("y ~ x + C(item_id)", data).fit().params["x"]
    assert compare_teams(task, votes).at[("south", "rating"), "difference"] == pytest.approx(
        expected, abs=1e-6
    )


def test_votes_of_a_small_or_unknown_group_do_not_enter_the_table():
    task, teams = TASKS["binary"], [*TEAMS[:36], "west", "west", "west", None]
    votes = simulate_votes(task, 0)
    table = compare_teams(task, votes, teams)
    assert set(table.index.get_level_values("group")) == {"north", "south"}
    votes.loc[votes["annotator_id"].astype(int) >= 36, "label"] = "yes"
    pd.testing.assert_frame_equal(compare_teams(task, votes, teams), table)


def test_groups_that_share_no_item_are_not_compared():
    task = TASKS["binary"]
    votes = simulate_votes(task, 0)
    votes["item_id"] += TEAMS[votes["annotator_id"].astype(int)]
    assert compare_teams(task, votes).empty
