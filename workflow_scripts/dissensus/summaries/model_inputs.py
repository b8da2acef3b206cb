"""The items table as a model reads it."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dissensus.io.storage import read_parquet


def read_model_inputs(items_path: Path, summary_paths: Sequence[Path]) -> pd.DataFrame:
    """Return the items table, with `text` replaced by the summary where an item has one.

    `summary_paths` holds the dataset's summaries table, and is empty if it is not summarized.
    """
    items = read_parquet(items_path)
    for path in summary_paths:
        summaries = read_parquet(path).set_index("item_id")["summary"]
        aligned_summaries = summaries.reindex(items["item_id"]).set_axis(items.index)
        items["text"] = aligned_summaries.fillna(items["text"])
    return items
