"""Reads the items' slices and the annotators' traits."""

import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dissensus.config import MetadataConfig, ReaderConfig
from dissensus.config.sources import TRAITS_PART, get_file_names
from dissensus.corpus.formats import list_present_columns, read_table
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.pseudonyms import get_pseudonyms
from dissensus.corpus.source import Source, read_source
from dissensus.corpus.values import canonicalize_values, select_unique_values
from dissensus.errors import UserError, format_values
from dissensus.io.text_normalization import normalize_category, normalize_key

# Missing values as pandas and Prolific write them. NA is not one: it may be North America.
UNKNOWN_TRAITS = ("nan", "null", "<na>", "n/a", "#n/a", "data_expired", "consent_revoked")
# An object keyed by id has the column `id`.
TRAITS_ID_COLUMNS = ("annotator_id", "annotator", "id")


def read_metadata(
    files: Mapping[str, SourceFile],
    reader_config: ReaderConfig,
    config: MetadataConfig,
    items: pd.DataFrame,
    votes: pd.DataFrame,
    pseudonyms: pd.DataFrame | None = None,
    traits_path: Path | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a table of items and a table of annotators. An unknown value is NaN.

    The first has `item_id` and `slice_<column>`, the second `annotator_id`, `pseudonym` and
    `trait_<column>`. `traits_path` is the download of a remote `traits_file`.
    """
    slices = items[["item_id"]]
    annotators = get_pseudonyms(votes, pseudonyms).reset_index()
    source_traits = [] if config.traits_file else config.traits

    if columns := list(dict.fromkeys([*config.slices, *source_traits])):
        source = read_source(files, reader_config, columns)
        slices = _add_slices(slices, source, config.slices)
        if source_traits:
            annotator_ids = source.votes["annotator"]
            annotators = _add_traits(
                annotators, source.extra, annotator_ids, config, source.format_location
            )

    if config.traits_file:
        path = traits_path or Path(config.traits_file).expanduser()
        name = get_file_names({TRAITS_PART: config.traits_file})[TRAITS_PART]
        file = replace(next(iter(files.values())), path=path, name=name, sheet=None)
        id_column = config.traits_id or _find_id_column(file, reader_config.annotator)
        traits = read_table(file, list(dict.fromkeys([id_column, *config.traits])))
        annotator_ids = _match_annotator_ids(file, traits[id_column], annotators["annotator_id"])
        annotators = _add_traits(annotators, traits, annotator_ids, config, file.format_location)
    return slices, annotators


def _add_slices(items: pd.DataFrame, source: Source, columns: Sequence[str]) -> pd.DataFrame:
    """Return `items` with `slice_<column>` for each of `columns`."""
    item_ids = source.rows["item_id"]
    is_kept = pd.Index(items["item_id"]).get_indexer(item_ids) >= 0
    remedy = "A slice describes an item. Make the values equal, or list the column under `traits`."
    slices = {}
    for column in columns:
        values = canonicalize_values(source.extra[column].where(is_kept, ""), normalize_category)
        values = select_unique_values(
            source.format_location, values, item_ids, "item", column, remedy
        )
        slices[f"slice_{column}"] = items["item_id"].map(values[values != ""]).astype("str")
    return items.assign(**slices)


def _add_traits(
    annotators: pd.DataFrame,
    table: pd.DataFrame,
    annotator_ids: pd.Series,
    config: MetadataConfig,
    format_location: Callable[[int], str],
) -> pd.DataFrame:
    """Return `annotators` with `trait_<column>`. `annotator_ids` is aligned with `table`."""
    remedy = "Make the values equal, or list a value that means unknown under `unknown_traits`."
    traits = {}
    for column in config.traits:
        values = _clear_unknown_values(table[column], [*config.unknown_traits, *UNKNOWN_TRAITS])
        values = canonicalize_values(values, normalize_category).mask(annotator_ids == "", "")
        values = select_unique_values(
            format_location, values, annotator_ids, "annotator", column, remedy
        )
        known_values = values[values != ""]
        traits[f"trait_{column}"] = annotators["annotator_id"].map(known_values).astype("str")
    return annotators.assign(**traits)


def _find_id_column(file: SourceFile, annotator_column: str | None) -> str:
    candidates = list(filter(None, [annotator_column, *TRAITS_ID_COLUMNS]))
    if columns := list_present_columns(file, candidates):
        return columns[0]
    raise UserError(
        f"{file.name} has none of the columns {format_values(candidates)}. Set `traits_id` to its "
        "column of annotator ids."
    )


def _match_annotator_ids(file: SourceFile, file_ids: pd.Series, vote_ids: pd.Series) -> pd.Series:
    """Return `file_ids` spelled as in `vote_ids`. Raise `UserError` if they have none in common."""
    ids_by_key = {normalize_key(annotator_id): annotator_id for annotator_id in vote_ids}
    # LeWiDi's MultiPICo has Ann7 in its votes, and 7 in its annotator file.
    prefixes = {key.rstrip(string.digits) for key in ids_by_key}
    if len(prefixes) == 1 and file_ids.str.isdigit().all():
        prefix = prefixes.pop()
        ids_by_key = {key.removeprefix(prefix): name for key, name in ids_by_key.items()}
    matched_ids = file_ids.map(lambda file_id: ids_by_key.get(normalize_key(file_id), file_id))
    if not vote_ids.isin(matched_ids).any():
        raise UserError(
            f"{file.name} has none of the annotators under {file_ids.name!r}. It has "
            f"{format_values(matched_ids, 3)}, and the votes have {format_values(vote_ids, 3)}. "
            "Set `traits_id` to the column of annotator ids."
        )
    return matched_ids


def _clear_unknown_values(values: pd.Series, unknown_values: Sequence[str]) -> pd.Series:
    unknown_keys = set(map(normalize_category, unknown_values))
    spellings = [value for value in values.unique() if normalize_category(value) in unknown_keys]
    return values.mask(values.isin(spellings), "")
