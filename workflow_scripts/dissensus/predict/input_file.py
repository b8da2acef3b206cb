"""Reads the file of texts of `dissensus predict` in chunks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, chain, islice

import pandas as pd

from dissensus.config import SINGLE_FILE_PART, InputColumns, ReaderConfig
from dissensus.corpus.formats import read_header, read_rows
from dissensus.corpus.formats.delimited import MAX_HEADER_ROW
from dissensus.corpus.formats.file import (
    Row,
    SourceFile,
    find_column_indices,
    open_text,
)
from dissensus.corpus.formats.records import (
    Record,
    iter_json_records,
    iter_record_rows,
    list_record_fields,
)
from dissensus.corpus.items import read_items
from dissensus.corpus.layouts import label_studio
from dissensus.corpus.layouts.annotations import join_columns
from dissensus.corpus.layouts.lewidi import KNOWN_TEXT_PARTS, parse_text_parts
from dissensus.errors import UserError, format_values
from dissensus.io.text_normalization import normalize_key

CHUNK_ROW_COUNT = 512

type RowReader = Callable[[Sequence[str]], Iterator[Row]]  # yields the cells of the given columns


class MissingTextError(UserError):
    """The file has no column for the model's text."""


@dataclass(frozen=True)
class InputFile:
    source: SourceFile
    read_rows: RowReader
    header: list[str]
    columns_by_part: dict[str, list[str]]  # for "text", "context" and "prefix"
    id_column: str | None
    copied_columns: list[str]  # copied to the output
    annotator_column: str | None = None
    # The annotators by row number, where they are not in one column.
    panels: Mapping[int, list[str]] | None = None

    def iter_chunks(self) -> Iterator[pd.DataFrame]:
        """Yield up to `CHUNK_ROW_COUNT` rows at a time, indexed by their numbers in the file."""
        names = chain(self.copied_columns, *self.columns_by_part.values(), [self.annotator_column])
        columns = list(dict.fromkeys(filter(None, names)))
        rows = self.read_rows(columns)
        # Concatenated files repeat the header. With one column, such a row may be a text.
        if len(columns) > 1:
            header = list(map(normalize_key, columns))
            rows = (row for row in rows if list(map(normalize_key, row[1])) != header)
        chunks = batched(rows, CHUNK_ROW_COUNT)
        if not (first_chunk := next(chunks, None)):
            raise UserError(f"{self.source.name} has no rows of data.")
        for chunk in chain([first_chunk], chunks):
            row_numbers, cells = zip(*chunk, strict=True)
            yield pd.DataFrame(cells, list(row_numbers), columns, dtype="str")

    def build_items(self, chunk: pd.DataFrame) -> pd.DataFrame:
        """Return the model's input for each row of `chunk`, whose cells are not yet stripped."""
        stripped = chunk.apply(lambda column: column.str.strip())
        parts = self.columns_by_part.items()
        items = pd.DataFrame({part: join_columns(stripped, columns) for part, columns in parts})
        # A row without annotators gets the empty name, and so the population's prediction.
        if self.annotator_column:
            items["annotators"] = [[name] for name in stripped[self.annotator_column]]
        elif self.panels is not None:
            items["annotators"] = [self.panels.get(row) or [""] for row in chunk.index]
        return items


