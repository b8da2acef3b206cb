"""Runs `dissensus init`, and reads the corpora that its config describes."""

from pathlib import Path

from dissensus.cli import main
from dissensus.config.loading import load_config
from dissensus.corpus.disaggregate import build_corpus
from dissensus.corpus.source import build_dataset_files
from dissensus.tasks.votes import get_class_names


def run_init_command(*arguments):
    """Run `dissensus init` in the working directory, and return its datasets by name."""
    main(["init", *map(str, arguments), "--force"])
    config = load_config([Path("study.yaml")])
    return {name: config.datasets[name] for name in config.study.datasets}


def count_corpus(dataset):
    """Return the numbers of items, annotators and votes, and each class's number of votes."""
    corpus = build_corpus(build_dataset_files(dataset), dataset)
    items, votes = corpus.items, corpus.votes
    class_counts = {name: int(items[f"n_{name}"].sum()) for name in get_class_names(items)}
    return (len(items), votes["annotator_id"].nunique(), len(votes)), class_counts
