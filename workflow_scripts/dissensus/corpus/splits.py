"""Assigns items to train, dev and test: from the source, or by a hash of their content."""

from hashlib import blake2b

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dissensus.config import SPLITS
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.near_duplicates import find_duplicate_clusters
from dissensus.errors import UserError, format_value
from dissensus.io.text_normalization import normalize_key

TRAIN_FRACTION = 0.70
DEV_FRACTION = 0.15
# Groups that near-duplicates link share a split, unless they exceed both of these limits.
MAX_LINKED_GROUPS = 10
MAX_LINKED_FRACTION = 0.1  # of the items
SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
    "": "",
}


def parse_split_names(file: SourceFile, values: pd.Series) -> pd.Series:
    """Map each value to "train", "dev", "test" or ''."""
    splits = values.map(
        {value: SPLIT_SPELLINGS.get(normalize_key(value)) for value in values.unique()}
    )
    if splits.isna().any():
        row_number = splits.isna().idxmax()
        raise UserError(
            f"{file.format_location(row_number)} has the split {format_value(values[row_number])}. "
            "Use train, dev or test."
        )
    return splits.astype("str")


def assign_splits(items: pd.DataFrame, seed: int) -> pd.Series:
    """Return each item's split. If the source has only train and test, dev is taken from train.

    The items of a group, and near-duplicates, have the same hash.
    """
    source_splits = items["split"]
    if (source_splits == "dev").any():
        return source_splits
    unassigned_items = items[source_splits != "test"]
    hashes = [_hash_to_unit_interval(key, seed) for key in _select_split_keys(unassigned_items)]
    if (source_splits != "").any():
        names = np.where(np.less(hashes, DEV_FRACTION / (1 - DEV_FRACTION)), "dev", "train")
    else:
        names = np.take(
            SPLITS, np.digitize(hashes, [TRAIN_FRACTION, TRAIN_FRACTION + DEV_FRACTION])
        )
    splits = source_splits.copy()
    splits[source_splits != "test"] = names
    return splits


def _select_split_keys(items: pd.DataFrame) -> np.ndarray:
    """Return each item's group or input, replaced by the shortest one that it is linked to.

    The shortest, because a retweet or a variant with a URL is longer than its original, which
    therefore keeps its split when they are appended.
    """
    has_group = (items["group"] != "").to_numpy()
    keys = items["group"].where(has_group, items["text"] + "\0" + items["context"])
    key_indices, unique_keys = pd.factorize(keys.map(normalize_key))
    components = _find_components(key_indices, find_duplicate_clusters(items))
    # Stock phrases can chain most groups together, which would leave nothing to split.
    item_components = components[key_indices]
    group_counts = np.bincount(components[np.unique(key_indices[has_group])], minlength=len(keys))
    is_oversized = (group_counts > MAX_LINKED_GROUPS) & (
        np.bincount(item_components, minlength=len(keys)) > MAX_LINKED_FRACTION * len(keys)
    )
    candidates = pd.DataFrame({"key": unique_keys, "component": components})
    shortest_keys = candidates["key"].copy()
    linked = candidates[candidates.duplicated("component", keep=False) & ~is_oversized[components]]
    if len(linked):
        linked = linked.assign(length=linked["key"].str.len()).sort_values(["length", "key"])
        shortest_keys.update(linked.groupby("component")["key"].transform("first"))
    return np.asarray(shortest_keys.to_numpy()[key_indices])


def _find_components(key_indices: np.ndarray, cluster_indices: np.ndarray) -> np.ndarray:
    """Return a component index for each key. Two keys are connected if they share a cluster."""
    first_indices = np.unique(cluster_indices, return_index=True)[1]
    edges = key_indices, key_indices[first_indices[cluster_indices]]
    key_count = key_indices.max(initial=-1) + 1
    graph = coo_array((np.ones(len(key_indices)), edges), shape=(key_count, key_count))
    return np.asarray(connected_components(graph, directed=False)[1])


def _hash_to_unit_interval(key: str, seed: int) -> float:
    return int.from_bytes(blake2b(f"{seed}\0{key}".encode(), digest_size=6).digest()) / 2**48
