"""One model with a head per annotator. Each vote trains its annotator's head."""

import numpy as np
from scipy.sparse import csr_array

from dissensus.config import TrainingConfig
from dissensus.training.targets import Targets, TrainingData, TrainingTask


def build_tasks(data: TrainingData, config: TrainingConfig) -> list[TrainingTask]:
    rows, votes = data.get_split_rows("train"), data.encode_member_votes()
    train_votes = votes.select_votes(votes.splits == "train")
    item_indices = np.searchsorted(rows, train_votes.rows)
    options = Targets(train_votes.rows, train_votes.distributions).expand_options(data.task)
    # The votes on an item have a total weight of 1, as in the other modes.
    weighted_votes = options.distributions / np.bincount(item_indices)[item_indices, None]

    option_count = weighted_votes.shape[1]
    vote_indices, option_indices = weighted_votes.nonzero()
    columns = train_votes.annotator_indices[vote_indices] * option_count + option_indices
    distributions = csr_array(
        (weighted_votes[vote_indices, option_indices], (item_indices[vote_indices], columns)),
        shape=(len(rows), len(votes.annotators) * option_count),
    )
    return [TrainingTask(Targets(rows, distributions), data.build_dev_targets(), head_votes=votes)]
