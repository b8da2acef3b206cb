"""The decoding of a known panel's vote shares, against enumeration and scipy."""

import json
import os
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import poisson_binom, wasserstein_distance

from dissensus.tasks.panel import decode_panel_shares


def compute_wasserstein(shares, other_shares):
    return wasserstein_distance(*[range(len(shares))] * 2, shares, other_shares)


DISTANCES = {
    "ordinal": lambda differences: abs(differences.cumsum(axis=1)).sum(axis=1),
    "categorical": lambda differences: abs(differences).sum(axis=1),
}


@pytest.mark.parametrize("kind", DISTANCES)
@pytest.mark.parametrize(("annotator_count", "class_count"), [(1, 3), (3, 2), (4, 4)])
def test_shares_minimize_the_expected_distance(kind, annotator_count, class_count):
    generator = np.random.default_rng(0)
    outcomes = np.array(list(product(range(class_count), repeat=annotator_count)))
    outcome_shares = np.eye(class_count)[outcomes].mean(axis=1)
    for _ in range(10):
        probabilities = generator.dirichlet(np.ones(class_count), annotator_count)
        weights = probabilities[range(annotator_count), outcomes].prod(axis=1)
        shares = decode_panel_shares(probabilities, kind)
        assert shares.sum() == pytest.approx(1) and shares.min() >= 0
        distances = [
            weights @ DISTANCES[kind](outcome_shares - candidate)
            for candidate in [shares, probabilities.mean(axis=0), *outcome_shares]
        ]
        assert distances[0] == pytest.approx(min(distances))


def test_multi_label_shares_are_poisson_binomial_medians():
    probabilities = np.random.default_rng(0).beta(0.5, 0.5, (7, 20))
    expected = [poisson_binom(column).median() / 7 for column in probabilities.T]
    np.testing.assert_allclose(decode_panel_shares(probabilities, "multi_label"), expected)


def test_training_distributions_without_text_score_1_050_on_csc():
    directory = Path(os.environ.get("DISSENSUS_CORPORA", "/nonexistent"))
    if not (directory / "CSC_test.json").exists():
        pytest.skip("DISSENSUS_CORPORA has no CSC")
    train, test = (
        [item["annotations"] for item in json.loads(path.read_bytes()).values()]
        for path in (directory / "CSC_train.json", directory / "CSC_test.json")
    )
    counts = defaultdict(lambda: np.zeros(6))
    for votes in train:
        for annotator, rating in votes.items():
            counts[annotator.strip()][int(rating) - 1] += 1
    population = sum(counts.values()) / sum(counts.values()).sum()
    # With five pseudo-votes of the population. Without them, the distance is 1.058.
    shares = {name: (row + 5 * population) / (row.sum() + 5) for name, row in counts.items()}
    distances = []
    for votes in test:
        panel = np.array([shares[annotator.strip()] for annotator in votes])
        observed = np.bincount([int(rating) - 1 for rating in votes.values()], minlength=6)
        distances.append(compute_wasserstein(decode_panel_shares(panel, "ordinal"), observed))
    assert np.mean(distances) == pytest.approx(1.050, abs=5e-4)
