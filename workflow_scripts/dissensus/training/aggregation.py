"""Combining the predictions of a run's models."""

import numpy as np

from dissensus.tasks import TaskSpec


def aggregate_members(task: TaskSpec, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of (members, items, classes) `probabilities`, and each item's label.

    The label is the hard label of the members' own labels. The mean probabilities break a tie.
    """
    mean = probabilities.mean(axis=0)
    class_counts = task.encode_labels(task.decode_labels(probabilities)).sum(axis=0)
    # As half a vote, the mean can decide a tie and cannot overturn a majority.
    return mean, task.decode_labels((class_counts + mean / 2) / (len(probabilities) + 1 / 2))
