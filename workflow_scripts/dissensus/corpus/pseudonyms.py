"""Assigns the pseudonyms that replace annotator ids outside the data directory."""

import pandas as pd

from dissensus.io.text_normalization import normalize_key


def assign_pseudonyms(votes: pd.DataFrame, previous: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return `annotator_id` and `pseudonym` for everyone in `votes` or `previous`.

    Annotators in `previous` keep their pseudonyms, also while they have no votes. The others get
    the next unused numbers, in descending order of their vote counts.
    """
    pairs = [] if previous is None else previous[["annotator_id", "pseudonym"]].to_numpy().tolist()
    # By normalized id: the stored spelling is the most frequent one, which new votes can change.
    pairs_by_key = {
        normalize_key(annotator_id): [annotator_id, name] for annotator_id, name in pairs
    }
    last_number = max((int(name.removeprefix("annotator-")) for _, name in pairs), default=0)
    for annotator_id in _rank_annotators(votes):
        if pair := pairs_by_key.get(normalize_key(annotator_id)):
            pair[0] = annotator_id
        else:
            last_number += 1
            pairs_by_key[normalize_key(annotator_id)] = [annotator_id, f"annotator-{last_number}"]
    return pd.DataFrame(pairs_by_key.values(), columns=["annotator_id", "pseudonym"], dtype="str")


def get_pseudonyms(votes: pd.DataFrame, pseudonyms: pd.DataFrame | None = None) -> pd.Series:
    """Return the pseudonym of each annotator in `votes`, indexed by id, the most active first."""
    table = assign_pseudonyms(votes) if pseudonyms is None else pseudonyms
    return table.set_index("annotator_id")["pseudonym"].loc[_rank_annotators(votes)]


def _rank_annotators(votes: pd.DataFrame) -> pd.Index:
    return votes.groupby("annotator_id").size().sort_values(ascending=False, kind="stable").index
