"""A trained model's predictions on the dev and test items, and the tables that store them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
import torch

from dissensus.io.paths import RunPaths
from dissensus.io.storage import write_parquet
from dissensus.models.classifier import TrainableClassifier
from dissensus.models.inputs import Tokens
from dissensus.registries.modes import ModeSpec
from dissensus.training.targets import AnnotatorVotes, TrainingData, TrainingTask


@dataclass(frozen=True)
class TrainingOutput:
    """History and held-out probabilities, in types that `torch.load(weights_only=True)` accepts."""

    history: dict[str, Any]  # the fields of a `TrainingResult`
    probabilities: torch.Tensor  # (held-out items, classes)
    # (held-out votes, classes), with annotator heads. Every head on every item would be too large.
    vote_probabilities: torch.Tensor | None


def predict_held_out(
    classifier: TrainableClassifier,
    inputs: Sequence[Tokens],
    data: TrainingData,
    head_votes: AnnotatorVotes | None,
) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Return the `probabilities` and `vote_probabilities` of a `TrainingOutput`.

    The model runs in float32, so that the saved weights reproduce them on any device.
    """
    rows = _get_held_out_rows(data)
    inputs = [inputs[row] for row in rows]
    if head_votes is None:
        return torch.from_numpy(classifier.predict_probabilities(inputs)), None

    votes = _select_held_out_votes(head_votes)
    item_indices = np.searchsorted(rows, votes.rows)
    vote_counts = np.bincount(item_indices, minlength=len(rows))
    votes_by_item = np.split(np.argsort(item_indices), vote_counts.cumsum()[:-1])
    means = np.empty((len(rows), len(classifier.task.class_names)))
    vote_probabilities = np.empty(votes.distributions.shape)
    for indices, probabilities in classifier.iter_head_probabilities(inputs):
        means[indices] = probabilities.mean(dim=1).cpu().numpy()
        for index, head_probabilities in zip(indices, probabilities.cpu().numpy(), strict=True):
            item_votes = votes_by_item[index]
            vote_probabilities[item_votes] = head_probabilities[votes.annotator_indices[item_votes]]
    return torch.from_numpy(means), torch.from_numpy(vote_probabilities)


def write_predictions(
    paths: RunPaths,
    mode: ModeSpec,
    data: TrainingData,
    training_tasks: Sequence[TrainingTask],
    outputs: Sequence[TrainingOutput],
) -> None:
    """Write the run's predictions and, if `mode` predicts per annotator, its members'.

    The columns are item_id, split, predicted and p_<class>. The members' table adds member.
    """
    aggregate, class_names = resolve_name(mode.aggregate), data.task.class_names

    def build_table(rows: np.ndarray, model_probabilities: Sequence[Any]) -> pd.DataFrame:
        probabilities, labels = aggregate(data.task, np.stack(model_probabilities))
        columns = {f"p_{name}": probabilities[:, i] for i, name in enumerate(class_names)}
        table = data.items[["item_id", "split"]].iloc[rows]
        return table.assign(predicted=data.task.format_labels(labels), **columns)

    rows = _get_held_out_rows(data)
    write_parquet(
        paths.predictions, build_table(rows, [output.probabilities for output in outputs])
    )
    if not mode.predicts_per_annotator:
        return
    tables = []
    for training_task, output in zip(training_tasks, outputs, strict=True):
        if training_task.head_votes:
            votes = _select_held_out_votes(training_task.head_votes)
            table = build_table(votes.rows, [output.vote_probabilities])
            table["member"] = [votes.annotators[index] for index in votes.annotator_indices]
        else:
            table = build_table(rows, [output.probabilities])
            table["member"] = training_task.member
        tables.append(table)
    write_parquet(paths.member_predictions, pd.concat(tables))


def _get_held_out_rows(data: TrainingData) -> np.ndarray:
    return np.flatnonzero(data.items["split"] != "train")


def _select_held_out_votes(votes: AnnotatorVotes) -> AnnotatorVotes:
    return votes.select_votes(votes.splits != "train")
