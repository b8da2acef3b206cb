"""A run's stored predictions, aligned with the held-out votes that they are scored against."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from dissensus.io.paths import DatasetPaths, RunKey, RunPaths
from dissensus.io.run_records import read_run_record
from dissensus.io.storage import read_parquet
from dissensus.registries.modes import MODES
from dissensus.scoring.calibration import (
    Calibration,
    combine_seeds,
    fit_calibration,
    fit_temperature,
)
from dissensus.scoring.metrics import Score, VotePredictions, compute_scores
from dissensus.tasks import TaskKind, TaskSpec, build_task
from dissensus.tasks.votes import get_class_names, has_votes


@dataclass(frozen=True)
class HeldOutSplits:
    """A dataset's dev and test items, and what selects its metrics."""

    splits: dict[str, pd.DataFrame]
    task: TaskSpec
    requested_metrics: tuple[str, ...] = ()
    # The votes of all splits, with `split`, and `annotator`: a pseudonym, or NaN if unknown.
    votes: pd.DataFrame | None = None

    def get_counts(self, split: str) -> np.ndarray:
        return self.task.get_counts(self.splits[split])

    def get_votes(self, split: str) -> pd.DataFrame:
        assert self.votes is not None, "select_held_out_splits received no `votes`"
        return self.votes[self.votes["split"] == split]

    def get_item_indices(self, split: str) -> np.ndarray:
        """Return for each vote of `split` the row index of its item."""
        item_ids = pd.Index(self.splits[split]["item_id"])
        return np.asarray(item_ids.get_indexer(self.get_votes(split)["item_id"]))

    def build_vote_predictions(self, split: str, probabilities: np.ndarray) -> VotePredictions:
        """Pair each vote of `split` with its row of `probabilities`."""
        labels = self.get_votes(split)["label"]
        counts = self.task.tally_votes(labels, np.arange(len(labels)), len(labels))
        return VotePredictions(self.get_item_indices(split), counts, probabilities)

    def select_labeled_items(self) -> Self:
        splits = {split: items[has_votes(items)] for split, items in self.splits.items()}
        return replace(self, splits=splits)


def select_held_out_splits(
    items: pd.DataFrame,
    task_kind: TaskKind = "categorical",
    against_softmax: bool = False,
    votes: pd.DataFrame | None = None,
) -> HeldOutSplits:
    """Return the dev and test `items`. `against_softmax` requests the metric jsd_softmax.

    `votes`, from `read_votes`, are needed to score each annotator's own prediction.
    """
    return HeldOutSplits(
        {split: items[items["split"] == split] for split in ("dev", "test")},
        build_task(get_class_names(items), task_kind),
        ("jsd_softmax",) if against_softmax else (),
        None if votes is None else votes.merge(items[["item_id", "split"]]),
    )


def read_votes(paths: DatasetPaths) -> pd.DataFrame:
    """Read a dataset's votes, and add each one's pseudonym as `annotator`."""
    votes, annotators = read_parquet(paths.votes), read_parquet(paths.annotators)
    pseudonyms = annotators.set_index("annotator_id")["pseudonym"]
    return votes.assign(annotator=votes["annotator_id"].map(pseudonyms).astype("str"))


