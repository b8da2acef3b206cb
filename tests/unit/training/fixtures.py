"""Classifiers and runs for the tests of models/ and training/."""

import pandas as pd
import torch

from dissensus.config import EnsembleConfig, RunConfig, TrainingConfig
from dissensus.corpus.members import select_head_votes, select_member_votes
from dissensus.io.paths import ResultPaths, RunKey
from dissensus.io.storage import read_parquet, write_parquet
from dissensus.models.transformer import TransformerClassifier
from dissensus.tasks import build_task
from dissensus.training.run import fine_tune
from helpers import EXAMPLE
from helpers.corpora import read_example

CPU = torch.device("cpu")
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
TEXTS = ["ok", "the report is useless " * 12, "see my notes", "hello " * 5, "a", "we meet at ten"]
CONTEXTS = ["the budget", "sales says " * 20, "x", "call me later", "so", "the plan is new"]


def build_items(texts, context="", prefix=""):
    return pd.DataFrame({"text": texts, "context": context, "prefix": prefix})


def load_classifier(directory, device="cpu", class_names="ab", max_length=128):
    """Load a classifier with a random head, which is the same in every call."""
    torch.manual_seed(0)
    classifier = TransformerClassifier.load_trainable(
        directory, build_task(class_names), max_length
    )
    classifier.module.to(device)
    return classifier


def set_dropout(classifier, probability):
    for module in classifier.module.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = probability


def select_mode_votes(corpus, mode, **ensemble_options):
    """Return the `member_votes` that `fine_tune` takes for `mode`."""
    if mode == "ensemble":
        return select_member_votes(corpus.items, corpus.votes, EnsembleConfig(**ensemble_options))
    if mode == "annotator_heads":
        return select_head_votes(corpus.items, corpus.votes)
    return None


def train_example_run(pretrained_directory, mode, results_directory, device=CPU):
    """Train on the bundled example, and return its items and the `RunPaths`."""
    corpus, results = read_example(), ResultPaths(results_directory)
    write_parquet(results.get_dataset("example").items, corpus.items)
    key = RunKey("example", "tiny", mode, seed=0)
    config = TrainingConfig(epochs=8, learning_rate=0.003, patience=8)
    run, paths = RunConfig(**vars(key), training=config, keep_members=True), results.get_run(key)
    votes = select_mode_votes(corpus, mode, max_members=3)
    fine_tune(run, corpus.items, votes, pretrained_directory, device, paths.directory)
    return corpus.items, paths


def read_example_truth():
    """Return the generator's `kind` and `p_rude` for each item of the example, by `item_id`."""
    return pd.read_csv(EXAMPLE / "synthetic_truth.csv", index_col="id").rename_axis("item_id")


def read_rude_probabilities(paths):
    return read_parquet(paths.predictions).set_index("item_id")["p_rude"]
