"""One model per member, trained and validated on that member's votes."""

from dissensus.config import TrainingConfig
from dissensus.training.targets import MIN_DEV_VOTES, Targets, TrainingData, TrainingTask


def build_tasks(data: TrainingData, config: TrainingConfig) -> list[TrainingTask]:
    all_votes = data.encode_member_votes()
    training_tasks = []
    for index, member in enumerate(all_votes.annotators):
        votes = all_votes.select_votes(all_votes.annotator_indices == index)
        train, dev = (
            Targets(votes.rows[mask], votes.distributions[mask])
            for mask in (votes.splits == "train", votes.splits == "dev")
        )
        has_enough_dev_votes = len(dev.rows) >= MIN_DEV_VOTES
        training_tasks.append(TrainingTask(train, dev if has_enough_dev_votes else None, member))
    return training_tasks
