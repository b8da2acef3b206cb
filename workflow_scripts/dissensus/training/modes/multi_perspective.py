"""One model, trained on the distribution of each item's votes."""

from dissensus.config import TrainingConfig
from dissensus.training.targets import Targets, TrainingData, TrainingTask


def build_tasks(data: TrainingData, config: TrainingConfig) -> list[TrainingTask]:
    rows = data.get_split_rows("train")
    soft_labels = data.task.compute_soft_labels(data.vote_counts[rows], config.soft_labels)
    return [TrainingTask(Targets(rows, soft_labels), data.build_dev_targets())]
