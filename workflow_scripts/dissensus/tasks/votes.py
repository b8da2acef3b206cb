"""The vote counts of an items table, which has a column `n_<class>` for each class."""

import numpy as np
import pandas as pd

from dissensus.io.digests import hash_text


def get_class_names(items: pd.DataFrame) -> list[str]:
    return [column.removeprefix("n_") for column in items.columns if column.startswith("n_")]


def get_vote_counts(items: pd.DataFrame) -> np.ndarray:
    """Return the (items, classes) numbers of votes that include each class, in float64."""
    return np.asarray(items[[f"n_{name}" for name in get_class_names(items)]], np.float64)


def has_votes(items: pd.DataFrame) -> np.ndarray:
    """Return for each item whether it has a vote. Only a test item can have none."""
    return np.asarray(items[_list_count_columns(items)].to_numpy().any(axis=1))


def has_majority(votes: np.ndarray) -> np.ndarray:
    """Return for each row of counts or shares whether its maximum is unique."""
    return np.asarray((votes == votes.max(axis=1, keepdims=True)).sum(axis=1) == 1)


def hash_item_votes(items: pd.DataFrame) -> str:
    """Return a digest of the ids, splits and counts, as `run.json` stores it."""
    return _hash_table(items[["item_id", "split", *_list_count_columns(items)]])


def hash_item_texts(items: pd.DataFrame) -> str:
    """Return a digest of the models' inputs, as `run.json` stores it."""
    return _hash_table(items[["prefix", "text", "context"]])


def _list_count_columns(items: pd.DataFrame) -> list[str]:
    return [name for name in items.columns if name.startswith("n_") or name == "vote_count"]


def _hash_table(table: pd.DataFrame) -> str:
    return hash_text(table.to_csv(index=False, lineterminator="\n"))
