"""An example mode, which trains only on the items whose votes all agree."""

from dissensus.training.targets import Targets, TrainingTask


def build_tasks(data, config):
    rows = data.get_split_rows("train")
    soft_labels = data.task.compute_soft_labels(data.vote_counts[rows])
    is_unanimous = soft_labels.max(axis=1) == 1
    train = Targets(rows[is_unanimous], soft_labels[is_unanimous])
    return [TrainingTask(train, data.build_dev_targets())]
