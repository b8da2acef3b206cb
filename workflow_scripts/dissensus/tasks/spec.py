"""The interface of a kind of task: what a vote is, and how it is learnt, calibrated and scored."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import entr, softmax

from dissensus.config import SoftLabelKind
from dissensus.registries.task_kinds import TaskKind
from dissensus.tasks.votes import get_vote_counts

if TYPE_CHECKING:  # scoring and the report use tasks, and must not wait for torch
    from torch import Tensor


@dataclass(frozen=True)
class TaskSpec(ABC):
    """A vote answers one or more questions, each with exactly one option.

    A categorical or ordinal task is one question whose options are the classes. A multi-label task
    is a question per class, with the options absent and present. The `view_*` methods expose that
    structure, so that code written for one question serves every kind as a mean over questions.

    | array         | one question     | multi-label                |
    | ------------- | ---------------- | -------------------------- |
    | probabilities | (items, classes) | (items, classes)           |
    | counts        | (items, classes) | (items, classes, 2)        |
    | labels        | (items,) indices | (items, classes) of 0 or 1 |

    Soft labels and encoded votes have the shape of probabilities. All three, and counts, are
    float64. Outside this package, only select rows of counts and labels, or use their views.
    """

    class_names: tuple[str, ...]
    kind: ClassVar[TaskKind]
    # Tells transformers which link function a saved model has.
    problem_type: ClassVar[str]

    # Questions

    @property
    @abstractmethod
    def question_task(self) -> "TaskSpec":
        """The task of a single question, which accepts `view[:, question_index]` of any view."""

    @abstractmethod
    def view_counts(self, counts: np.ndarray) -> np.ndarray:
        """Return (items, questions, options) counts."""

    @abstractmethod
    def view_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        """Return (..., questions, options) probabilities, which sum to 1 over the options."""

    @abstractmethod
    def view_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return (..., questions) option indices."""

    @abstractmethod
    def select_classes(self, view: np.ndarray) -> np.ndarray:
        """Return the (..., classes) entries of a (..., questions, options) view."""

    # Counts

    @abstractmethod
    def build_counts(self, class_counts: np.ndarray, vote_counts: np.ndarray) -> np.ndarray:
        """Return the counts from (items, classes) `class_counts` and each item's total votes."""

    def get_counts(self, items: pd.DataFrame) -> np.ndarray:
        """Return the counts of an items table."""
        class_counts = get_vote_counts(items)
        vote_counts = items.get("vote_count", class_counts.sum(axis=1))
        return self.build_counts(class_counts, np.asarray(vote_counts))

    def build_count_columns(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Return the integer columns of an items table from which `get_counts` reads `counts`."""
        class_counts = self.select_classes(self.view_counts(counts)).astype(np.int64)
        return {f"n_{name}": class_counts[:, i] for i, name in enumerate(self.class_names)}

    def tally_votes(
        self, label_names: Iterable[str], item_indices: np.ndarray, item_count: int
    ) -> np.ndarray:
        """Return the counts of votes, each given by its label name and its item's index."""
        label_indices, unique_names = pd.factorize(pd.Series(label_names, dtype="str"))
        shape = item_count, len(unique_names)
        table = csr_array((np.ones(len(label_indices)), (item_indices, label_indices)), shape)
        return self.build_counts(table @ self.encode_votes(unique_names), table.sum(axis=1))

    def count_votes(self, counts: np.ndarray) -> np.ndarray:
        """Return each item's number of votes."""
        return np.asarray(self.view_counts(counts)[:, 0].sum(axis=1))

    def compute_soft_labels(self, counts: np.ndarray, kind: SoftLabelKind = "shares") -> np.ndarray:
        """Return each class's share of each item's votes. Every item must have a vote."""
        weights = self.view_counts(counts)
        if kind == "softmax":
            weights = np.exp(weights - weights.max(axis=-1, keepdims=True))
        return self.select_classes(weights / weights.sum(axis=-1, keepdims=True))

    # Labels

    @abstractmethod
    def compute_hard_labels(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each item's label, and a mask that is false for a tied item or one of no votes."""

    @abstractmethod
    def decode_labels(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the predicted labels of (..., classes) `probabilities`."""

    @abstractmethod
    def parse_labels(self, label_names: Iterable[str]) -> np.ndarray:
        """Return the labels of names, as the columns `label`, `majority` and `predicted` hold."""

    @abstractmethod
    def format_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return the (items,) names that `parse_labels` reads."""

    def encode_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return (..., classes) indicators of the classes in `labels`."""
        option_count = len(self.question_task.class_names)
        return self.select_classes(np.identity(option_count)[self.view_labels(labels)])

    def encode_votes(self, label_names: Iterable[str]) -> np.ndarray:
        """Return the (votes, classes) indicators of the classes in each vote."""
        return self.encode_labels(self.parse_labels(label_names))

    # Probabilities

    def compute_cross_entropy(self, targets: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Return each item's cross-entropy in nats, as a mean over questions."""
        log_probabilities = np.log(self.view_probabilities(probabilities).clip(1e-12))
        losses = -(self.view_probabilities(targets) * log_probabilities).sum(axis=-1)
        return np.asarray(losses.mean(axis=-1))

    def compute_entropy(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each item's entropy in nats, as a mean over questions."""
        return np.asarray(entr(self.view_probabilities(probabilities)).sum(axis=-1).mean(axis=-1))

    def apply_temperature(self, probabilities: np.ndarray, temperature: float) -> np.ndarray:
        """Return the probabilities of the logits divided by `temperature`."""
        logits = np.log(self.view_probabilities(probabilities).clip(1e-300))
        return self.select_classes(softmax(logits / temperature, axis=-1))

    def compute_disagreement_probability(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the probability that two independent votes differ, as a mean over questions."""
        agreement = (self.view_probabilities(probabilities) ** 2).sum(axis=-1)
        return np.asarray(1 - agreement.mean(axis=-1))

    def compute_observed_disagreement(self, counts: np.ndarray) -> np.ndarray:
        """Return the share of vote pairs that differ, as a mean over questions, or NaN if none."""
        vote_counts, view = self.count_votes(counts), self.view_counts(counts)
        pair_counts = np.where(vote_counts > 1, vote_counts * (vote_counts - 1), np.nan)
        return np.asarray(1 - (view * (view - 1)).sum(axis=-1).mean(axis=-1) / pair_counts)

    def compute_class_distances(self, class_totals: np.ndarray) -> np.ndarray:
        """Return the (options, options) squared distances of one question's Krippendorff alpha."""
        return 1 - np.eye(len(class_totals))

    def compute_summary_columns(self, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        """Return the columns that a prediction has beside `predicted` and `p_<class>`."""
        return {}

    # Explanations

    def select_explained_class(self, probabilities: np.ndarray) -> np.ndarray:
        """Return for each item the `class_index` of `get_explained_target`."""
        return np.asarray(probabilities.argmax(axis=-1))

    def get_explained_target(self, class_index: int) -> tuple[str, np.ndarray]:
        """Return the target's name and (classes,) weights. Its value is probabilities @ weights."""
        return self.class_names[class_index], np.identity(len(self.class_names))[class_index]

    # Tensors

    def compute_initial_logits(self, soft_labels: np.ndarray) -> np.ndarray:
        """Return the (classes,) bias of a new output layer, from its training targets."""
        return np.zeros(len(self.class_names))

    @abstractmethod
    def compute_probabilities(self, logits: "Tensor") -> "Tensor":
        """Apply the link function along the last axis of `logits`."""

    @abstractmethod
    def compute_normalized_entropy(self, probabilities: "Tensor") -> "Tensor":
        """Return `compute_entropy` divided by its maximum, with gradients."""

    @abstractmethod
    def compute_loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        """Return the loss of (..., classes) `logits`, summed over the leading axes.

        `targets` holds the `view_probabilities` of the soft labels, in any shape. The loss is
        linear in them, so that their scale is a weight, and zeros leave an item or a head out.
        """
