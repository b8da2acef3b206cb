"""An example metric: the squared distance from the vote shares."""

from dissensus.scoring.metrics.score import build_mean_score


def score_brier(inputs):
    return build_mean_score(((inputs.soft_labels - inputs.probabilities) ** 2).sum(axis=1))
