"""The metrics. To add one, write its function in a module here and list it in registry.py."""

from dissensus.scoring.metrics.distances import compute_jsd
from dissensus.scoring.metrics.registry import METRICS, PRIMARY_METRIC, MetricSpec, compute_scores
from dissensus.scoring.metrics.score import MetricInputs, Score, VotePredictions, build_mean_score

__all__ = [
    "METRICS",
    "PRIMARY_METRIC",
    "MetricInputs",
    "MetricSpec",
    "Score",
    "VotePredictions",
    "build_mean_score",
    "compute_jsd",
    "compute_scores",
]
