"""Converts a source to tables of items, of votes, and of everything that is excluded."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from dissensus.config import SPLITS, ReaderConfig
from dissensus.corpus import exclusions
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.items import build_items
from dissensus.corpus.labels import sort_class_names
from dissensus.corpus.pseudonyms import assign_pseudonyms
from dissensus.corpus.source import Source, read_source
from dissensus.corpus.splits import assign_splits
from dissensus.corpus.votes import (
    build_votes,
    match_annotators,
    select_first_reasons,
    set_aside_votes,
)
from dissensus.errors import UserError, format_values
from dissensus.tasks import build_task

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Corpus:
    """Every vote in the source has a row in either `votes` or `set_aside`."""

    items: pd.DataFrame  # item_id, split, text, context, prefix, group, n_<class>…, majority
    votes: pd.DataFrame  # item_id, annotator_id, label, slot
    set_aside: pd.DataFrame  # file, row, item_id, kind (vote or item), reason, annotator_id, label
    pseudonyms: pd.DataFrame  # annotator_id, pseudonym


def build_corpus(
    files: Mapping[str, SourceFile],
    config: ReaderConfig,
    previous_pseudonyms: pd.DataFrame | None = None,
) -> Corpus:
    return build_corpus_from_source(read_source(files, config), config, previous_pseudonyms)


def build_corpus_from_source(
    source: Source, config: ReaderConfig, previous_pseudonyms: pd.DataFrame | None = None
) -> Corpus:
    """Count each item's votes by class, and assign the splits."""
    source_items = build_items(source, config)
    source_votes = build_votes(source, source_items, config)
    items, votes = _count_votes(source, source_items, source_votes, config)
    output_votes = _build_output_votes(votes)
    # Before any annotator is excluded, so that excluding one changes no pseudonym.
    pseudonyms = assign_pseudonyms(output_votes, previous_pseudonyms)
    if config.exclude_annotators:
        excluded_ids = match_annotators(
            votes, config.exclude_annotators, "exclude_annotators", pseudonyms
        )
        masks_by_reason = {exclusions.EXCLUDED_ANNOTATOR: votes["annotator"].isin(excluded_ids)}
        votes = set_aside_votes(source_votes, select_first_reasons(masks_by_reason, votes.index))
        items, votes = _count_votes(source, source_items, votes, config)
        output_votes = _build_output_votes(votes)

    # With the items that have no vote, so that no split depends on the votes or on the question.
    items["split"] = assign_splits(items[items["text"] != ""], config.split_seed)
    kept_items = items[items["reason"] == ""].drop(columns=["source_index", "reason"])
    corpus = Corpus(
        kept_items.rename_axis("item_id").reset_index(),
        output_votes,
        _build_exclusion_table(source, votes, items["reason"]),
        pseudonyms,
    )
    log.info(_format_summary(corpus))
    return corpus


def _count_votes(
    source: Source, items: pd.DataFrame, votes: pd.DataFrame, config: ReaderConfig
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add the counts, `majority` and `reason` to `items`, and set aside excluded items' votes."""
    valid_votes = votes[votes["reason"] == ""]
    if valid_votes.empty:
        file_names = format_values((file.name for file in source.files.values()), 3)
        reasons = format_values(votes["reason"].unique(), 5)
        raise UserError(
            f"{file_names} has no vote on a text. Check the columns that the config names."
            + (f" All votes were set aside as {reasons}." if reasons else "")
        )
    task = build_task(sort_class_names(valid_votes["label"].unique(), config), config.task_kind)
    item_indices = items.index.get_indexer(valid_votes["item_id"])
    counts = task.tally_votes(valid_votes["label"], item_indices, len(items))
    hard_labels, has_hard_label = task.compute_hard_labels(counts)
    majority = pd.Series(task.format_labels(hard_labels), items.index, dtype="str")
    items = items.assign(
        **task.build_count_columns(counts), majority=majority.where(has_hard_label)
    )

    has_votes = task.count_votes(counts) > 0
    is_test = (items["split"] == "test").to_numpy()
    is_unlabelled_test = is_test & ~has_votes[is_test].any()
    masks_by_reason = {
        exclusions.EMPTY_TEXT: items["text"] == "",
        "no vote": ~has_votes & ~is_unlabelled_test,
        "tied item": has_votes & ~has_hard_label & (config.ties == "drop"),
    }
    items["reason"] = select_first_reasons(masks_by_reason, items.index)
    return items, set_aside_votes(votes, votes["item_id"].map(items["reason"]))


def _build_output_votes(votes: pd.DataFrame) -> pd.DataFrame:
    """Return `Corpus.votes`, sorted so that the source's row order has no effect."""
    votes = votes[votes["reason"] == ""]
    table = pd.DataFrame(
        {
            "item_id": votes["item_id"],
            "annotator_id": votes["annotator"].where(votes["annotator"] != ""),
            "label": votes["label"],
            "slot": votes.get("slot"),
        }
    ).astype({"slot": "Int32"})
    return table.sort_values(["item_id", "annotator_id", "slot", "label"], ignore_index=True)


def _build_exclusion_table(
    source: Source, votes: pd.DataFrame, item_reasons: pd.Series
) -> pd.DataFrame:
    """Return `Corpus.set_aside`. An item's location is its first row."""
    votes = votes[votes["reason"] != ""].set_index("source_index")
    votes = votes.assign(annotator_id=votes["annotator"].where(votes["annotator"] != ""))
    item_reasons = source.rows["item_id"].drop_duplicates().map(item_reasons).astype("str")
    details_by_kind = {
        "vote": votes[["reason", "annotator_id", "label"]],
        "item": item_reasons[item_reasons != ""].to_frame("reason"),
    }
    tables = []
    for kind, details in details_by_kind.items():
        rows = source.rows[["part", "row", "item_id"]].loc[details.index]
        tables.append(rows.assign(kind=kind, **{name: details[name].array for name in details}))
    table = pd.concat(tables, ignore_index=True).rename(columns={"part": "file"})
    table["file"] = table["file"].map({part: file.name for part, file in source.files.items()})
    return table.astype(dict.fromkeys(table.columns.drop("row"), "str"))


def _format_summary(corpus: Corpus) -> str:
    item_counts = corpus.items["split"].value_counts()
    split_sizes = ", ".join(f"{item_counts.get(split, 0):,} {split}" for split in SPLITS)
    clauses = [f"{len(corpus.votes):,} votes on {len(corpus.items):,} items ({split_sizes})"]
    for (kind, reason), count in corpus.set_aside.groupby(["kind", "reason"]).size().items():
        noun = kind if count == 1 else f"{kind}s"
        clauses.append(f"set aside {count:,} {noun}: {reason}")
    return "; ".join(clauses)
