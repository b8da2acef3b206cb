"""Derives a dataset's `source` and name from the paths that `init` is given."""

import glob
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dissensus.config import SINGLE_FILE_PART, SPLITS
from dissensus.config.sources import DATA_SUFFIXES, expand_source
from dissensus.corpus.splits import SPLIT_SPELLINGS
from dissensus.errors import UserError

MAX_LISTED_FILES = 10  # more files are written as a glob, if one matches exactly those
SPLIT_PATTERN = re.compile(f"(?<![a-z])({'|'.join(filter(None, SPLIT_SPELLINGS))})(?![a-z])", re.I)


def expand_paths(paths: Sequence[Path]) -> list[Path]:
    """Return the files of `paths`. A single x_train.csv adds x_dev.csv and x_test.csv beside it."""
    files: list[Path] = []
    for path in paths:
        # Some tools export a subdirectory per annotator.
        nested_pattern = str(Path(glob.escape(str(path)), "*", "*"))
        if path.is_file():
            files.append(path)
        elif matches := _list_data_files(str(path)) or _list_data_files(nested_pattern):
            files += matches
        elif path.is_dir():
            raise UserError(f"The directory {path} has no {', '.join(DATA_SUFFIXES)} file.")
        else:
            raise UserError(f"There is no file {path.absolute()}.")
    if len(paths) == 1 and paths[0].is_file():
        pattern = _mask_split_name(paths[0])
        siblings = [path for path in paths[0].parent.iterdir() if _mask_split_name(path) == pattern]
        return files if SINGLE_FILE_PART in group_by_split(siblings) else sorted(siblings)
    return list({path.resolve(): path for path in files}.values())


def group_by_split(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """Return the files by split if each is named after one, train and test among them."""
    paths_by_split = defaultdict(list)
    for path in paths:
        spellings = SPLIT_PATTERN.findall(path.name) or SPLIT_PATTERN.findall(path.parent.name)
        paths_by_split[SPLIT_SPELLINGS[spellings[-1].lower()] if spellings else ""].append(path)
    if "" in paths_by_split or not {"train", "test"} <= set(paths_by_split):
        return {SINGLE_FILE_PART: list(paths)}
    return {split: paths_by_split[split] for split in SPLITS if split in paths_by_split}


def format_source(paths: Sequence[Path]) -> Any:
    """Return the value of `source` for the files of votes `paths`."""
    locations = {split: _format_paths(files) for split, files in group_by_split(paths).items()}
    return locations.get(SINGLE_FILE_PART, locations)


def derive_dataset_name(paths: Sequence[Path]) -> str:
    """Return a name from the words that the file names share, or else from their directory."""
    first_words, *other_words = (re.findall("[a-z0-9]+", path.stem.lower()) for path in paths)
    words = [word for word in first_words if all(word in other for other in other_words)]
    if other_words and not words:
        words = re.findall("[a-z0-9]+", paths[0].resolve().parent.name.lower())
    return "_".join(words)[:60] or "mine"


def _list_data_files(pattern: str) -> list[Path]:
    """Return the data files that a directory or a glob stands for as a `source`."""
    paths = map(Path, expand_source(pattern, []).values())
    return [path for path in paths if path.suffix.lower() in DATA_SUFFIXES and path.is_file()]


def _format_paths(paths: Sequence[Path]) -> str | list[str]:
    if len(paths) == 1:
        return str(paths[0])
    directory, pattern = paths[0].parent, f"*{paths[0].suffix}"
    if len(paths) > MAX_LISTED_FILES and set(directory.glob(pattern)) == set(paths):
        return str(Path(glob.escape(str(directory)), pattern))
    return list(map(str, paths))


def _mask_split_name(path: Path) -> str:
    return SPLIT_PATTERN.sub("\0", path.name)
