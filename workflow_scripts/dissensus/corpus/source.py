"""Concatenates a dataset's files, and joins the texts of `items_file` to them."""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from dissensus.config import SINGLE_FILE_PART, DatasetConfig, ReaderConfig
from dissensus.config.sources import ITEMS_PART, TRAITS_PART, get_part_split
from dissensus.corpus.exclusions import NOT_A_VOTE
from dissensus.corpus.formats import list_present_columns, read_table
from dissensus.corpus.formats.file import FILE_OPTION_KEYS, SourceFile
from dissensus.corpus.item_ids import compute_content_ids, qualify_source_ids
from dissensus.corpus.layouts.annotations import (
    ITEM_FIELDS,
    ParsedAnnotations,
    check_vote_count,
    get_columns,
    join_columns,
)
from dissensus.corpus.skips import find_skip_reasons
from dissensus.corpus.splits import parse_split_names
from dissensus.corpus.values import canonicalize_values, select_unique_values
from dissensus.errors import UserError, format_value, format_values
from dissensus.io.text_normalization import normalize_category, normalize_key
from dissensus.registries.layouts import LAYOUTS


@dataclass(frozen=True)
class Source:
    """Every table is indexed by the source index: a row's 0-based index across all files."""

    files: Mapping[str, SourceFile]  # by part
    rows: pd.DataFrame  # part, row, id, item_id, text, context, prefix, group, split
    votes: pd.DataFrame  # value, annotator, reason ('' unless skipped), and optionally slot
    extra: pd.DataFrame  # the extra columns that the caller requested
    has_ids: bool  # whether `item_id` comes from the files, and not from a hash of the content

    def format_location(self, source_index: int, /) -> str:
        file = self.files[self.rows["part"][source_index]]
        return file.format_location(self.rows["row"][source_index])


def build_source_files(
    paths: Mapping[str, str | Path], names: Mapping[str, str], config: ReaderConfig
) -> dict[str, SourceFile]:
    """Return the file of each part, from its path and its display name."""
    options = config.model_dump(include=set(FILE_OPTION_KEYS))
    return {part: SourceFile(Path(path), names[part], **options) for part, path in paths.items()}


def build_dataset_files(config: DatasetConfig) -> dict[str, SourceFile]:
    """Return the files of a dataset that has no download, as `read_source` takes them."""
    paths = {part: Path(location).expanduser() for part, location in config.locations.items()}
    paths.pop(TRAITS_PART, None)
    return build_source_files(paths, config.get_file_names(), config)


def read_source(
    files: Mapping[str, SourceFile], config: ReaderConfig, extra_columns: Sequence[str] = ()
) -> Source:
    """Read the votes in `files`, and the items' fields from the part `ITEMS_PART` if it exists."""
    vote_files = {part: file for part, file in files.items() if part != ITEMS_PART}
    if ITEMS_PART in files:
        items_file = replace(files[ITEMS_PART], sheet=None)
        source = _read_with_items_file(vote_files, items_file, config, extra_columns)
    else:
        source = _read_vote_files(vote_files, config, extra_columns)
    if source.has_ids:
        _check_missing_ids(source, config)
        source.rows["item_id"] = qualify_source_ids(source.rows, vote_files, config)
    else:
        source.rows["item_id"] = compute_content_ids(source.rows, config)
    source.votes["annotator"] = canonicalize_values(source.votes["annotator"], normalize_key)
    return source


def list_vote_columns(config: ReaderConfig) -> frozenset[str]:
    """Return the columns that a file of unlabelled items need not have."""
    return frozenset(filter(None, [config.label, config.annotator, *config.votes, *config.skip]))


def _read_vote_files(
    files: Mapping[str, SourceFile], config: ReaderConfig, extra_columns: Sequence[str]
) -> Source:
    read_annotations = pkgutil.resolve_name(LAYOUTS[config.layout].read)
    columns = list(dict.fromkeys([*extra_columns, *config.skip]))
    annotators_by_part = _get_file_annotators(files) if config.annotator_per_file else {}
    row_tables, vote_tables, extra_tables = [], [], []
    row_count = vote_count = 0
    for part, file in _mark_optional_columns(files, config).items():
        annotations: ParsedAnnotations = read_annotations(file, config, columns)
        rows, votes = annotations.rows, annotations.votes
        votes = votes.set_axis(rows.index.get_indexer(votes.index))
        votes["reason"] = find_skip_reasons(votes, annotations.extra, config.skip)
        if part in annotators_by_part:
            votes["annotator"] = annotators_by_part[part]
        if (votes["value"] == "").all():  # unlabelled, even if an empty cell is the empty set
            votes["reason"] = votes["reason"].replace("", NOT_A_VOTE)
        split = get_part_split(part)
        if split == SINGLE_FILE_PART:
            split = parse_split_names(file, rows["split"])
        row_tables.append(rows.assign(part=part, row=rows.get("row", rows.index), split=split))
        vote_tables.append(votes.set_axis(votes.index + row_count))
        extra_tables.append(annotations.extra[list(extra_columns)])
        row_count, vote_count = row_count + len(rows), vote_count + len(votes)
        check_vote_count(replace(file, name=f"With {file.name}, the source"), vote_count)
    return Source(
        files,
        pd.concat(row_tables, ignore_index=True),
        pd.concat(vote_tables),
        pd.concat(extra_tables, ignore_index=True),
        has_ids=bool(config.id) or LAYOUTS[config.layout].has_implicit_ids,
    )


