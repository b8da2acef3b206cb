"""Small files of votes, and reading them as the workflow does."""

import csv
from pathlib import Path

import pandas as pd

from dissensus.config import SINGLE_FILE_PART, DatasetConfig, ReaderConfig
from dissensus.corpus.disaggregate import build_corpus
from dissensus.corpus.source import build_dataset_files, build_source_files
from helpers import EXAMPLE

HEADER = ["id", "text", "who", "label"]
LONG = {"layout": "long", "id": "id", "text": "text", "annotator": "who", "label": "label"}


def build_vote_rows(items=60):
    """Return three votes per item, of which item n has n % 4 for "yes"."""
    return [
        [f"{n:03}", f"message number {n}", f"worker {w}", "yes" if w < n % 4 else "no"]
        for n in range(items)
        for w in range(3)
    ]


def write_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def read_corpus(source, **settings):
    config = ReaderConfig(**settings)
    paths = source if isinstance(source, dict) else {SINGLE_FILE_PART: source}
    names = {part: path.name for part, path in paths.items()}
    return build_corpus(build_source_files(paths, names, config), config)


def read_dataset(source, **settings):
    """Read a dataset's entry, whose `source` may be a path, a glob or a list."""
    config = DatasetConfig(source=str(source) if isinstance(source, Path) else source, **settings)
    return build_corpus(build_dataset_files(config), config)


def read_rows(directory, rows, header=HEADER, **settings):
    return read_corpus(write_csv(directory / "votes.csv", [header, *rows]), **LONG | settings)


def read_example():
    columns = {"text": "message", "annotator": "annotator"}
    return read_corpus(EXAMPLE / "synthetic_votes.csv", **LONG | columns)


def assert_same_corpus(corpus, expected):
    pd.testing.assert_frame_equal(corpus.items, expected.items)
    pd.testing.assert_frame_equal(corpus.votes, expected.votes)


def count_set_aside(corpus):
    return corpus.set_aside.groupby(["kind", "reason"]).size().to_dict()
