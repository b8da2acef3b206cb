"""Selection of the runs and the items to explain."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dissensus.config import ExplanationConfig
from dissensus.errors import UserError, format_values
from dissensus.explain.agreement import compute_vote_entropy
from dissensus.scoring.metrics import PRIMARY_METRIC, compute_jsd
from dissensus.scoring.runs import RunPredictions, group_by_approach


def select_runs(runs: Sequence[RunPredictions], config: ExplanationConfig) -> list[RunPredictions]:
    """Return the most confident run, or the first seeds of the model with the lowest dev loss."""
    if config.runs == "most_confident":
        return [max(runs, key=lambda run: _get_test_confidence(run).mean())]
    losses = [run.compute_scores("dev", True)[PRIMARY_METRIC].compute_value() for run in runs]
    best_model = pd.Series(losses).groupby([run.key.model for run in runs]).mean().idxmin()
    seeds = sorted({run.key.seed for run in runs})[: config.seeds]
    return [run for run in runs if run.key.model == best_model and run.key.seed in seeds]


def _get_test_confidence(run: RunPredictions) -> np.ndarray:
    return np.asarray(run.task.view_probabilities(run.raw["test"]).max(axis=-1).mean(axis=-1))


def get_items_by_id(items: pd.DataFrame, item_ids: Sequence[str]) -> pd.DataFrame:
    """Return the rows of `items`, which is indexed by id. Raise `UserError` for an unknown id."""
    if unknown_ids := [item_id for item_id in item_ids if item_id not in items.index]:
        raise UserError(
            f"`explain.ids` names {format_values(unknown_ids)}, and the dataset has no such item. "
            f"Valid ids are in items.parquet, and look like {format_values(items.index[:2])}."
        )
    return items.loc[list(item_ids)]


def select_items(
    runs: Sequence[RunPredictions],
    items: pd.DataFrame,
    config: ExplanationConfig,
    item_ids: Sequence[str],
) -> pd.DataFrame:
    """Return the items with `item_ids`, or if it is empty the top test items by `config.select`."""
    if item_ids:
        return get_items_by_id(items, item_ids)

    test_items, task = items[items["split"] == "test"], runs[0].task
    if config.select == "least_confident":
        sort_keys = [np.mean([_get_test_confidence(run) for run in runs], axis=0)]
    elif config.select == "modes_differ":
        mode_means = [
            np.mean([run.raw["test"] for run in mode_runs], axis=0)
            for mode_runs in group_by_approach(runs).values()
        ]
        sort_keys = [-compute_jsd(*map(task.view_probabilities, mode_means)).mean(axis=-1)]
    else:  # by vote entropy, and then by vote count: lexsort's last key is the primary one
        counts = task.get_counts(test_items)
        sort_keys = [-task.count_votes(counts), -compute_vote_entropy(task, counts)]
    return test_items.iloc[np.lexsort(sort_keys)[: config.items]]
