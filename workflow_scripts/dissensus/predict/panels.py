"""Finds the annotators of each row of an input file."""

import pkgutil
from dataclasses import replace
from pathlib import Path

from dissensus.config import SINGLE_FILE_PART, ReaderConfig
from dissensus.corpus.formats.file import find_column_indices
from dissensus.corpus.formats.records import iter_json_records
from dissensus.corpus.items import read_items
from dissensus.errors import UserError
from dissensus.io.storage import read_parquet
from dissensus.io.text_normalization import normalize_key
from dissensus.predict.input_file import InputFile, find_first_column
from dissensus.predict.schema import Bundle
from dissensus.registries.layouts import LAYOUTS


def attach_panels(
    input_file: InputFile, reader: ReaderConfig | None, annotator_column: str | None
) -> InputFile:
    """Return `input_file` with its annotators, if it names any. `reader` read the training file."""
    if annotator_column:
        find_column_indices(input_file.source, input_file.header, [annotator_column])
        return replace(input_file, annotator_column=annotator_column)
    if config := _select_layout(input_file, reader):
        items = read_items({SINGLE_FILE_PART: input_file.source}, config)
        if any(items["annotators"].map(len)):
            return replace(
                input_file, panels=dict(zip(items["row"], items["annotators"], strict=True))
            )
    names = [reader.annotator if reader else None, "annotator", "annotator_id"]
    return replace(input_file, annotator_column=find_first_column(input_file.header, names))


def _select_layout(input_file: InputFile, reader: ReaderConfig | None) -> ReaderConfig | None:
    """Return the config that reads the file, if its rows can have several annotators each."""
    (text,) = input_file.columns_by_part["text"]
    if reader and not LAYOUTS[reader.layout].has_row_per_vote:
        vote_columns = [(reader.annotator or "").partition(".")[0], *reader.votes]
        if find_first_column(input_file.header, vote_columns):
            item_keys: dict[str, object] = {"id": None, "text": text, "context": [], "prefix": []}
            return reader.model_copy(update=item_keys | {"merge_duplicates": False})
    if input_file.source.is_json:
        _, record = next(iter_json_records(input_file.source), (0, {}))
        for layout in reversed(LAYOUTS.values()):
            if layout.matches_record and pkgutil.resolve_name(layout.matches_record)(record):
                return ReaderConfig(layout=layout.name, text=text)
        if "annotators" in record:  # a LeWiDi test split without its labels
            return ReaderConfig(layout="lewidi", text=text)
    return None


def add_pseudonyms(bundle: Bundle, path: Path) -> Bundle:
    """Return `bundle` with the pseudonyms of a dataset's pseudonyms.parquet."""
    try:
        table = read_parquet(path)
        ids, pseudonyms = table["annotator_id"].map(normalize_key), table["pseudonym"]
    except (OSError, ValueError, KeyError):
        raise UserError(
            f"--pseudonyms must name results/data/DATASET/pseudonyms.parquet; got {path}."
        ) from None
    return replace(bundle, pseudonyms=dict(zip(ids, pseudonyms, strict=True)))
