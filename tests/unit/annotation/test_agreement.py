from itertools import permutations

import krippendorff
import numpy as np
import pandas as pd
import pytest
from nltk.metrics import AnnotationTask, masi_distance

from dissensus.annotation import agreement
from dissensus.annotation.indexed_votes import index_votes
from helpers.simulated_votes import TASKS, simulate_votes


def simulate_uneven_votes(task):
    """Return one to five votes on each item."""
    return simulate_votes(task, 0, item_count=80, annotator_count=6).sample(250, random_state=0)


@pytest.mark.parametrize("max_cells", [16, 10_000])
def test_masi_alpha_matches_nltk(monkeypatch, max_cells):
    monkeypatch.setattr(agreement, "MAX_DISTANCE_CELLS", max_cells)
    votes = simulate_uneven_votes(TASKS["multi_label"])
    assert (votes["label"] == "").any()
    # nltk divides by zero for two empty sets. A set of the empty name has the same distances.
    rows = zip(votes["annotator_id"], votes["item_id"], votes["label"].str.split("|"), strict=True)
    oracle = AnnotationTask([(*ids, frozenset(names)) for *ids, names in rows], masi_distance)
    alpha = agreement.compute_corpus_alpha(index_votes(TASKS["multi_label"], votes))
    assert alpha.value == pytest.approx(oracle.alpha(), abs=1e-6)


@pytest.mark.parametrize("name", TASKS)
def test_class_alpha_matches_the_krippendorff_package(name):
    votes = simulate_uneven_votes(TASKS[name])
    table = agreement.build_class_agreement_table(index_votes(TASKS[name], votes))
    for row in table.to_dict("records"):
        has_class = votes["label"].str.contains(row["class"])
        counts = pd.crosstab(votes["item_id"], has_class).to_numpy()
        expected = krippendorff.alpha(value_counts=counts, level_of_measurement="nominal")
        assert (row["vote_count"], row["nominal_alpha"]) == pytest.approx(
            (has_class.sum(), expected)
        )


@pytest.mark.parametrize("name", ["categorical", "multi_label"])
def test_co_votes_match_an_enumeration_of_pairs(name):
    task, votes = TASKS[name], simulate_uneven_votes(TASKS[name])
    expected, totals = np.zeros((len(task.class_names),) * 2), np.zeros(len(task.class_names))
    for _, labels in votes.groupby("item_id")["label"]:
        for pair in permutations(labels, 2):
            first, second = (np.isin(task.class_names, label.split("|")) for label in pair)
            expected += np.outer(first, second) / (len(labels) - 1)
            totals += first / (len(labels) - 1)
    table = agreement.build_co_vote_table(index_votes(task, votes))
    np.testing.assert_allclose(table["count"], expected.ravel(), atol=1e-5)
    np.testing.assert_allclose(table["share"], (expected / totals[:, None]).ravel(), atol=1e-5)


@pytest.mark.parametrize(("name", "level"), [("categorical", "nominal"), ("ordinal", "ordinal")])
def test_alpha_interval_matches_a_bootstrap_of_items(name, level):
    votes = simulate_votes(TASKS[name], 0, item_count=300).sample(1000, random_state=0)
    indexed_votes = index_votes(TASKS[name], votes)
    generator, counts = np.random.default_rng(0), indexed_votes.counts
    replicates = [
        krippendorff.alpha(
            value_counts=generator.choice(counts, len(counts)), level_of_measurement=level
        )
        for _ in range(400)
    ]
    alpha = agreement.compute_corpus_alpha(indexed_votes)
    assert alpha.high - alpha.low == pytest.approx(2 * 1.96 * np.std(replicates), rel=0.12)
