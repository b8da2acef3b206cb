"""Reduces the rows of a source to its items."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from dissensus.config import ReaderConfig
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.layouts.annotations import ITEM_FIELDS
from dissensus.corpus.source import Source, list_vote_columns, read_source
from dissensus.corpus.values import select_unique_values
from dissensus.errors import UserError


def read_items(files: Mapping[str, SourceFile], config: ReaderConfig) -> pd.DataFrame:
    """Return `item_id`, `row`, `text`, `context`, `prefix` and `annotators`, in the files' order.

    The files need no votes. `annotators` lists everyone whom they name for the item.
    """
    config = config.model_copy(update={"group": None, "split": None})
    optional_columns = list_vote_columns(config)
    files = {part: replace(file, optional_columns=optional_columns) for part, file in files.items()}
    source = read_source(files, config)
    items = build_items(source, config).sort_values("source_index")
    pairs = source.votes[["annotator"]].assign(item_id=source.rows["item_id"])
    pairs = pairs[pairs["annotator"] != ""].drop_duplicates()
    annotators: dict[str, list[str]] = {item_id: [] for item_id in items.index}
    for annotator, item_id in pairs.to_numpy():
        annotators[item_id].append(annotator)
    items = items.assign(
        row=source.rows["row"].array[items["source_index"]], annotators=list(annotators.values())
    )
    columns = ["row", "text", "context", "prefix", "annotators"]
    return items[columns].rename_axis("item_id").reset_index()


def build_items(source: Source, config: ReaderConfig) -> pd.DataFrame:
    """Return `ITEM_FIELDS` and the first `source_index` of each item, indexed by sorted id."""
    rows, item_ids = source.rows, source.rows["item_id"]
    remedy = "Make the values equal, or give different items different ids."
    config_keys: tuple[str, ...] = ()
    if not source.has_ids:
        remedy = "Rows with the same text are one item, unless `id` names a column of item ids."
        config_keys = ("id",)
    # An item without a text is excluded, so its rows may conflict.
    has_text = (rows["text"] != "").groupby(item_ids).transform("any")
    fields = rows[list(ITEM_FIELDS)].where(has_text, "")
    items = pd.DataFrame(
        {
            name: select_unique_values(
                source.format_location, fields[name], item_ids, "item", name, remedy, config_keys
            )
            for name in ITEM_FIELDS
        }
    ).sort_index()
    items["source_index"] = rows.index.to_series().groupby(item_ids).min()
    _check_source_splits(source, items[items["text"] != ""], config)
    return items[["split", "text", "context", "prefix", "group", "source_index"]]


def _check_source_splits(source: Source, items: pd.DataFrame, config: ReaderConfig) -> None:
    """Raise `UserError` if only some items have a split, or if a group spans two splits."""
    is_missing = items["split"] == ""
    if is_missing.any() and (config.split or not is_missing.all()):
        location = source.format_location(items["source_index"][is_missing].min())
        raise UserError(f"{location} has no split. Write train, dev or test.")
    grouped_items = items[items["group"] != ""].set_index("source_index")
    splits, groups = grouped_items["split"], grouped_items["group"]
    remedy = "A group must be in one split. Move the items, or let Dissensus assign the splits."
    select_unique_values(source.format_location, splits, groups, "group", "split", remedy)
