"""One model, trained on each item's hard label. Tied items are left out."""

from dissensus.config import TrainingConfig
from dissensus.errors import UserError
from dissensus.training.targets import Targets, TrainingData, TrainingTask


def build_tasks(data: TrainingData, config: TrainingConfig) -> list[TrainingTask]:
    rows = data.get_split_rows("train")
    labels, has_label = data.task.compute_hard_labels(data.vote_counts[rows])
    if not has_label.any():
        raise UserError("Every training item is tied. Remove majority_vote from `study.modes`.")
    train = Targets(rows[has_label], data.task.encode_labels(labels[has_label]))
    return [TrainingTask(train, data.build_dev_targets(), calibrate_dev_loss=True)]
