"""test_items.csv and the section Test items. They hold corpus text only with `include_text`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dissensus.report.page.blocks import Block, ItemList
from dissensus.report.page.study import DatasetResults
from dissensus.scoring.runs import group_by_approach, has_collapsed_run
from dissensus.tasks import TaskSpec

TEXT_COLUMNS = ["prefix", "text", "context"]


def build_test_items_table(datasets: Sequence[DatasetResults], include_text: bool) -> pd.DataFrame:
    """Return the test items of all `datasets`, with their votes and predictions."""
    tables = {dataset.name: _build_item_table(dataset, include_text) for dataset in datasets}
    return pd.concat(tables, names=["dataset"]).reset_index("dataset")


def _build_item_table(dataset: DatasetResults, include_text: bool) -> pd.DataFrame:
    """Return the votes and each approach's calibrated mean over seeds, by falling disagreement."""
    held_out = dataset.runs[0].held_out
    task, items, counts = dataset.task, held_out.splits["test"], held_out.get_counts("test")
    predictions: dict[str, np.ndarray | bool] = {}
    for (_, model, mode), runs in group_by_approach(dataset.runs).items():
        means = np.mean([run.calibrate_probabilities("test") for run in runs], axis=0)
        columns = {f"p_{name}": means[:, index] for index, name in enumerate(task.class_names)}
        for name, values in (columns | task.compute_summary_columns(means)).items():
            predictions[f"{model}/{mode}/{name}"] = values.round(4)
        predictions[f"{model}/{mode}/collapsed"] = has_collapsed_run(runs)
    table = items[["item_id", *TEXT_COLUMNS, *task.build_count_columns(counts)]]
    if not include_text:
        # For a file without ids, the config may name a text column as the id.
        id_contains_text = [
            any(text and item_id.endswith(text) for text in texts)
            for item_id, *texts in items[["item_id", *TEXT_COLUMNS]].itertuples(index=False)
        ]
        table = table.drop(columns=TEXT_COLUMNS)
        table["item_id"] = table["item_id"].mask(id_contains_text, "(its text)")
    table = pd.concat([table, pd.DataFrame(predictions, items.index)], axis=1)
    return table.iloc[np.argsort(-_compute_vote_distances(task, counts), kind="stable")]


def _compute_vote_distances(task: TaskSpec, counts: np.ndarray) -> np.ndarray:
    """Return the mean distance between two votes of each item, or NaN if it has no two."""
    view, vote_counts = task.view_counts(counts), task.count_votes(counts)
    distances = task.compute_class_distances(view.sum(axis=(0, 1)))
    pair_counts = np.where(vote_counts > 1, vote_counts * (vote_counts - 1), np.nan)
    return np.asarray(((view @ distances) * view).sum(axis=(1, 2)) / pair_counts)


def build_item_list_blocks(
    dataset: DatasetResults, include_text: bool, max_bytes: int
) -> list[Block]:
    """Return the searchable list for the best model on dev, truncated to about `max_bytes`."""
    table, model = _build_item_table(dataset, include_text), dataset.ranked_models[0]
    task, class_names = dataset.task, dataset.task.class_names
    modes = list(dict.fromkeys(run.key.mode for run in dataset.runs))
    probabilities = [table[[f"{model}/{mode}/p_{name}" for name in class_names]] for mode in modes]
    percentages = (np.stack(probabilities, axis=1) * 100).round().astype(int).tolist()
    strings = table.reindex(columns=["item_id", *TEXT_COLUMNS], fill_value="").to_numpy().tolist()
    counts = table[[f"n_{name}" for name in class_names]].to_numpy().tolist()
    vote_counts = task.count_votes(task.get_counts(table)).astype(int).tolist()
    columns = zip(strings, vote_counts, counts, percentages, strict=True)
    rows = [[*fields, *numbers] for fields, *numbers in columns]
    row_count = int((np.cumsum([len(repr(row).encode()) for row in rows]) <= max_bytes).sum())
    caption = f"The predictions are {model}'s, calibrated, as means over seeds."
    collapsed_modes = [mode for mode in modes if table[f"{model}/{mode}/collapsed"].any()]
    if collapsed_modes:
        caption += f" Those of {' and '.join(collapsed_modes)} include a collapsed run."
    if row_count < len(rows):
        caption += (
            f" The page has room for the {row_count:,} most contested of {len(rows):,} items."
        )
    content = {"classes": class_names, "isScale": task.kind == "ordinal", "modes": modes}
    return [caption, ItemList(content | {"items": rows[:row_count]})]
