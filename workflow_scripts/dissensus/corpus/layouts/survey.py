"""The survey layout: a row per annotator, and a column per item, whose header is the text."""

import os
import re
from collections.abc import Sequence

import pandas as pd

from dissensus.config import ReaderConfig
from dissensus.corpus.formats import read_table
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.layouts.annotations import (
    ITEM_FIELDS,
    ParsedAnnotations,
    check_vote_count,
)

GRID_HEADER = re.compile(r"([^[]*)\[(.+)\]", re.DOTALL)  # Google Forms: QUESTION [ITEM]
MATRIX_SEPARATOR = " - "  # Qualtrics: QUESTION - ITEM, and ITEM - QUESTION in a loop
IMPORT_ID_PREFIX = '{"ImportId"'  # starts each cell of Qualtrics's third header row


def read_annotations(
    file: SourceFile, config: ReaderConfig, extra_columns: Sequence[str]
) -> ParsedAnnotations:
    columns = list(dict.fromkeys(filter(None, [config.annotator, *config.votes, *extra_columns])))
    table = read_table(file, columns)
    is_import_row = table.head(2).apply(lambda cells: cells.str.startswith(IMPORT_ID_PREFIX))
    import_rows = is_import_row.index[is_import_row.any(axis=1)]
    table = table.drop(import_rows)
    headers = config.votes
    if len(table) and (
        config.header_rows == 2 or len(import_rows) or _has_text_row(table[headers])
    ):
        headers, table = table[config.votes].iloc[0].tolist(), table.iloc[1:]
    texts_by_column = dict(zip(config.votes, _strip_questions(headers), strict=True))

    check_vote_count(file, (table[config.votes] != "").to_numpy().sum())
    cells = pd.concat(
        pd.DataFrame({"id": column, "value": table[column][table[column] != ""]})
        for column in config.votes
    ).sort_index(kind="stable")
    if config.annotator:
        annotators = table[config.annotator]
    else:
        annotators = table.index.to_series().map(file.format_location)
    rows = cells[["id"]].assign(**dict.fromkeys(ITEM_FIELDS, ""))
    rows["text"] = rows["id"].map(texts_by_column)
    votes = cells[["value"]].assign(annotator=annotators.loc[cells.index].array)
    return ParsedAnnotations(
        rows.astype("str").assign(row=cells.index).reset_index(drop=True),
        votes.astype("str").reset_index(drop=True),
        table.loc[cells.index, list(extra_columns)],
    )


def _has_text_row(table: pd.DataFrame) -> bool:
    """Return whether the first row has three or more values, none of which occurs again."""
    first_cells = table.iloc[0][table.iloc[0] != ""]
    is_repeated = table.iloc[1:].isin(first_cells.tolist()).to_numpy().any()
    return len(table) > 2 and len(first_cells) > 2 and first_cells.is_unique and not is_repeated


def _strip_questions(headers: Sequence[str]) -> list[str]:
    """Return the items' texts, without the question that a grid repeats in each header."""
    matches = [match for header in headers if (match := GRID_HEADER.fullmatch(header.strip()))]
    if len(matches) == len(headers) and len({match[2] for match in matches}) == len(headers):
        return [match[2].strip() for match in matches]
    prefix = _find_question_prefix(headers)
    headers = [header.removeprefix(prefix) for header in headers]
    suffix = _find_question_prefix([header[::-1] for header in headers])[::-1]
    return [header.removesuffix(suffix).strip() for header in headers]


def _find_question_prefix(headers: Sequence[str]) -> str:
    """Return what all `headers` start with, up to and including its last `MATRIX_SEPARATOR`."""
    prefix = os.path.commonprefix(list(filter(None, headers)))  # noqa: RUF071
    question, separator, _ = prefix.rpartition(MATRIX_SEPARATOR)
    return question + separator
