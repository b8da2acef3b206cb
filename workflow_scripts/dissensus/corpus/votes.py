"""Decides which votes of a source count, and gives the reason for each of the others."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from dissensus.config import ReaderConfig
from dissensus.corpus import exclusions
from dissensus.corpus.labels import MISSING_VALUE_SPELLINGS, map_labels
from dissensus.corpus.source import Source
from dissensus.errors import UserError, format_value, suggest_closest_match
from dissensus.io.text_normalization import normalize_key
from dissensus.registries.layouts import LAYOUTS

MAX_SUBHEADER_ROWS = 2  # Qualtrics writes two rows between the header and the data
MIN_SUBHEADER_FILE_ROWS = 50  # in a smaller file, a real class may occur in the first rows only


def build_votes(source: Source, items: pd.DataFrame, config: ReaderConfig) -> pd.DataFrame:
    """Return `source.votes` with `source_index`, `item_id`, `label` and an exclusion `reason`."""
    votes = source.votes.assign(item_id=source.rows["item_id"].array[source.votes.index])
    is_skipped = votes["reason"] != ""
    has_empty_text = votes["item_id"].map(items["text"] == "").astype(bool)
    _check_merged_cells(source, votes[has_empty_text & ~is_skipped & (votes["value"] != "")])
    values = votes["value"].mask(has_empty_text | is_skipped)
    votes["label"] = map_labels(values, config, source.format_location)
    votes = votes.rename_axis("source_index").reset_index()
    if not (config.labels or config.order) and len(source.rows) > MIN_SUBHEADER_FILE_ROWS:
        _check_subheader_rows(source, votes[votes["label"].notna()], config)

    attributed_votes = votes[(votes["annotator"] != "") & votes["label"].notna()]
    _check_annotator_ids(source, attributed_votes)
    is_repeated, is_contradicted = _find_duplicate_votes(attributed_votes, config)
    candidates = match_annotators(votes, config.candidate_annotators, "candidate_annotators")
    masks_by_reason = {
        exclusions.EMPTY_TEXT: has_empty_text.to_numpy(),
        exclusions.NOT_A_VOTE: votes["label"].isna(),
        exclusions.REPEATED_VOTE: is_repeated.reindex(votes.index, fill_value=False),
        exclusions.CONTRADICTED_VOTE: is_contradicted.reindex(votes.index, fill_value=False),
        exclusions.CANDIDATE_ANNOTATOR: votes["annotator"].isin(candidates),
    }
    return set_aside_votes(votes, select_first_reasons(masks_by_reason, votes.index))


def set_aside_votes(votes: pd.DataFrame, reasons: pd.Series) -> pd.DataFrame:
    """Return `votes` with `reasons`, except where a vote already has one."""
    return votes.assign(reason=votes["reason"].mask(votes["reason"] == "", reasons))


def select_first_reasons(
    masks_by_reason: Mapping[str, pd.Series | np.ndarray], index: pd.Index
) -> pd.Series:
    """Return for each row the first reason whose mask is true, or '' if the row is kept."""
    reason_count = len(masks_by_reason)
    codes = np.select(list(masks_by_reason.values()), range(reason_count), reason_count)
    return pd.Series(pd.array([*masks_by_reason, ""], dtype="str")[codes], index)


def match_annotators(
    votes: pd.DataFrame,
    names: Iterable[str],
    config_key: str,
    pseudonyms: pd.DataFrame | None = None,
) -> list[str]:
    """Return the id in `votes` for each of `names`, which is an id or one of `pseudonyms`."""
    pairs = [] if pseudonyms is None else pseudonyms[["pseudonym", "annotator_id"]].to_numpy()
    ids_by_key = dict(pairs) | {normalize_key(name): name for name in votes["annotator"].unique()}
    ids_by_key.pop("", None)
    annotator_ids = []
    for name in names:
        if normalize_key(name) not in ids_by_key:
            hint = "The source names none."
            if ids_by_key:
                hint = suggest_closest_match(name, ids_by_key)
            raise UserError(
                f"`{config_key}` lists {format_value(name)}, which is no annotator. {hint}",
                config_keys=(config_key,),
            )
        annotator_ids.append(ids_by_key[normalize_key(name)])
    return annotator_ids


def _find_duplicate_votes(votes: pd.DataFrame, config: ReaderConfig) -> tuple[pd.Series, pd.Series]:
    """Return the masks of the votes that repeat, and that contradict, their annotator's vote."""
    keep = False if config.conflicting_votes == "drop" else config.conflicting_votes
    is_repeated = votes.duplicated(["item_id", "annotator", "label"], keep=keep or "first")
    return is_repeated, votes[~is_repeated].duplicated(["item_id", "annotator"], keep=keep)


def _check_subheader_rows(source: Source, votes: pd.DataFrame, config: ReaderConfig) -> None:
    """Raise `UserError` if no later row has the label, the item or the annotator of a first row."""
    is_first = votes["source_index"] < MAX_SUBHEADER_ROWS
    first_votes, later_votes = votes[is_first], votes[~is_first]
    columns = ["label", "item_id"]
    if config.annotator and LAYOUTS[config.layout].has_row_per_vote:
        columns.append("annotator")
    is_data = pd.Series(False, first_votes.index)
    for column in columns:
        is_data |= pd.Index(later_votes[column].unique()).get_indexer(first_votes[column]) >= 0
    header_votes = first_votes[~is_data.groupby(first_votes["item_id"]).transform("any")]
    if len(header_votes):
        vote = header_votes.iloc[0]
        raise UserError(
            f"{source.format_location(vote['source_index'])} has the label "
            f"{format_value(vote['label'])}, which no later row has. If that row is a header, "
            "keep only one header. If not, name the classes in `labels`.",
            config_keys=("labels",),
        )


def _check_merged_cells(source: Source, textless_votes: pd.DataFrame) -> None:
    """Raise `UserError` if votes without a text appear to be the rows under a merged cell."""
    if source.has_ids:
        orphan_votes, max_count = textless_votes[textless_votes["item_id"] == ""], 0
    else:  # only their frequency distinguishes such rows from empty texts
        orphan_votes, max_count = textless_votes, len(source.votes) // 3
    if len(orphan_votes) > max_count:
        raise UserError(
            f"{source.format_location(orphan_votes.index[0])} has a vote, but neither a text nor "
            "an id. If it belongs to the item above, as under a merged cell, fill those columns "
            "down. Otherwise delete the row."
        )


def _check_annotator_ids(source: Source, votes: pd.DataFrame) -> None:
    """Raise `UserError` if an id such as NA votes twice on an item, and so is not initials."""
    ambiguous_ids = [
        annotator_id
        for annotator_id in votes["annotator"].unique()
        if normalize_key(annotator_id) in MISSING_VALUE_SPELLINGS
    ]
    ambiguous_votes = votes[votes["annotator"].isin(ambiguous_ids)]
    repeated_votes = ambiguous_votes[ambiguous_votes.duplicated(["item_id", "annotator"])]
    if len(repeated_votes):
        vote = repeated_votes.iloc[0]
        raise UserError(
            f"{source.format_location(vote['source_index'])} has a second vote on one item by "
            f"{format_value(vote['annotator'])}. Leave the cell empty for an unknown annotator."
        )
