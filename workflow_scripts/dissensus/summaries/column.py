"""The `column` backend: summaries that a column of the source file provides."""

from collections.abc import Mapping

import pandas as pd

from dissensus.config import ReaderConfig
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.source import read_source
from dissensus.corpus.values import select_unique_values


def read_column_summaries(
    files: Mapping[str, SourceFile], reader_config: ReaderConfig, column: str
) -> pd.Series:
    """Return the values of `column` indexed by item id, with '' for an item that has none."""
    source = read_source(files, reader_config, [column])
    return select_unique_values(
        source.format_location,
        source.extra[column],
        source.rows["item_id"],
        "item",
        "summary",
        "Give all rows of an item the same summary.",
    )
