"""Expands a dataset's `source` to its files.

Each file is a *part*, named after its split, with a number if the split has several files.
"""

import glob
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from dissensus.config.base import UnknownKeysError
from dissensus.errors import format_value, suggest_closest_match

SPLITS = ("train", "dev", "test")
SINGLE_FILE_PART = "all"  # takes the place of the split in a source that has no files by split
ITEMS_PART = "items"
TRAITS_PART = "traits"
KEYS_BY_PART = {ITEMS_PART: "items_file", TRAITS_PART: "traits_file"}
DATA_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xlsm")
IGNORED_PREFIXES = (".", "~$")  # hidden files, and Excel's lock files
MAX_ARGUMENT_BYTES = 120_000  # Linux allows a command-line argument of 128 KiB


def is_remote(location: str) -> bool:
    return urlsplit(location).scheme in ("http", "https", "hf")


def get_part_split(part: str) -> str:
    """Return one of `SPLITS`, or `SINGLE_FILE_PART`."""
    return part.partition("-")[0]


def expand_source(source: Any, ignored_locations: Iterable[str | None]) -> dict[str, str]:
    """Return the location of each part. No glob or directory yields `ignored_locations`."""
    if isinstance(source, dict):
        if unknown := [split for split in source if split not in SPLITS]:
            raise UnknownKeysError({key: suggest_closest_match(key, SPLITS) for key in unknown})
        if not {"train", "test"} <= set(source):
            raise ValueError("files by split need `train` and `test`. Or give one file to split.")
        patterns_by_split = {split: source[split] for split in SPLITS if split in source}
    else:
        patterns_by_split = {SINGLE_FILE_PART: source}
    ignored_paths = {_resolve_path(location) for location in ignored_locations if location}
    parts = {}
    for split, value in patterns_by_split.items():
        patterns = value if isinstance(value, list) else [value]
        if not patterns or not all(isinstance(pattern, str) and pattern for pattern in patterns):
            raise ValueError(
                "give a path, glob or URL, a list of them, or {train: ..., dev: ..., test: ...}."
            )
        locations = [
            match for pattern in patterns for match in _expand_pattern(pattern, ignored_paths)
        ]
        paths = set()
        for number, location in enumerate(locations, 1):
            if (path := _resolve_path(location)) in paths:
                raise ValueError(f"{format_value(location)} is listed twice.")
            paths.add(path)
            parts[f"{split}-{number:06}" if len(locations) > 1 else split] = location
    _check_file_count(list(parts.values()))
    return parts


def get_file_names(locations: Mapping[str, str]) -> dict[str, str]:
    """Return each part's path below the directory that the files of its split have in common."""
    paths_by_split: dict[str, dict[str, Path]] = defaultdict(dict)
    for part, location in locations.items():
        path = unquote(urlsplit(location).path) if is_remote(location) else location
        absolute_path = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100
        paths_by_split[get_part_split(part)][part] = absolute_path
    names: dict[str, str] = {}
    for paths in paths_by_split.values():
        directory = os.path.commonpath([path.parent for path in paths.values()])
        names |= {part: path.relative_to(directory).as_posix() for part, path in paths.items()}
    return names


def _expand_pattern(pattern: str, ignored_paths: set[Path]) -> list[str]:
    """Return the matching files in natural order, or `pattern` itself if there is none."""
    path = Path(pattern).expanduser()
    if is_remote(pattern) or path.is_file():
        return [pattern]
    if path.is_dir():
        matches = [match for match in path.iterdir() if match.suffix.lower() in DATA_SUFFIXES]
    else:
        matches = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    locations = [
        str(match)
        for match in matches
        if match.is_file()
        and not match.name.startswith(IGNORED_PREFIXES)
        and match.resolve() not in ignored_paths
    ]
    return sorted(locations, key=_get_natural_sort_key) or [pattern]


def _check_file_count(locations: list[str]) -> None:
    # One argument of a job lists each file's path twice, with its part and its digest.
    byte_count = sum(2 * len(json.dumps(location)) + 100 for location in locations)
    if byte_count > MAX_ARGUMENT_BYTES:
        raise ValueError(
            f"there are {len(locations):,} files, and with paths of this length the limit is "
            f"{len(locations) * MAX_ARGUMENT_BYTES // byte_count:,}. Concatenate them, with a "
            "column for the annotator if each file is one annotator's."
        )


def _resolve_path(location: str) -> Path:
    return Path(location).expanduser().resolve()


def _get_natural_sort_key(location: str) -> tuple[str, str]:
    """Sort round2 before round10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), location.lower()), location
