"""Tasks in which a vote is a set of classes, which may be empty."""

from collections.abc import Iterable
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import logit

from dissensus.registries.task_kinds import CLASS_SEPARATOR
from dissensus.tasks.categorical import CategoricalTask
from dissensus.tasks.spec import TaskSpec

if TYPE_CHECKING:
    from torch import Tensor

BINARY_TASK = CategoricalTask(("absent", "present"))


class MultiLabelTask(TaskSpec):
    """Each class is a binary question. The hard label has each class with over half the votes."""

    kind = "multi_label"
    problem_type = "multi_label_classification"

    @property
    def question_task(self) -> TaskSpec:
        return BINARY_TASK

    def view_counts(self, counts: np.ndarray) -> np.ndarray:
        return counts

    def view_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        return np.stack([(1 - probabilities).clip(0), probabilities], axis=-1)

    def view_labels(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def select_classes(self, view: np.ndarray) -> np.ndarray:
        return view[..., 1]

    def build_counts(self, class_counts: np.ndarray, vote_counts: np.ndarray) -> np.ndarray:
        return np.stack([vote_counts[:, None] - class_counts, class_counts], axis=-1)

    def build_count_columns(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        vote_counts = self.count_votes(counts).astype(np.int64)
        return {"vote_count": vote_counts} | super().build_count_columns(counts)

    def compute_hard_labels(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (counts[..., 1] > counts[..., 0]).astype(np.int64), self.count_votes(counts) > 0

    def decode_labels(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities > 0.5).astype(np.int64)

    def parse_labels(self, label_names: Iterable[str]) -> np.ndarray:
        indices, unique_names = pd.factorize(pd.Series(label_names, dtype="str"))
        rows = [np.isin(self.class_names, name.split(CLASS_SEPARATOR)) for name in unique_names]
        return np.asarray(np.array(rows, np.int64).reshape(-1, len(self.class_names))[indices])

    def format_labels(self, labels: np.ndarray) -> np.ndarray:
        names = [CLASS_SEPARATOR.join(compress(self.class_names, row)) for row in labels.tolist()]
        return np.array(names, dtype=str)

    def compute_initial_logits(self, soft_labels: np.ndarray) -> np.ndarray:
        # From 0.5 for every class, a small corpus's steps are spent on learning the base rates.
        return np.asarray(logit((soft_labels.sum(axis=0) + 0.5) / (len(soft_labels) + 1)))

    def compute_probabilities(self, logits: "Tensor") -> "Tensor":
        return logits.sigmoid()

    def compute_normalized_entropy(self, probabilities: "Tensor") -> "Tensor":
        present = probabilities[..., None]
        view = present * present.new_tensor([-1, 1]) + present.new_tensor([1, 0])
        return BINARY_TASK.compute_normalized_entropy(view).mean(dim=-1)

    def compute_loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        absent, present = targets.view(*logits.shape, 2).unbind(dim=-1)
        log_partition = logits.logaddexp(logits.new_zeros(()))
        return ((absent + present) * log_partition - present * logits).sum() / logits.shape[-1]
