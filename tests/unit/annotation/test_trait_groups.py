"""The suppression of trait groups, against worked examples and an exhaustive search."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from dissensus.annotation.trait_groups import build_trait_groups, suppress_small_groups


def list_published_groups(**traits):
    """Each trait is a string with a character per annotator, where "-" is an unknown value."""
    table = pd.DataFrame({name: list(values) for name, values in traits.items()})
    published = suppress_small_groups(table.mask(table == "-"))
    return sorted(published.stack().dropna().unique())


def can_isolate_four_annotators(traits):
    """Return whether deleting some four rows lowers the rank of the total and the indicators."""
    design = pd.get_dummies(traits).assign(total=1).to_numpy(float)
    kept_rows = list(combinations(range(len(design)), len(design) - 4))
    return (np.linalg.matrix_rank(design[kept_rows]) < np.linalg.matrix_rank(design)).any()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("a" * 5 + "b" * 5, ["a", "b"]),
        ("a" * 20 + "b" * 4, []),
        ("a" * 20 + "b" * 10 + "c", ["a"]),
        ("a" * 20 + "b" * 10 + "-", ["a"]),
        ("a" * 20 + "b" * 10 + "ccdd-", ["a", "b"]),
        ("a" * 4, []),
        ("", []),
    ],
)
def test_complement_of_published_groups_is_empty_or_large(values, expected):
    assert list_published_groups(trait=values) == expected


def test_difference_between_groups_of_two_traits_isolates_nobody():
    nationality, residence = "a" * 12 + "b" * 10, "x" * 11 + "y" * 11
    assert list_published_groups(residence=residence) == ["x", "y"]
    assert list_published_groups(nationality=nationality, residence=residence) == ["a", "b"]


@pytest.mark.parametrize("seed", range(12))
def test_published_groups_are_safe_and_maximal(seed):
    values = np.random.default_rng(seed).choice(["a", "b", "c"], (16, 4), p=[0.5, 0.4, 0.1])
    traits = pd.DataFrame(values, columns=list("pqrs"))
    published = suppress_small_groups(traits)
    assert not can_isolate_four_annotators(published)
    for name, column in traits.items():
        for value in set(column) - set(published[name]):
            extended = published.assign(**{name: published[name].mask(column == value, value)})
            assert can_isolate_four_annotators(extended)


def test_numeric_trait_is_binned_at_quartiles():
    ages = [*map(str, range(20, 40)), *[None] * 5]
    annotators = pd.DataFrame({"pseudonym": "x", "trait_age": ages})
    expected = np.repeat(["20 to 24", "25 to 29", "30 to 34", "35 to 39", ""], 5).tolist()
    assert build_trait_groups(annotators).fillna("").to_dict("list") == {"trait_age": expected}
    assert build_trait_groups(annotators[["pseudonym"]]).shape == (25, 0)
