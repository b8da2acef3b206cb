"""A table of votes as integer arrays, from which every statistic is a few grouped sums."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dissensus.tasks import TaskSpec
from dissensus.tasks.ordinal import OrdinalTask


@dataclass(frozen=True)
class IndexedVotes:
    """A label is a distinct vote: a class, or a set of classes. `*_indices` are (votes,)."""

    task: TaskSpec
    item_ids: pd.Index  # of the items that have a vote
    annotator_ids: pd.Index
    label_names: pd.Index
    item_indices: np.ndarray
    annotator_indices: np.ndarray  # -1 where the annotator is unknown
    label_indices: np.ndarray

    @cached_property
    def counts(self) -> np.ndarray:
        """The counts of each item, in the task's shape."""
        labels = self.label_names[self.label_indices]
        return self.task.tally_votes(labels, self.item_indices, len(self.item_ids))

    @cached_property
    def label_counts(self) -> csr_array:
        """The (items, labels) counts."""
        cells = self.item_indices, self.label_indices
        shape = len(self.item_ids), len(self.label_names)
        return csr_array((np.ones(len(self.item_indices)), cells), shape)

    @cached_property
    def other_counts(self) -> np.ndarray:
        """For each vote, the number of other votes on its item."""
        return np.asarray(np.bincount(self.item_indices)[self.item_indices] - 1)

    @cached_property
    def vote_counts(self) -> np.ndarray:
        """Each annotator's number of votes."""
        return self.sum_by_annotator(np.ones(len(self.item_indices))).astype(np.int64)

    @cached_property
    def compared_counts(self) -> np.ndarray:
        """Each annotator's number of votes on items that have another vote."""
        return self.sum_by_annotator(self.other_counts > 0).astype(np.int64)

    @cached_property
    def features(self) -> pd.DataFrame:
        """The `encode_features` of `label_names`."""
        return encode_features(self.task, self.label_names)

    @cached_property
    def informative_feature_names(self) -> list[str]:
        """The features, or only the rarer of two classes where one determines the other."""
        features = self.features
        if len(features.columns) == 2 and self.task.question_task is self.task:
            return [(np.bincount(self.label_indices) @ features).idxmin()]
        return list(features.columns)

    def sum_over_others(self, values: np.ndarray) -> np.ndarray:
        """Return for each vote the sum of `values` over the other votes on its item."""
        return np.asarray(np.bincount(self.item_indices, values)[self.item_indices] - values)

    def sum_by_annotator(self, values: np.ndarray) -> np.ndarray:
        """Return each annotator's sum of the (votes,) `values`."""
        return np.bincount(self.annotator_indices + 1, values, len(self.annotator_ids) + 1)[1:]

    def compute_matching_shares(self, label_indices: np.ndarray) -> np.ndarray:
        """Return for each vote the share of the other votes for its entry of `label_indices`."""
        counts = self.label_counts[self.item_indices, label_indices]
        counts = counts - (label_indices == self.label_indices)
        return divide_or_nan(counts, self.other_counts)

    def build_annotator_frame(
        self, columns: dict[str, np.ndarray], pseudonyms: pd.Series
    ) -> pd.DataFrame:
        """Return `annotator` and `columns`, in the order of `pseudonyms` (indexed by id)."""
        table = pd.DataFrame(columns, self.annotator_ids).loc[pseudonyms.index]
        return table.set_axis(pd.Index(pseudonyms, name="annotator")).reset_index()


def index_votes(task: TaskSpec, votes: pd.DataFrame) -> IndexedVotes:
    """Index the columns `item_id`, `annotator_id` and `label`."""
    item_indices, item_ids = pd.factorize(votes["item_id"])
    annotator_indices, annotator_ids = pd.factorize(votes["annotator_id"])
    label_indices, label_names = pd.factorize(votes["label"])
    return IndexedVotes(
        task, item_ids, annotator_ids, label_names, item_indices, annotator_indices, label_indices
    )


def encode_features(task: TaskSpec, label_names: pd.Index) -> pd.DataFrame:
    """Return labels as numbers to average: `rating` on a scale, else a 0/1 column per class."""
    indicators = task.encode_votes(label_names)
    if isinstance(task, OrdinalTask):
        return pd.DataFrame({"rating": indicators @ task.ratings})
    return pd.DataFrame(indicators, columns=list(task.class_names))


def divide_or_nan(numerators: np.ndarray | float, denominators: np.ndarray) -> np.ndarray:
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.nan))