@dataclass(frozen=True)
class RunPredictions:
    key: RunKey
    held_out: HeldOutSplits
    raw: dict[str, np.ndarray]  # uncalibrated (items, classes) probabilities, by split
    labels: dict[str, np.ndarray]  # stored labels, decoded before calibration, by split
    calibration: Calibration
    directory: Path
    flags: dict[str, bool]  # collapsed and ended_in_warmup
    train_item_count: int | None  # None for a run of several models

    @property
    def task(self) -> TaskSpec:
        return self.held_out.task

    @property
    def predicts_per_annotator(self) -> bool:
        return MODES[self.key.mode].predicts_per_annotator and self.held_out.votes is not None

    def select_labeled_items(self) -> Self:
        """Return the run without the test items that have no votes, which cannot be scored."""
        masks = {split: has_votes(items) for split, items in self.held_out.splits.items()}
        return replace(
            self,
            held_out=self.held_out.select_labeled_items(),
            raw={split: raw[masks[split]] for split, raw in self.raw.items()},
            labels={split: labels[masks[split]] for split, labels in self.labels.items()},
        )

    def compute_scores(self, split: str, calibrated: bool) -> dict[str, Score]:
        probabilities = self.calibrate_probabilities(split) if calibrated else self.raw[split]
        counts, requested_metrics = self.held_out.get_counts(split), self.held_out.requested_metrics
        labels, votes = self.calibrate_labels(split) if calibrated else self.labels[split], None
        if self.predicts_per_annotator:
            vote_probabilities, _ = self.predict_votes(split, calibrated)
            votes = self.held_out.build_vote_predictions(split, vote_probabilities)
        return compute_scores(counts, probabilities, labels, self.task, requested_metrics, votes)

    def predict_votes(self, split: str, calibrated: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities of each vote, and whether its annotator has a member or head.

        An annotator who has neither gets the pooled prediction.
        """
        pooled, (raw, has_member) = self.raw[split], self._member_probabilities[split]
        if calibrated:
            pooled = self.calibrate_probabilities(split)
            raw = self.task.apply_temperature(raw, self.member_temperature)
        probabilities = pooled[self.held_out.get_item_indices(split)]
        probabilities[has_member] = raw
        return probabilities, has_member

    @cached_property
    def member_temperature(self) -> float:
        """The temperature of the members or heads, fitted to their own annotators' dev votes."""
        raw, has_member = self._member_probabilities["dev"]
        targets = self.task.encode_votes(self.held_out.get_votes("dev")["label"][has_member])
        return fit_temperature(self.task, targets, raw) if len(raw) else 1.0

    @cached_property
    def _member_probabilities(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each split, the raw probabilities of the votes that have a member, and their mask."""
        predictions = read_parquet(RunPaths(self.directory).member_predictions)
        keys = pd.MultiIndex.from_frame(predictions[["item_id", "member"]])
        raw = predictions[[f"p_{name}" for name in self.task.class_names]].to_numpy()
        # The head of the votes without an annotator can have several rows for an item.
        keys, raw = keys[~keys.duplicated()], raw[~keys.duplicated()]
        probabilities = {}
        for split in self.raw:
            votes = self.held_out.get_votes(split)[["item_id", "annotator"]]
            row_indices = keys.get_indexer(pd.MultiIndex.from_frame(votes))
            probabilities[split] = raw[row_indices[row_indices >= 0]], row_indices >= 0
        return probabilities

    def calibrate_probabilities(self, split: str) -> np.ndarray:
        return self.calibration.calibrate_probabilities(self.task, self.raw[split])

    def calibrate_labels(self, split: str) -> np.ndarray:
        """Return the labels that `predict` outputs. A temperature can move a scale's median."""
        probabilities = self.calibrate_probabilities(split)
        return combine_seeds(self.task, self.key.mode, [probabilities], [self.labels[split]])[1]

    def predict_disagreement(self, split: str) -> np.ndarray:
        return self.calibration.predict_disagreement(self.task, self.raw[split])


def load_predictions(run_directory: Path, held_out: HeldOutSplits) -> RunPredictions:
    """Read a run's predictions in the item order of `held_out`, and calibrate them on dev."""
    paths = RunPaths(run_directory)
    record = read_run_record(paths.record)
    predictions = read_parquet(paths.predictions).set_index("item_id")
    class_names = pd.Index(held_out.task.class_names)
    raw, labels = {}, {}
    for split, items in held_out.splits.items():
        split_predictions = predictions.loc[items["item_id"]]
        raw[split] = split_predictions["p_" + class_names].to_numpy()
        labels[split] = held_out.task.parse_labels(split_predictions["predicted"])
    dev_counts, fits = held_out.get_counts("dev"), record["fits"]
    calibration = fit_calibration(held_out.task, dev_counts, raw["dev"])
    calibrated = calibration.calibrate_probabilities(held_out.task, raw["dev"])
    return RunPredictions(
        key=RunKey(*(record["settings"][field.name] for field in fields(RunKey))),
        held_out=held_out,
        raw=raw,
        labels=labels,
        calibration=calibration,
        directory=run_directory,
        flags={
            "collapsed": _is_collapsed(held_out.task, dev_counts, labels["dev"], calibrated),
            "ended_in_warmup": any(fit["ended_in_warmup"] for fit in fits),
        },
        train_item_count=fits[0]["train_items"] if len(fits) == 1 else None,
    )


def _is_collapsed(
    task: TaskSpec, counts: np.ndarray, labels: np.ndarray, probabilities: np.ndarray
) -> bool:
    """Return whether one label is predicted for every item although their hard labels differ."""
    hard_labels, has_label = task.compute_hard_labels(counts)
    if len(np.unique(labels, axis=0)) > 1 or len(np.unique(hard_labels[has_label], axis=0)) < 2:
        return False
    # A sound model can have a constant median, or no class above one half, and still rank items.
    targets = task.compute_soft_labels(counts)
    loss = task.compute_cross_entropy(targets, probabilities).mean()
    return task.kind == "categorical" or bool(loss >= task.compute_entropy(targets.mean(axis=0)))


def load_study_predictions(
    data_directories: Mapping[str, Path],
    run_directories: Iterable[Path],
    scoring_options: Mapping[str, Mapping[str, Any]],
) -> list[RunPredictions]:
    """Load each run. `scoring_options` has keywords for `select_held_out_splits`, by dataset."""
    held_out = {}
    for dataset, directory in data_directories.items():
        paths = DatasetPaths(directory)
        items = read_parquet(paths.items).merge(read_parquet(paths.slices))
        options = scoring_options.get(dataset, {})
        held_out[dataset] = select_held_out_splits(items, votes=read_votes(paths), **options)
    return [
        load_predictions(directory, held_out[RunPaths(directory).key.dataset])
        for directory in run_directories
    ]


def group_by_approach(
    runs: Iterable[RunPredictions],
) -> dict[tuple[str, str, str], list[RunPredictions]]:
    """Group the runs that differ only in their seed, by (dataset, model, mode)."""
    groups = defaultdict(list)
    for run in runs:
        groups[run.key.dataset, run.key.model, run.key.mode].append(run)
    return dict(groups)


def has_collapsed_run(runs: Iterable[RunPredictions]) -> bool:
    return any(run.flags["collapsed"] for run in runs)
