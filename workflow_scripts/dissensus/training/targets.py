"""The input and output of a mode: the data of a run, and a training task for each of its models."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dissensus.tasks import TaskSpec

MIN_DEV_VOTES = 20  # fewer are too noisy to select an epoch or a penalty


@dataclass(frozen=True)
class Targets:
    rows: np.ndarray  # row indices in the items table
    # (rows, classes), or with annotator heads a sparse (rows, heads * questions * options)
    distributions: np.ndarray | csr_array

    def expand_options(self, task: TaskSpec) -> "Targets":
        """Return the targets with a column for each option, as `task.compute_loss` takes them."""
        if not isinstance(self.distributions, np.ndarray):
            return self
        view = task.view_probabilities(self.distributions)
        return Targets(self.rows, view.reshape(len(view), -1))

    def get_batch(self, indices: Sequence[int]) -> np.ndarray:
        """Return the dense float32 distributions at `indices`, which index into `rows`."""
        batch = self.distributions[indices]
        dense: np.ndarray = batch if isinstance(batch, np.ndarray) else batch.toarray()
        return dense.astype(np.float32)


@dataclass(frozen=True)
class AnnotatorVotes:
    """Individual votes. Each array has one entry per vote."""

    annotators: list[str]  # in the order of their first votes
    annotator_indices: np.ndarray
    rows: np.ndarray  # row indices in the items table
    splits: np.ndarray
    distributions: np.ndarray  # (votes, classes)

    def select_votes(self, mask: np.ndarray) -> "AnnotatorVotes":
        arrays = self.annotator_indices, self.rows, self.splits, self.distributions
        return AnnotatorVotes(self.annotators, *(array[mask] for array in arrays))


@dataclass(frozen=True)
class TrainingTask:
    """What one model is trained and validated on."""

    train: Targets
    dev: Targets | None  # None trains for every epoch and keeps the last
    member: str | None = None
    # If set, the model has a head for each of these annotators.
    head_votes: AnnotatorVotes | None = None
    # Whether epochs are compared at their best temperature. A model of hard labels grows
    # overconfident, so that its raw dev cross-entropy is lowest while it is still underfitted.
    calibrate_dev_loss: bool = False

    @property
    def name(self) -> str:
        return self.member or "model"


@dataclass(frozen=True)
class TrainingData:
    task: TaskSpec
    items: pd.DataFrame  # item_id, split, the text columns, and n_<class> for each class
    # member, item_id and label, from the mode's `votes_table` if it names one
    member_votes: pd.DataFrame | None = None

    @cached_property
    def vote_counts(self) -> np.ndarray:
        """Each item's counts, in the shape that `task` defines."""
        return self.task.get_counts(self.items)

    def get_split_rows(self, split: str) -> np.ndarray:
        return np.flatnonzero(self.items["split"] == split)

    def build_dev_targets(self) -> Targets:
        """Return the dev items' vote shares, on which the single-model modes are validated."""
        rows = self.get_split_rows("dev")
        return Targets(rows, self.task.compute_soft_labels(self.vote_counts[rows]))

    def compute_initial_logits(self, train: Targets) -> np.ndarray:
        """Return the output bias of a model that trains on `train`. Annotator heads share one."""
        if isinstance(train.distributions, np.ndarray):
            return self.task.compute_initial_logits(train.distributions)
        soft_labels = self.task.compute_soft_labels(self.vote_counts[train.rows])
        return self.task.compute_initial_logits(soft_labels)

    def encode_member_votes(self) -> AnnotatorVotes:
        votes = self.member_votes
        if votes is None:
            raise ValueError("The mode trains on individual votes, but `member_votes` is None.")
        annotator_indices, annotators = pd.factorize(votes["member"])
        rows = pd.Index(self.items["item_id"]).get_indexer(votes["item_id"])
        return AnnotatorVotes(
            annotators.tolist(),
            annotator_indices,
            rows,
            splits=self.items["split"].to_numpy()[rows],
            distributions=self.task.encode_votes(votes["label"].tolist()),
        )
