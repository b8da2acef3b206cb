"""`ParsedAnnotations`, the result of every layout's reader, and the functions that build it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import pandas as pd

from dissensus.config import ReaderConfig
from dissensus.corpus.formats.file import SourceFile
from dissensus.errors import UserError

MAX_VOTES = 10_000_000
# The keys of `ReaderConfig` whose columns describe an item, apart from its id.
ITEM_FIELDS = ("text", "context", "prefix", "group", "split")


@dataclass(frozen=True)
class ParsedAnnotations:
    """The content of one file. Every table is indexed by the row number in the file."""

    # Columns: id and `ITEM_FIELDS`. A reader that makes several rows of one gives them a unique
    # index, and their row number in the column row.
    rows: pd.DataFrame
    # Columns: value (a label, or a list of labels as JSON) and annotator ('' if unknown).
    # Optional: slot if the vote columns are anonymous, and reason for a vote that is set aside.
    votes: pd.DataFrame
    # The extra columns that the caller requested, aligned with `rows`.
    extra: pd.DataFrame


def list_required_columns(config: ReaderConfig, *other_columns: str | None) -> list[str]:
    """Return the columns that describe an item, then `other_columns`, without duplicates."""
    columns = [name for key in ("id", *ITEM_FIELDS) for name in get_columns(config, key)]
    return list(dict.fromkeys([*columns, *filter(None, other_columns)]))


def check_vote_count(file: SourceFile, vote_count: float) -> None:
    if vote_count > MAX_VOTES:
        raise UserError(
            f"{file.name} has {vote_count:,.0f} or more votes, and the limit is {MAX_VOTES:,}. "
            "Check the columns that the config names, or take a sample of the items."
        )


def build_vote_table(file: SourceFile, votes: Iterable[tuple[int, str, str]]) -> pd.DataFrame:
    """Convert (row number, annotator, value) tuples to `ParsedAnnotations.votes`."""
    table = pd.DataFrame(islice(votes, MAX_VOTES + 1), columns=["row", "annotator", "value"])
    check_vote_count(file, len(table))
    return table.astype({"row": int}).set_index("row").astype("str")


def build_annotations(
    table: pd.DataFrame, config: ReaderConfig, votes: pd.DataFrame, extra_columns: Sequence[str]
) -> ParsedAnnotations:
    """Combine `votes` with the item columns and the extra columns of `table`."""
    rows = pd.DataFrame(index=table.index)
    for key in ("id", *ITEM_FIELDS):
        rows[key] = join_columns(table, get_columns(config, key))
    return ParsedAnnotations(rows, votes, table[list(extra_columns)])


def join_columns(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Join each row's non-empty cells in `columns` with newlines."""
    texts = table[columns[0]] if columns else pd.Series("", table.index, dtype="str")
    for column in columns[1:]:
        texts = (texts + "\n" + table[column]).str.strip()
    return texts


def get_columns(config: ReaderConfig, key: str) -> list[str]:
    """Return the columns that the config key `key` names."""
    columns = getattr(config, key) or []
    return [columns] if isinstance(columns, str) else columns
