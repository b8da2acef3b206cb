"""The wide layout: a row per item, and a column per annotator or slot. An empty cell is no vote."""

from collections.abc import Sequence

import pandas as pd

from dissensus.config import ReaderConfig
from dissensus.corpus.formats import read_table
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.layouts.annotations import (
    ParsedAnnotations,
    build_annotations,
    check_vote_count,
    list_required_columns,
)


def read_annotations(
    file: SourceFile, config: ReaderConfig, extra_columns: Sequence[str]
) -> ParsedAnnotations:
    columns = list_required_columns(config, *config.votes, *extra_columns)
    table = read_table(file, columns, [*config.votes, *config.skip])
    check_vote_count(file, (table[config.votes] != "").to_numpy().sum())
    vote_tables = []
    for slot, column in enumerate(config.votes, 1):
        values = table[column][table[column] != ""]
        voter = {"annotator": "", "slot": slot} if config.slots else {"annotator": column}
        vote_tables.append(pd.DataFrame({"value": values, **voter}))
    votes = pd.concat(vote_tables).sort_index(kind="stable")
    return build_annotations(table, config, votes, extra_columns)
