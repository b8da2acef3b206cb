"""Selects the annotators that get an ensemble member or an output head, and their votes."""

import numpy as np
import pandas as pd

from dissensus.config import EnsembleConfig
from dissensus.corpus.pseudonyms import get_pseudonyms
from dissensus.errors import UserError

OUTPUT_COLUMNS = ["member", "item_id", "label"]


def select_member_votes(
    items: pd.DataFrame,
    votes: pd.DataFrame,
    config: EnsembleConfig,
    pseudonyms: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Return `OUTPUT_COLUMNS` for the members' votes, the member with most training votes first."""
    votes = votes.assign(member=_get_member_names(votes, pseudonyms))
    train_votes = votes[_compute_train_mask(items, votes)]
    vote_counts = train_votes.groupby("member").size().sort_values(ascending=False, kind="stable")
    members = vote_counts.index[vote_counts >= config.min_votes]
    if len(members) < 2:
        highest_counts = " and ".join(map(str, vote_counts[:2])) or "none"
        raise UserError(
            f"An ensemble needs two annotators with {config.min_votes} or more training votes, "
            f"and the most active have {highest_counts}. Lower `ensemble.min_votes`, or remove "
            "`ensemble` from `study.modes`."
        )
    if config.max_members != "all":
        members = members[: config.max_members]
    votes = votes.assign(rank=members.get_indexer(votes["member"])).query("rank >= 0")
    return votes.sort_values(["rank", "item_id"])[OUTPUT_COLUMNS]


def select_head_votes(
    items: pd.DataFrame, votes: pd.DataFrame, pseudonyms: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return `OUTPUT_COLUMNS` for the votes of every annotator who has a training vote.

    Votes without an annotator share the member "unnamed".
    """
    is_train = _compute_train_mask(items, votes)
    if votes["annotator_id"][is_train].nunique() < 2:
        raise UserError(
            "annotator_heads needs the ids of those who cast the votes, and two or more annotators "
            "in the training split. Set `annotator` to the column of ids, or remove "
            "annotator_heads from `study.modes`.",
            config_keys=("annotator",),
        )
    votes = votes.assign(member=_get_member_names(votes, pseudonyms).fillna("unnamed"))
    members = votes["member"][is_train].unique()
    return votes[votes["member"].isin(members)][OUTPUT_COLUMNS]


def _get_member_names(votes: pd.DataFrame, pseudonyms: pd.DataFrame | None) -> pd.Series:
    """Return each vote's pseudonym, or "slot-<n>" if no vote has an annotator id."""
    if votes["annotator_id"].notna().any():
        return votes["annotator_id"].map(get_pseudonyms(votes, pseudonyms))
    slots = votes["slot"]
    if slots.isna().all():
        # Shuffled by hash: the votes are sorted by label, which would bias slot 1 to one class.
        vote_indices = votes.groupby("item_id").cumcount().astype("str")
        hashes = pd.util.hash_pandas_object(votes["item_id"] + "\0" + vote_indices, index=False)
        slots = hashes.groupby(votes["item_id"]).rank(method="first")
    return "slot-" + slots.astype(np.int64).astype("str")


def _compute_train_mask(items: pd.DataFrame, votes: pd.DataFrame) -> np.ndarray:
    """Return whether each vote is on a training item."""
    # Not `isin`, which iterates over its argument in Python.
    train_ids = pd.Index(items["item_id"][items["split"] == "train"])
    return np.asarray(train_ids.get_indexer(votes["item_id"]) >= 0)
