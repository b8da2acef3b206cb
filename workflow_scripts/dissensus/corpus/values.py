"""Reduces the spellings of a value to one."""

from collections.abc import Callable

import pandas as pd

from dissensus.errors import UserError, format_value
from dissensus.io.text_normalization import normalize_whitespace


def canonicalize_values(values: pd.Series, normalize: Callable[[str], str]) -> pd.Series:
    """Replace each value with the most frequent one that is equal to it after `normalize`."""
    counts = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spellings_by_key: dict[str, str] = {}
    replacements = {
        value: spellings_by_key.setdefault(normalize(value), value) for value in counts.index
    }
    return values.map(replacements).astype("str")


def select_unique_values(
    format_location: Callable[[int], str],
    values: pd.Series,
    keys: pd.Series,
    key_name: str,
    value_name: str,
    remedy: str,
    config_keys: tuple[str, ...] = (),
) -> pd.Series:
    """Return the non-empty value of each distinct key, or '' if it has none, indexed by key.

    Rows may leave a value empty, as under merged cells. Two values for one key that differ in more
    than whitespace and Unicode composition raise `UserError`, which the other parameters describe.
    """
    pairs = pd.DataFrame({"key": keys, "value": values})[values != ""].drop_duplicates()
    conflicts = pairs[pairs.duplicated("key", keep=False)]
    pairs.loc[conflicts.index, "value"] = conflicts["value"].str.normalize("NFC")
    conflicts = conflicts.assign(value=conflicts["value"].map(normalize_whitespace))
    conflicts = conflicts[~conflicts.duplicated()]
    is_repeated_key = conflicts.duplicated("key")
    if is_repeated_key.any():
        key = conflicts["key"][is_repeated_key.idxmax()]
        first_index, second_index = conflicts[conflicts["key"] == key].index[:2]
        raise UserError(
            f"{format_location(second_index)}: {key_name} {format_value(key)} has the {value_name} "
            f"{format_value(values[second_index])}, but in {format_location(first_index)} it has "
            f"{format_value(values[first_index])}. {remedy}",
            config_keys=config_keys,
        )
    # Sorted, so that the choice among whitespace variants does not depend on the row order.
    values_by_key = pairs.sort_values("value").drop_duplicates("key").set_index("key")["value"]
    return values_by_key.reindex(keys.unique(), fill_value="")
