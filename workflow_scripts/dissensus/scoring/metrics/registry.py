"""The registry of metrics. Its order is the row order of metrics.csv and the other tables."""

from collections.abc import Collection
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Literal, get_args

import numpy as np

from dissensus.scoring.metrics.score import MetricInputs, Score, VotePredictions
from dissensus.tasks import TaskKind, TaskSpec, build_task


@dataclass(frozen=True)
class MetricSpec:
    name: str
    display_name: str
    # (MetricInputs) -> Score, as "module:name".
    compute: str
    # None for a metric that only describes a model.
    direction: Literal["minimize", "maximize"] | None = "minimize"
    # False for a metric that reads only labels, which a temperature changes only on a scale.
    depends_on_calibration: bool = True
    task_kinds: Collection[TaskKind] = get_args(TaskKind)
    is_optional: bool = False  # True for a metric that is computed only on request
    is_per_annotator: bool = False  # True for a metric that reads `MetricInputs.votes`

    def applies_to(self, task: TaskSpec, requested_metrics: Collection[str] = ()) -> bool:
        is_requested = not self.is_optional or self.name in requested_metrics
        return is_requested and task.kind in self.task_kinds


METRICS = {
    metric.name: metric
    for metric in (
        MetricSpec(
            "accuracy",
            "accuracy",
            compute="dissensus.scoring.metrics.classification:score_accuracy",
            direction="maximize",
            depends_on_calibration=False,
            task_kinds=["categorical", "ordinal"],
        ),
        MetricSpec(
            "macro_f1",
            "macro-F1",
            compute="dissensus.scoring.metrics.classification:score_macro_f1",
            direction="maximize",
            depends_on_calibration=False,
        ),
        MetricSpec(
            "confidence",
            "confidence",
            compute="dissensus.scoring.metrics.classification:score_confidence",
            direction=None,
        ),
        MetricSpec("jsd", "JSD", compute="dissensus.scoring.metrics.distances:score_jsd"),
        MetricSpec(
            "cross_entropy",
            "cross-entropy",
            compute="dissensus.scoring.metrics.distances:score_cross_entropy",
        ),
        MetricSpec(
            "manhattan", "Manhattan", compute="dissensus.scoring.metrics.distances:score_manhattan"
        ),
        MetricSpec(
            "soft_macro_f1",
            "soft macro-F1",
            compute="dissensus.scoring.metrics.classification:score_soft_macro_f1",
            direction="maximize",
        ),
        MetricSpec(
            "entropy_correlation",
            "entropy correlation",
            compute="dissensus.scoring.metrics.correlation:score_entropy_correlation",
            direction="maximize",
        ),
        MetricSpec(
            "jsd_softmax",
            "JSD (softmax targets)",
            compute="dissensus.scoring.metrics.distances:score_jsd_softmax",
            is_optional=True,
        ),
        MetricSpec(
            "wasserstein",
            "Wasserstein",
            compute="dissensus.scoring.metrics.distances:score_wasserstein",
            task_kinds=["ordinal"],
        ),
        MetricSpec(
            "mean_absolute_error",
            "mean absolute error",
            compute="dissensus.scoring.metrics.classification:score_mean_absolute_error",
            task_kinds=["ordinal"],
        ),
        MetricSpec(
            "micro_f1",
            "micro-F1",
            compute="dissensus.scoring.metrics.classification:score_micro_f1",
            direction="maximize",
            depends_on_calibration=False,
            task_kinds=["multi_label"],
        ),
        MetricSpec(
            "soft_micro_f1",
            "soft micro-F1",
            compute="dissensus.scoring.metrics.classification:score_soft_micro_f1",
            direction="maximize",
            task_kinds=["multi_label"],
        ),
        MetricSpec(
            "annotator_error_rate",
            "annotator error rate",
            compute="dissensus.scoring.metrics.annotators:score_annotator_error_rate",
            depends_on_calibration=False,
            is_per_annotator=True,
        ),
        MetricSpec(
            "annotator_distance",
            "annotator distance",
            compute="dissensus.scoring.metrics.annotators:score_annotator_distance",
            task_kinds=["ordinal"],
            is_per_annotator=True,
        ),
    )
}
# The loss that decides the verdict and the best model on dev, fixed before any result is seen. It
# scores the whole distribution, and after calibration no approach wins by lower confidence alone.
PRIMARY_METRIC = "cross_entropy"


def compute_scores(
    counts: np.ndarray,
    probabilities: np.ndarray,
    labels: np.ndarray,
    task: TaskSpec | None = None,
    requested_metrics: Collection[str] = (),
    votes: VotePredictions | None = None,
) -> dict[str, Score]:
    """Return the score of each metric that applies to `task`, by default a categorical one.

    Without `votes`, each item's `probabilities` are the prediction for all of its annotators.
    """
    if task is None:
        task = build_task(str(index) for index in range(counts.shape[1]))
    if votes is None:
        votes = VotePredictions(np.arange(len(counts)), counts, probabilities)
    inputs = MetricInputs(task, counts, probabilities, labels, votes)
    return {
        name: resolve_name(metric.compute)(inputs)
        for name, metric in METRICS.items()
        if metric.applies_to(task, requested_metrics)
    }
