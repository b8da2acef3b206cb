"""Tasks in which a vote is for exactly one class."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from dissensus.registries.task_kinds import TaskKind
from dissensus.tasks.spec import TaskSpec
from dissensus.tasks.votes import has_majority

if TYPE_CHECKING:
    from torch import Tensor


class CategoricalTask(TaskSpec):
    """The classes have no order, and the hard label is the most frequent."""

    kind: ClassVar[TaskKind] = "categorical"
    problem_type = "single_label_classification"

    @property
    def question_task(self) -> TaskSpec:
        return self

    def view_counts(self, counts: np.ndarray) -> np.ndarray:
        return counts[:, None]

    def view_probabilities(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities[..., None, :]

    def view_labels(self, labels: np.ndarray) -> np.ndarray:
        return labels[..., None]

    def select_classes(self, view: np.ndarray) -> np.ndarray:
        return view[..., 0, :]

    def build_counts(self, class_counts: np.ndarray, vote_counts: np.ndarray) -> np.ndarray:
        return class_counts

    def compute_hard_labels(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return counts.argmax(axis=1), has_majority(counts) & counts.any(axis=1)

    def decode_labels(self, probabilities: np.ndarray) -> np.ndarray:
        return np.asarray(probabilities.argmax(axis=-1))

    def parse_labels(self, label_names: Iterable[str]) -> np.ndarray:
        return np.asarray(pd.Index(self.class_names).get_indexer(label_names))

    def format_labels(self, labels: np.ndarray) -> np.ndarray:
        return np.asarray(np.array(self.class_names)[labels])

    def compute_probabilities(self, logits: "Tensor") -> "Tensor":
        return logits.softmax(dim=-1)

    def compute_normalized_entropy(self, probabilities: "Tensor") -> "Tensor":
        entropy = -(probabilities * probabilities.clamp_min(1e-12).log()).sum(dim=-1)
        return entropy / float(np.log(probabilities.shape[-1]))

    def compute_loss(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        # Not the model's own loss: given float labels, transformers switches to a binary one.
        return -(targets.view_as(logits) * logits.log_softmax(dim=-1)).sum()