def _mark_optional_columns(
    files: Mapping[str, SourceFile], config: ReaderConfig
) -> dict[str, SourceFile]:
    """Let a file lack `votes` and `skip` columns that another has, and a test file all votes."""
    columns = [*config.votes, *config.skip] if len(files) > 1 else []
    columns_by_part = {
        part: set(list_present_columns(file, columns)) if columns else set()
        for part, file in files.items()
    }
    known_columns = set().union(*columns_by_part.values())
    marked_files = {}
    for part, file in files.items():
        optional_columns = known_columns | file.optional_columns
        if get_part_split(part) == "test":
            optional_columns |= _find_unlabelled_columns(file, config)
        elif config.votes and columns and columns_by_part[part].isdisjoint(config.votes):
            optional_columns -= set(config.votes)
        marked_files[part] = replace(file, optional_columns=frozenset(optional_columns))
    return marked_files


def _find_unlabelled_columns(file: SourceFile, config: ReaderConfig) -> set[str]:
    """Return `list_vote_columns` if `file` has no column of labels."""
    label_columns = [config.label] if config.label else config.votes
    is_labelled = not label_columns or list_present_columns(file, label_columns)
    return set() if is_labelled else set(list_vote_columns(config))


def _get_file_annotators(files: Mapping[str, SourceFile]) -> dict[str, str]:
    """Return each file's stem, or its directory if all files of its split have the same stem."""
    annotators: dict[str, str] = {}
    for split in set(map(get_part_split, files)):
        paths = {part: Path(files[part].name) for part in files if get_part_split(part) == split}
        stems = {path.stem for path in paths.values()}
        if len(stems) == len(paths):
            annotators |= {part: path.stem for part, path in paths.items()}
        elif len(stems) == 1:
            annotators |= {part: path.parent.as_posix() for part, path in paths.items()}
        else:
            raise UserError(
                f"With `annotator_per_file`, either the files' names or their directories must "
                f"identify the annotators, but both vary in {format_values(paths.values(), 4)}. "
                "Rename the files, or add a column for `annotator`."
            )
    return annotators


def _read_with_items_file(
    files: Mapping[str, SourceFile],
    items_file: SourceFile,
    config: ReaderConfig,
    extra_columns: Sequence[str],
) -> Source:
    """Read `text` from `items_file`, and each other field or extra column that it has."""
    columns_by_key = {key: get_columns(config, key) for key in ITEM_FIELDS}
    item_columns = [column for columns in columns_by_key.values() for column in columns]
    id_columns = [config.items_id] if config.items_id else [config.id or "id", "id"]
    present = list_present_columns(items_file, [*id_columns, *item_columns, *extra_columns])
    id_column = next((column for column in id_columns if column in present), id_columns[0])
    columns_by_key = {
        key: columns
        for key, columns in columns_by_key.items()
        if key == "text" or not set(columns).isdisjoint(present)
    }
    item_extras = [column for column in extra_columns if column in present]
    item_columns = [column for columns in columns_by_key.values() for column in columns]
    table = read_table(items_file, list(dict.fromkeys([id_column, *item_columns, *item_extras])))

    vote_config = config.model_copy(update=dict.fromkeys(columns_by_key))
    vote_extras = [column for column in extra_columns if column not in present]
    source = _read_vote_files(files, vote_config, vote_extras)
    # A program that reads ids as numbers saves 7 as 7.0.
    item_ids, vote_ids = table[id_column], source.rows["id"]
    unique_vote_ids = set(vote_ids.unique()) - {""}
    if not unique_vote_ids <= set(item_ids):
        item_ids = item_ids.map(normalize_category)
        vote_ids = vote_ids.map({key: normalize_category(key) for key in vote_ids.unique()})
    if set(vote_ids.unique()).isdisjoint(item_ids):
        raise UserError(
            f"{items_file.name} has none of the items under {format_value(id_column)}. It has "
            f"{format_values(item_ids[:3])}, and the votes have {format_values(vote_ids[:3])}. "
            "Set `id` and `items_id` to the two columns of item ids.",
            config_keys=("id", "items_id"),
        )

    def join_field(name: str, values: pd.Series) -> pd.Series:
        remedy = "Give each item one row."
        values = select_unique_values(
            items_file.format_location,
            values.where(item_ids != "", ""),
            item_ids,
            "item",
            name,
            remedy,
        )
        return vote_ids.map(values).fillna("")

    for key, columns in columns_by_key.items():
        values = join_columns(table, columns)
        if key == "split":
            values = parse_split_names(items_file, values)
        source.rows[key] = join_field(key, values)
    for column in item_extras:
        source.extra[column] = join_field(column, table[column])
    return replace(source, has_ids=True)


def _check_missing_ids(source: Source, config: ReaderConfig) -> None:
    is_missing = (source.rows["id"] == "") & (source.rows["text"] != "")
    if is_missing.any():
        raise UserError(
            f"{source.format_location(is_missing.idxmax())} has a text and nothing under "
            f"{format_value(config.id or 'id')}. Fill it in, or remove `id` to identify items by "
            "their text.",
            config_keys=("id",),
        )
