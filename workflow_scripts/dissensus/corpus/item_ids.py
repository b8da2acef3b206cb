"""Assigns each row of a source to an item."""

from collections.abc import Mapping
from hashlib import blake2b
from pathlib import Path

import pandas as pd

from dissensus.config import SINGLE_FILE_PART, ReaderConfig
from dissensus.config.sources import get_part_split
from dissensus.corpus.formats.file import SourceFile
from dissensus.io.text_normalization import normalize_whitespace
from dissensus.registries.layouts import LAYOUTS


def qualify_source_ids(
    rows: pd.DataFrame, files: Mapping[str, SourceFile], config: ReaderConfig
) -> pd.Series:
    """Return each row's id, prefixed with its split or file if ids restart in each."""
    ids = rows["id"]
    if len(files) == 1:
        return ids
    splits = rows["part"].map({part: get_part_split(part) for part in files})
    has_implicit_ids = LAYOUTS[config.layout].has_implicit_ids
    if splits.iloc[0] != SINGLE_FILE_PART and (
        has_implicit_ids or _has_restarting_ids(ids, rows["text"], splits)
    ):
        ids = splits + "-" + ids
    # Files that number the same texts differently are no batches, and get an error later.
    texts = rows.loc[rows["text"] != "", ["part", "text"]].drop_duplicates()["text"]
    if _has_restarting_ids(ids, rows["text"], rows["part"]) and texts.duplicated().mean() < 0.25:
        stems = {part: Path(file.name).with_suffix("").as_posix() for part, file in files.items()}
        ids = rows["part"].map(stems) + "-" + ids
    return ids.where(rows["id"] != "", "")


def compute_content_ids(rows: pd.DataFrame, config: ReaderConfig) -> pd.Series:
    """Hash each row's prefix, text and context, so that adding or moving rows changes no id."""
    ids = _hash_texts(rows["prefix"] + "\0" + rows["text"] + "\0" + rows["context"])
    if LAYOUTS[config.layout].has_row_per_vote or config.merge_duplicates:
        if not config.group:
            return ids
        groups = rows["group"].where((rows["group"] != "") & (rows["text"] != ""))
        has_several_groups = groups.groupby(ids).transform("nunique") > 1
        return ids.mask(has_several_groups, _hash_texts(ids + rows["group"]))
    # The nth occurrence of a text is the same item in all files of a split.
    keys = rows[["group"]].assign(id=ids, split=rows["part"].str.replace(r"-\d+", "", regex=True))
    keys["occurrence"] = keys.groupby(["id", "group", rows["part"]], sort=False).cumcount()
    numbers = (~keys.duplicated()).groupby(ids).cumsum()
    numbers = numbers.groupby([keys[name] for name in keys], sort=False).transform("first")
    return ids.where(numbers == 1, ids + "-" + numbers.astype("str"))


def _has_restarting_ids(ids: pd.Series, texts: pd.Series, scopes: pd.Series) -> bool:
    """Return whether most of the ids that occur in two `scopes` have different texts there."""
    items = pd.DataFrame({"id": ids, "text": texts, "scope": scopes})[texts != ""]
    items = items.drop_duplicates(["scope", "id"])
    return bool(items.duplicated(["id", "text"]).sum() < items.duplicated("id").sum() / 2)


def _hash_texts(texts: pd.Series) -> pd.Series:
    codes, unique_texts = pd.factorize(texts)
    digests = [
        blake2b(normalize_whitespace(text).encode(), digest_size=8).hexdigest()
        for text in unique_texts
    ]
    return pd.Series(pd.array(digests, dtype="str")[codes], texts.index)
