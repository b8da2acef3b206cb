"""The sections Verdict, Differences, Individual votes and Scores in detail."""

from collections.abc import Iterator

import pandas as pd

from dissensus.report.markup import Table, format_number
from dissensus.report.page.blocks import Block, BulletList, Plot, PlotGrid, Section
from dissensus.report.page.plots import render_interval_plot
from dissensus.report.page.settings import format_version_differences
from dissensus.report.page.study import DatasetResults
from dissensus.report.tables import (
    COLLAPSED_MARK,
    format_mean_and_deviation,
    get_display_names,
    list_footnotes,
    list_omitted_class_notes,
    select_present_metrics,
)
from dissensus.report.verdict import ANNOTATOR_METRICS, VERDICT_METRICS, Verdict, build_verdicts
from dissensus.scoring.metrics import METRICS

MAX_GROUPS = 50  # values of a slice, or classes of a confusion matrix
CLASS_METRIC_TITLES = {"precision": "precision", "recall": "recall", "f1": "F1", "pr_auc": "PR-AUC"}
TASK_KIND_NOTES = {
    "ordinal": (
        "The classes are a scale. An item's label is the median of its votes, and a predicted "
        "label is the median of the predicted distribution. Wasserstein distance and mean "
        "absolute error are in steps of the scale."
    ),
    "multi_label": (
        "A vote is a set of classes, and an item's label has each class with over half of its "
        "votes. Cross-entropy, JSD, confidence, errors on single votes and splits treat each class "
        "as a yes-or-no question, and are means over the classes."
    ),
}
PREDICTION_TITLES = {False: "raw", True: "calibrated"}


def build_verdict_blocks(dataset: DatasetResults) -> list[Block]:
    verdict = _build_verdict(dataset)
    blocks: list[Block] = [BulletList(verdict.sentences), verdict.ranking]
    if kind_note := TASK_KIND_NOTES.get(dataset.task.kind):
        blocks.append(kind_note)
    return [*blocks, *format_version_differences(dataset)]


def _build_verdict(dataset: DatasetResults) -> Verdict:
    tables = (dataset.tables[name] for name in ("metrics", "comparisons", "references"))
    return build_verdicts(*tables)[dataset.name]


def build_annotator_vote_blocks(dataset: DatasetResults) -> list[Block]:
    blocks: list[Block] = [_build_verdict(dataset).annotator_ranking]
    if len(dataset.tables["comparisons"]):
        blocks.append(_build_difference_plots(_label_comparisons(dataset), ANNOTATOR_METRICS))
    return blocks


def _label_comparisons(dataset: DatasetResults) -> pd.DataFrame:
    comparisons = dataset.tables["comparisons"]
    labels = comparisons["model"] + " " + comparisons["mode"] + "\n− " + comparisons["baseline"]
    marked_labels = labels.mask(comparisons["collapsed"], f"{COLLAPSED_MARK} " + labels)
    return comparisons.assign(label=marked_labels)


def _build_difference_plots(comparisons: pd.DataFrame, metric_names: list[str]) -> PlotGrid:
    plots = []
    for name in select_present_metrics(comparisons, metric_names):
        intervals = comparisons[comparisons["calibrated"] & (comparisons["metric"] == name)]
        better_side = "Right" if METRICS[name].direction == "maximize" else "Left"
        svg = render_interval_plot(intervals, METRICS[name].display_name)
        plots.append(Plot(f"{better_side} of the line is better.", svg))
    return PlotGrid(plots)


def build_difference_blocks(dataset: DatasetResults) -> list[Block]:
    if dataset.tables["comparisons"].empty:
        return ["Nothing is compared."]
    comparisons = _label_comparisons(dataset)
    rows = [
        [
            row.label.replace("\n", " "),
            METRICS[row.metric].display_name,
            PREDICTION_TITLES[row.calibrated],
            *map(format_number, (row.difference, row.low, row.high)),
        ]
        for row in comparisons.itertuples()
    ]
    caption = "Every difference on the test split, with its 95% interval."
    header = ["comparison", "score", "predictions", "difference", "low", "high"]
    return [
        _build_difference_plots(comparisons, VERDICT_METRICS),
        *list_footnotes(dataset.tables["metrics"]),
        Section("All scores", [Table(caption, header, rows, label_column_count=3)], is_folded=True),
    ]


