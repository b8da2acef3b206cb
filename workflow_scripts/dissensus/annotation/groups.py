"""group_differences.csv: how the votes of a group differ from other groups' on the same items."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from dissensus.annotation.false_discoveries import compute_q_values
from dissensus.annotation.indexed_votes import IndexedVotes
from dissensus.annotation.trait_groups import (
    MIN_GROUP_SIZE,
    bin_numeric_trait,
    suppress_small_groups,
)

MIN_PERMUTATIONS, MAX_PERMUTATIONS = 999, 9999
PERMUTED_VALUE_BUDGET = 20_000_000  # for each trait; it sets the count between those limits
PERMUTATION_BATCH_VALUES = 2_000_000
NUMBER_COLUMNS = ["difference", "low", "high", "p_value"]


def build_group_table(votes: IndexedVotes, traits: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each trait, group and feature.

    `traits` is indexed by annotator id, and has a column `trait_<name>` for each trait.
    """
    traits = traits.assign(**{name: bin_numeric_trait(values) for name, values in traits.items()})
    traits = traits.reindex(votes.annotator_ids[votes.compared_counts > 0])
    rows = []
    for column, values in traits.items():
        # The votes of unknown and small groups enter no sum, so no subtraction recovers them.
        is_included = values.groupby(values).transform("size") >= MIN_GROUP_SIZE
        groups = suppress_small_groups(traits[is_included])[column].reindex(votes.annotator_ids)
        rows += [(column.removeprefix("trait_"), *row) for row in _compare_groups(votes, groups)]
    table = pd.DataFrame(rows, columns=["trait", "group", "class", *NUMBER_COLUMNS])
    table = table.astype(dict.fromkeys(NUMBER_COLUMNS, float))
    return table.assign(q_value=compute_q_values(table["p_value"].to_numpy()))


def _compare_groups(votes: IndexedVotes, groups: pd.Series) -> Iterator[tuple[Any, ...]]:
    """Regress each feature on the membership of each group, with an intercept for each item."""
    group_indices, group_names = pd.factorize(groups, sort=True)
    if len(group_names) < 2:
        return
    # An annotator's weight saturates with their votes, so that the busiest few do not decide.
    annotator_weights = (group_indices >= 0) / (votes.vote_counts + np.median(votes.vote_counts))
    weights = np.append(annotator_weights, 0)[votes.annotator_indices]
    item_weights = np.bincount(votes.item_indices, weights)[votes.item_indices].clip(1e-300)

    def center_by_item(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(votes.item_indices, weights * values)[votes.item_indices]
        return np.asarray(values - sums / item_weights)

    def sum_weighted(values: np.ndarray) -> np.ndarray:
        return votes.sum_by_annotator(weights * values)

    features = [
        center_by_item(values.to_numpy()[votes.label_indices]).astype(np.float32)
        for _, values in votes.features.items()
    ]
    residual_sums = np.column_stack(list(map(sum_weighted, features)))
    is_compared = sum_weighted(item_weights > weights) > 0
    p_values = _compute_permutation_p_values(
        residual_sums[is_compared], group_indices[is_compared], len(group_names)
    )
    # Centering removes a part of each vote's error, which this restores as a jackknife would.
    inflation = 1 / (1 - weights / item_weights).clip(1e-9)
    for group_index, group_name in enumerate(group_names):
        is_member = group_indices == group_index
        contrast = center_by_item(is_member[votes.annotator_indices].astype(float))
        member_count = np.count_nonzero(sum_weighted(contrast > 1e-9))
        other_count = np.count_nonzero(sum_weighted(contrast < -1e-9))
        if min(member_count, other_count) < MIN_GROUP_SIZE:  # too few of them share an item
            continue
        information = weights @ contrast**2
        quantile = stdtrit(min(member_count, other_count) - 1, 0.975)
        leverages = sum_weighted(contrast**2 * inflation)
        for index, (name, values) in enumerate(zip(votes.features, features, strict=True)):
            difference = residual_sums[is_member, index].sum() / information
            scores = sum_weighted(contrast * values * inflation) - difference * leverages
            margin = quantile * np.linalg.norm(scores) / information
            bounds = difference - margin, difference + margin
            yield group_name, name, difference, *bounds, p_values[group_index, index]


def _compute_permutation_p_values(
    values: np.ndarray, group_indices: np.ndarray, group_count: int
) -> np.ndarray:
    """Return two-sided (groups, features) p-values of the sums of (annotators, features) `values`.

    scipy's `permutation_test` would permute again for each group.
    """
    size = max(values.size, 1)
    permutation_count = np.clip(PERMUTED_VALUE_BUDGET // size, MIN_PERMUTATIONS, MAX_PERMUTATIONS)
    batch_size = max(PERMUTATION_BATCH_VALUES // size, 1)
    membership = (np.arange(group_count)[:, None] == group_indices).astype(float)
    thresholds = abs(membership @ values) - 1e-9
    generator = np.random.default_rng(0)
    extreme_counts = np.ones(thresholds.shape)
    for start in range(0, permutation_count, batch_size):
        indices = np.tile(np.arange(len(values)), (min(batch_size, permutation_count - start), 1))
        sums = membership @ values[generator.permuted(indices, axis=1)]
        extreme_counts += (abs(sums) >= thresholds).sum(axis=0)
    return np.asarray(extreme_counts / (permutation_count + 1))
