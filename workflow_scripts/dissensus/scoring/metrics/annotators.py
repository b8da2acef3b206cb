"""The errors in predicting each annotator's vote, as means over an item's votes, then items."""

import numpy as np

from dissensus.scoring.metrics.score import MetricInputs, Score, build_mean_score


def score_annotator_error_rate(inputs: MetricInputs) -> Score:
    """Return the share of votes that differ from their most probable option, over all questions."""
    probabilities = inputs.task.view_probabilities(inputs.votes.probabilities)
    options = np.arange(probabilities.shape[-1])
    return _build_vote_score(inputs, options != probabilities.argmax(axis=-1, keepdims=True))


def score_annotator_distance(inputs: MetricInputs) -> Score:
    """Return the distance of votes from their predicted median, over the number of points."""
    medians = inputs.task.decode_labels(inputs.votes.probabilities)
    points = np.arange(len(inputs.task.class_names))
    return _build_vote_score(inputs, np.abs(points - medians[:, None, None]) / len(points))


def _build_vote_score(inputs: MetricInputs, errors: np.ndarray) -> Score:
    """`errors` is (rows of `inputs.votes`, questions, options): the error of each possible vote."""
    task, votes = inputs.task, inputs.votes
    row_errors = (task.view_counts(votes.counts) * errors).sum(axis=-1).mean(axis=-1)
    item_errors = np.bincount(votes.item_indices, row_errors, minlength=len(inputs.counts))
    return build_mean_score(item_errors / task.count_votes(inputs.counts))
