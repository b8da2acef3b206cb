"""The section Who is overruled."""

import pandas as pd

from dissensus.annotation.trait_groups import MIN_GROUP_SIZE
from dissensus.report.markup import MISSING_VALUE, Table
from dissensus.report.page.blocks import Block, Section
from dissensus.report.page.study import DatasetResults

MAX_TABLE_ROWS = 100
MAX_UNFOLDED_ROWS = 20
# The caption of each table, by its metric of the items' labels and its metric of a model.
CAPTIONS = {
    ("overruled", "accuracy"): (
        "The share of votes that their item's label overrules, and the share of test votes that "
        "{model} predicts, with 95% intervals."
    ),
    ("overruled_distance", "distance"): (
        "The mean distance of votes from their item's median, and of test votes from the "
        "prediction of {model}, divided by the number of points, with 95% intervals."
    ),
}
SUPPRESSION_NOTE = (
    f"A group is not shown if it has under {MIN_GROUP_SIZE} annotators, or if so few could be "
    "isolated by subtracting it from the total or from other groups."
)


def build_overruled_blocks(dataset: DatasetResults) -> list[Block]:
    """Return a table for each trait and one by annotator, for the best model on dev."""
    if not dataset.audit["annotators"]:
        return ["This corpus does not say who cast its votes."]
    model = dataset.ranked_models[0]
    rates = dataset.tables["overruled"].query("model.isna()")
    overruled = pd.concat([rates, dataset.select_model_rows("overruled", model)])
    blocks: list[Block] = []
    for column in [*dataset.trait_columns, "annotator"]:
        rows, name = overruled[overruled["by"] == column], column.removeprefix("trait_")
        if len(rows):
            tables = [
                _build_overruled_table(column, rows, metrics, caption.format(model=model))
                for metrics, caption in CAPTIONS.items()
                if rows["metric"].isin(metrics).any()
            ]
            blocks.append(Section(f"By {name}", tables, len(tables[0].rows) > MAX_UNFOLDED_ROWS))
        elif column == "annotator":
            blocks.append("No named annotator shares an item with another, or has a test vote.")
        else:
            blocks.append(f"No value of {name} is shown. {SUPPRESSION_NOTE}")
    return [*blocks, *dataset.list_collapse_footnotes(model)]


def _build_overruled_table(
    column: str, overruled: pd.DataFrame, metrics: tuple[str, str], caption: str
) -> Table:
    rates, scores = (overruled[overruled["metric"] == name] for name in metrics)
    rates = rates.set_index("group")
    estimates = {metrics[0].removeprefix("overruled_"): rates}
    for (mode, prediction), mode_rows in scores.groupby(["mode", "prediction"], sort=False):
        title = f"{mode}, own" if prediction == "own" else mode
        estimates[title] = mode_rows.set_index("group")
    ranked_groups = rates.sort_values("value", ascending=False).index
    groups = list(dict.fromkeys([*ranked_groups, *scores["group"]]))

    count_columns, notes = ["votes"], []
    if column != "annotator":
        count_columns.insert(0, "annotators")
        notes.append(SUPPRESSION_NOTE)
    if len(groups) > MAX_TABLE_ROWS:
        notes.append(f"All {len(groups):,} are in overruled.csv.")
    rows = [
        [group, *(f"{rates[name].get(group, 0):,}" for name in count_columns)]
        + [_format_estimate(table, group) for table in estimates.values()]
        for group in groups[:MAX_TABLE_ROWS]
    ]
    header = [column.removeprefix("trait_"), *count_columns, *estimates]
    return Table(caption, header, rows, label_column_count=1, notes=notes)


def _format_estimate(estimates: pd.DataFrame, group: str) -> str:
    if group not in estimates.index:
        return MISSING_VALUE
    row = estimates.loc[group]
    return f"{row['value']:.2f} ({row['low']:.2f}–{row['high']:.2f})"
