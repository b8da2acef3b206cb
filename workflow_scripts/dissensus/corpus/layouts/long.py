"""The long layout: a row per vote."""

from collections.abc import Sequence

import pandas as pd

from dissensus.config import ReaderConfig
from dissensus.corpus.formats import read_table
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.layouts.annotations import (
    ParsedAnnotations,
    build_annotations,
    list_required_columns,
)


def read_annotations(
    file: SourceFile, config: ReaderConfig, extra_columns: Sequence[str]
) -> ParsedAnnotations:
    columns = list_required_columns(config, config.label, config.annotator, *extra_columns)
    table = read_table(file, columns, [str(config.label), *config.skip])
    annotators = table[config.annotator] if config.annotator else ""
    votes = pd.DataFrame({"value": table[config.label], "annotator": annotators})
    return build_annotations(table, config, votes, extra_columns)
