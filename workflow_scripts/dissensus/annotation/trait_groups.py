"""The groups of annotators that share a trait, without those that would expose a small group."""

import numpy as np
import pandas as pd

from dissensus.io.text_normalization import parse_number

MIN_GROUP_SIZE = 5  # annotators; a smaller group could identify individuals
MAX_UNBINNED_VALUES = 8  # a numeric trait with more, such as an age in years, is binned
MAX_SEARCH_STEPS = 1000  # for each group; one that is not proven safe by then is suppressed
TOLERANCE = 1e-7


def build_trait_groups(annotators: pd.DataFrame) -> pd.DataFrame:
    """Return the `trait_*` columns, binned, with NaN for an unknown value or a suppressed group.

    If a statistic covers only some of the annotators, also pass their rows of the result through
    `suppress_small_groups`.
    """
    traits = annotators.filter(regex="^trait_")
    return suppress_small_groups(traits.apply(bin_numeric_trait) if traits.size else traits)


def suppress_small_groups(traits: pd.DataFrame) -> pd.DataFrame:
    """Return the (annotators, traits) table with NaN for each group that must not be published.

    No linear combination of the total and the remaining groups, of any traits, isolates fewer than
    `MIN_GROUP_SIZE` annotators. Larger groups have priority.
    """
    groups = [
        (size, name, value)
        for name, values in traits.items()
        for value, size in values.value_counts().sort_index().items()
        if size >= MIN_GROUP_SIZE
    ]
    is_published = pd.DataFrame(False, traits.index, traits.columns)
    # An orthonormal basis of the published groups' indicator vectors, starting with the total's.
    basis = np.ones((len(traits), 1)) / np.sqrt(max(len(traits), 1))
    for _, name, value in sorted(groups, key=lambda group: -group[0]):
        is_member = (traits[name] == value).to_numpy()
        residual = is_member - basis @ (is_member @ basis)
        if (norm := np.linalg.norm(residual)) > TOLERANCE:
            extended_basis = np.column_stack([basis, residual / norm])
            if _can_isolate_small_group(extended_basis):
                continue
            basis = extended_basis
        is_published[name] |= is_member
    return traits.where(is_published)


def _can_isolate_small_group(basis: np.ndarray) -> bool:
    """Return whether `basis` may span a vector with fewer than `MIN_GROUP_SIZE` nonzero entries.

    A vector with k nonzero entries has one whose row has a leverage of 1/k or more, and deleting
    that row leaves a vector with k - 1. The search therefore branches only on such rows.
    """
    step_count = 0

    def search_combinations(basis: np.ndarray, is_candidate: np.ndarray, entry_count: int) -> bool:
        nonlocal step_count
        step_count += 1
        leverages = (basis**2).sum(axis=1)
        if leverages.max() > 1 - TOLERANCE or step_count > MAX_SEARCH_STEPS:
            return True
        is_candidate = is_candidate.copy()
        for index in np.flatnonzero(is_candidate & (leverages > 1 / entry_count - TOLERANCE)):
            is_candidate[index] = False  # later branches need not try this row again
            row, leverage = basis[index], leverages[index]
            reduced_basis = basis + np.outer(basis @ row, row) * (
                ((1 - leverage) ** -0.5 - 1) / leverage
            )
            reduced_basis[index] = 0
            if search_combinations(reduced_basis, is_candidate, entry_count - 1):
                return True
        return False

    return search_combinations(basis, np.ones(len(basis), bool), MIN_GROUP_SIZE - 1)


def bin_numeric_trait(trait: pd.Series) -> pd.Series:
    """Replace many distinct numbers by their quartile's range, such as "20 to 24"."""
    numbers = trait.dropna().map(parse_number)
    if numbers.isna().any() or numbers.nunique() <= MAX_UNBINNED_VALUES:
        return trait
    numbers = numbers.astype(float)
    # Equal values share a rank, and therefore a bin.
    bins = numbers.groupby((numbers.rank() - 0.5) * 4 // len(numbers))
    minimums = bins.transform("min").map("{:g}".format)
    maximums = bins.transform("max").map("{:g}".format)
    return minimums.where(minimums == maximums, minimums + " to " + maximums).reindex(trait.index)