def build_detail_blocks(dataset: DatasetResults, model: str) -> list[Block]:
    breakdown = dataset.select_model_rows("breakdown", model).query("calibrated")
    confusion_matrices = _iter_confusion_matrices(dataset.select_model_rows("confusion", model))
    return [
        _build_metric_table(dataset.select_model_rows("metrics", model)),
        *(_build_breakdown_table(str(column), rows) for column, rows in breakdown.groupby("by")),
        _build_class_table(dataset.select_model_rows("classes", model)),
        Section("Confusion matrices", list(confusion_matrices), is_folded=True),
    ]


def _build_metric_table(metrics: pd.DataFrame) -> Table:
    """Return every test metric, raw and calibrated, with a column for each mode."""
    test_rows = metrics[metrics["split"] == "test"]
    values = test_rows.groupby(["metric", "calibrated", "mode"], sort=False)["value"]
    cells = values.agg(format_mean_and_deviation).unstack(sort=False)
    rows = [
        [METRICS[metric].display_name, PREDICTION_TITLES[calibrated], *mode_cells]
        for (metric, calibrated), mode_cells in cells.sort_index().iterrows()
        if not calibrated
        or METRICS[metric].depends_on_calibration
        or not mode_cells.equals(cells.loc[metric, False])
    ]
    run_rows = test_rows[test_rows["calibrated"]].drop_duplicates(["mode", "seed"])
    temperatures = run_rows.groupby("mode")["temperature"].agg(format_mean_and_deviation)
    rows.append(["temperature", "", *temperatures[cells.columns]])
    header, notes = ["score", "predictions", *cells], list_omitted_class_notes(metrics, METRICS)
    return Table("Every test score.", header, rows, label_column_count=2, notes=notes)


def _build_breakdown_table(column: str, breakdown: pd.DataFrame) -> Table:
    breakdown = breakdown.assign(group=breakdown["group"].fillna("(none)"))
    item_counts = breakdown.groupby("group")["items"].first().nlargest(MAX_GROUPS)
    metric_names = select_present_metrics(breakdown, VERDICT_METRICS)
    selected_rows = breakdown[
        breakdown["group"].isin(item_counts.index) & breakdown["metric"].isin(metric_names)
    ]
    means = selected_rows.groupby(["group", "mode", "metric"], sort=False)["value"].mean().unstack()
    rows = [
        [group, mode, f"{item_count:,}", *map(format_number, values[metric_names])]
        for group, item_count in item_counts.items()
        for mode, values in means.loc[group].iterrows()
    ]
    notes = []
    if selected_rows["omitted_classes"].notna().any():
        notes.append(
            "A group's macro-F1 is over the classes that occur in it or are predicted for it. "
            "breakdown.csv names the others."
        )
    if omitted_count := breakdown["group"].nunique() - len(item_counts):
        notes.append(f"The {omitted_count:,} smaller groups are in breakdown.csv.")
    name = column.removeprefix("slice_")
    caption = f"Calibrated test scores by {name}, as means over seeds."
    header = [name, "mode", "items", *get_display_names(metric_names)]
    return Table(caption, header, rows, label_column_count=2, notes=notes)


def _build_class_table(classes: pd.DataFrame) -> Table:
    rows = [
        [class_name, mode, f"{seeds['items'].iloc[0]:,}"]
        + [format_mean_and_deviation(seeds[name]) for name in CLASS_METRIC_TITLES]
        for (class_name, mode), seeds in classes.groupby(["class", "mode"], sort=False)
    ]
    caption = "By class, on the test items that are not tied."
    header = ["class", "mode", "items", *CLASS_METRIC_TITLES.values()]
    return Table(caption, header, rows, label_column_count=2)


def _iter_confusion_matrices(confusion: pd.DataFrame) -> Iterator[Block]:
    if confusion["majority"].nunique() > MAX_GROUPS:
        yield "With this many classes, they are in confusion.csv alone."
        return
    for mode, mode_rows in confusion.groupby("mode", sort=False):
        if mode_rows["class"].notna().any():
            cells = mode_rows["majority"] + ", predicted " + mode_rows["predicted"]
            keys, layout = [mode_rows["class"], cells], "class"
        else:
            keys = [mode_rows["majority"].rename("label"), mode_rows["predicted"]]
            layout = "label (rows) and prediction"
        matrix = mode_rows["items"].groupby(keys, sort=False).mean().unstack(sort=False)
        rows = [[name, *map("{:,.1f}".format, counts)] for name, counts in matrix.iterrows()]
        caption = f"{mode}: test items by {layout}, as means over seeds."
        yield Table(caption, [str(keys[0].name), *matrix], rows, label_column_count=1)