def open_input_file(
    source: SourceFile,
    training_columns: InputColumns,
    overrides: Mapping[str, Sequence[str] | None],
    keep: Sequence[str] | None = None,
    items: pd.DataFrame | None = None,
) -> InputFile:
    """Read the header of `source`, and resolve the columns of each part of the model's input.

    A part uses its `overrides`, or else `training_columns`, or else the column with its name.
    `items` are read instead of the rows of `source`, for a layout that has no row per item.
    """
    if not source.path.is_file():
        raise UserError(f"The input file {source.path} does not exist or is not a file.")
    defaults = {
        "text": [str(training_columns.text)],
        "context": training_columns.context,
        "prefix": training_columns.prefix,
    }
    candidates = [name for part in defaults for name in overrides[part] or [*defaults[part], part]]
    row_reader: RowReader
    is_plain_text = False
    if items is not None:
        header, row_reader = ["item_id", "text"], partial(_iter_table_rows, items)
    elif source.is_json:
        header = list(list_record_fields(_iter_records(source)))
        row_reader = partial(_iter_json_rows, source)
        defaults |= _find_lewidi_parts(header, defaults)
    elif source.suffix == ".txt" and not overrides["text"] and not _is_table(source, candidates):
        header, row_reader, is_plain_text = ["text"], lambda _: _iter_lines(source), True
    else:
        header = [name for name, _ in read_header(source, candidates)]
        row_reader = partial(read_rows, source)
    header_keys = set(map(normalize_key, header))

    columns_by_part = {}
    for part, default in defaults.items():
        missing = [name for name in default if normalize_key(name) not in header_keys]
        if (override := overrides[part]) is not None:
            columns_by_part[part] = list(override)
        elif not missing:
            columns_by_part[part] = list(default)
        elif missing == default and part in header_keys:
            columns_by_part[part] = [part]
        else:
            content = f"only {format_values(filter(None, header))}"
            if is_plain_text:
                content = "one text per line"
            alternative = "" if part == "text" else f", or pass --{part} alone to omit it"
            raise (MissingTextError if part == "text" else UserError)(
                f"The model reads its {part} from {format_values(missing)}, and {source.name} has "
                f"{content}. Name the column with --{part}{alternative}."
            )
    id_column = find_first_column(header, [training_columns.id, "id", "item_id"])
    if keep is None:
        keep = [*filter(None, [id_column]), *columns_by_part["text"]]
    # Raises an error for an unknown column before the model is loaded.
    find_column_indices(source, header, list(chain(keep, *columns_by_part.values())))
    copied_columns = list(dict.fromkeys(keep))
    return InputFile(source, row_reader, header, columns_by_part, id_column, copied_columns)


def open_survey(
    source: SourceFile,
    config: ReaderConfig,
    training_columns: InputColumns,
    overrides: Mapping[str, Sequence[str] | None],
    keep: Sequence[str] | None,
) -> InputFile:
    """Open a file with an item in each column. Its rows are then the items, numbered from 1."""
    items = read_items({SINGLE_FILE_PART: source}, config)
    input_file = open_input_file(source, training_columns, overrides, keep, items)
    return replace(input_file, panels=dict(enumerate(items["annotators"], 1)))


def find_first_column(header: Sequence[str], names: Sequence[str | None]) -> str | None:
    header_keys = set(map(normalize_key, header))
    return next((name for name in names if name and normalize_key(name) in header_keys), None)


def _find_lewidi_parts(
    header: Sequence[str], defaults: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """Return the columns of a LeWiDi text of several parts, unless `defaults` has the text's."""
    header_keys = set(map(normalize_key, header))
    if not find_first_column(header, defaults["text"]):
        for text, *context in KNOWN_TEXT_PARTS:
            if context and header_keys >= {text, *context}:
                # The part's own name stands for columns that the training config did not name.
                is_unnamed = defaults["context"] == ["context"]
                return {"text": [text], "context": context if is_unnamed else defaults["context"]}
    return {}


def _iter_table_rows(items: pd.DataFrame, columns: Sequence[str]) -> Iterator[Row]:
    return enumerate(items[list(columns)].to_numpy().tolist(), 1)


def _iter_json_rows(source: SourceFile, columns: Sequence[str]) -> Iterator[Row]:
    return iter_record_rows(source, _iter_records(source), columns)


def _iter_lines(source: SourceFile) -> Iterator[Row]:
    with open_text(source) as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                yield number, [line.removesuffix("\n")]


def _iter_records(source: SourceFile) -> Iterator[Record]:
    """Yield the JSON records, with the fields of LeWiDi's `text` and Label Studio's `data`."""
    for number, record in iter_json_records(source):
        text_parts = parse_text_parts(record.pop("text")) if "text" in record else {}
        data = record["data"] if label_studio.matches_record(record) else {}
        yield number, text_parts | record | data


def _is_table(source: SourceFile, column_names: Sequence[str]) -> bool:
    """Return whether a .txt file is tab-separated, or has one of `column_names` in a header."""
    if all("\t" in line for _, (line,) in islice(_iter_lines(source), MAX_HEADER_ROW)):
        return True
    header = read_header(replace(source, quotes=False), column_names)
    header_keys = {normalize_key(name).strip('"') for name, _ in header}
    return not header_keys.isdisjoint(map(normalize_key, column_names))
