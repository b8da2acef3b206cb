"""Dev scores of soft labels on a scale, with and without a loss on the cumulative distribution.

    python benchmarks/ordinal_loss.py ITEMS --items 1000

A seed chooses the sample of training items too. Test items are never read.
"""

import argparse
import tempfile
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from dissensus.config import TrainingConfig
from dissensus.io.storage import read_parquet
from dissensus.models.pretrained import fetch_pretrained
from dissensus.models.transformer import TransformerClassifier
from dissensus.scoring.calibration import fit_temperature
from dissensus.tasks.ordinal import OrdinalTask
from dissensus.tasks.votes import get_class_names
from dissensus.training.loop import count_planned_steps, train_classifier, uses_bf16
from dissensus.training.progress import Progress
from dissensus.training.targets import Targets, TrainingTask
from training import DEFAULT_CHECKPOINT


@dataclass(frozen=True)
class CumulativeLossTask(OrdinalTask):
    """Adds `weight` times the mean over thresholds of the binary cross-entropy."""

    weight: float

    def compute_loss(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        loss = super().compute_loss(logits, targets)
        is_below = torch.ones(logits.shape[-1], logits.shape[-1] - 1).triu()
        sides = torch.cat([is_below, 1 - is_below], dim=1)
        threshold_loss = -(targets @ sides * (logits.softmax(dim=-1) @ sides).log()).sum()
        # The divisor keeps the gradient's scale, and with it the effect of clipping.
        return (loss + self.weight * threshold_loss / is_below.shape[1]) / (1 + self.weight / 2)


def train_and_score(
    task: OrdinalTask, train: pd.DataFrame, dev: pd.DataFrame, directory: Path, seed: int
) -> dict[str, float]:
    """Train with the default settings, and score the last epoch."""
    config = TrainingConfig()
    train_shares, shares = (task.compute_soft_labels(task.get_counts(t)) for t in (train, dev))
    training_task = TrainingTask(Targets(np.arange(len(train)), train_shares), dev=None)
    classifier = TransformerClassifier.load_trainable(directory, task, config.max_length)
    head_seed, training_seed = np.random.SeedSequence([seed]).generate_state(2).tolist()
    torch.manual_seed(head_seed)
    classifier.reset_head()
    progress = Progress(count_planned_steps(training_task, config))
    inputs = classifier.tokenize_items(train)
    train_classifier(classifier, inputs, training_task, config, training_seed, progress)
    bf16 = uses_bf16(config, classifier.device)
    raw = classifier.predict_probabilities(classifier.tokenize_items(dev), bf16)
    calibrated = task.apply_temperature(raw, fit_temperature(task, shares, raw))
    return {
        "wasserstein": abs((raw - shares).cumsum(axis=1)).sum(axis=1).mean(),
        "calibrated_cross_entropy": task.compute_cross_entropy(shares, calibrated).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path, help="an items.parquet of a dataset with `order`")
    parser.add_argument("--items", type=int, help="a sample of this many training items")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--weights", type=float, nargs="+", default=[0, 4])
    arguments = parser.parse_args()
    splits = read_parquet(arguments.table).groupby("split")
    train, dev = splits.get_group("train"), splits.get_group("dev")
    with tempfile.TemporaryDirectory() as directory:
        pretrained_directory = Path(directory, "pretrained")
        fetch_pretrained(DEFAULT_CHECKPOINT, None, pretrained_directory)
        for seed, weight in product(arguments.seeds, arguments.weights):
            task = CumulativeLossTask(tuple(get_class_names(train)), weight)
            sample = train.sample(arguments.items or len(train), random_state=seed)
            scores = train_and_score(task, sample, dev, pretrained_directory, seed)
            cells = ", ".join(f"{name} {value:.4f}" for name, value in scores.items())
            print(f"seed {seed}, weight {weight:g}: {cells}", flush=True)


if __name__ == "__main__":
    main()
