"""Dev scores of the default recipe on soft labels, beside changes to it. Test items are never read.

    python benchmarks/recipe.py ITEMS --items 350 --changes learning_rate=1e-4 warmup=0

A seed chooses the sample of training items too, and is the same for every recipe.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from dissensus.config import TrainingConfig
from dissensus.io.storage import read_parquet
from dissensus.models.devices import lease_device
from dissensus.models.pretrained import fetch_pretrained
from dissensus.models.transformer import TransformerClassifier
from dissensus.scoring.metrics import compute_scores
from dissensus.tasks.votes import get_vote_counts
from dissensus.training.loop import count_planned_steps, train_classifier, uses_bf16
from dissensus.training.modes import multi_perspective
from dissensus.training.progress import Progress
from training import DEFAULT_CHECKPOINT, build_training_data

MAX_DEV_ITEMS = 900


def score_probabilities(items: pd.DataFrame, probabilities: np.ndarray) -> dict[str, float]:
    scores = compute_scores(get_vote_counts(items), probabilities, probabilities.argmax(axis=1))
    return {name: scores[name].compute_value() for name in ("cross_entropy", "jsd", "macro_f1")}


def format_seed_statistics(scores: dict[tuple[str, int], dict[str, float]], digits: int) -> str:
    """Format each metric's mean and standard deviation by name, from scores by (name, seed)."""
    groups = pd.DataFrame(scores).T.groupby(level=0, sort=False)
    return groups.agg(["mean", "std"]).round(digits).to_string()


def train_and_score(
    items: pd.DataFrame,
    pretrained_directory: Path,
    config: TrainingConfig,
    seed: int,
    device: torch.device,
) -> dict[str, float]:
    data = build_training_data(items)
    (training_task,) = multi_perspective.build_tasks(data, config)
    classifier = TransformerClassifier.load_trainable(
        pretrained_directory, data.task, config.max_length
    )
    inputs, dev_rows = classifier.tokenize_items(items), training_task.dev.rows
    torch.manual_seed(seed)
    classifier.reset_head()
    classifier.module.to(device)
    progress = Progress(count_planned_steps(training_task, config))
    train_classifier(classifier, inputs, training_task, config, seed, progress)
    dev_inputs = [inputs[row] for row in dev_rows]
    probabilities = classifier.predict_probabilities(dev_inputs, uses_bf16(config, device))
    return score_probabilities(items.iloc[dev_rows], probabilities)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path, help="an items.parquet, from the target `data`")
    parser.add_argument(
        "--changes", nargs="*", default=[], metavar="KEY=VALUE", help="applied one at a time"
    )
    parser.add_argument("--checkpoint", default=DEFAULT_CHECKPOINT)
    parser.add_argument("--items", type=int, help="a sample of this many training items")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    recipes = {"default": TrainingConfig()}
    for change in arguments.changes:
        key, value = change.split("=")
        recipes[change] = TrainingConfig(**{key: value})
    splits = read_parquet(arguments.table).groupby("split")
    train, dev = splits.get_group("train"), splits.get_group("dev")
    dev, scores = dev.sample(min(len(dev), MAX_DEV_ITEMS), random_state=0), {}
    with (
        tempfile.TemporaryDirectory() as directory,
        lease_device("auto", arguments.threads) as device,
    ):
        pretrained_directory = Path(directory, "pretrained")
        fetch_pretrained(arguments.checkpoint, None, pretrained_directory)
        for (name, config), seed in product(recipes.items(), range(arguments.seeds)):
            items = pd.concat([train.sample(arguments.items or len(train), random_state=seed), dev])
            scores[name, seed] = train_and_score(items, pretrained_directory, config, seed, device)
    print(format_seed_statistics(scores, digits=3))


if __name__ == "__main__":
    main()
