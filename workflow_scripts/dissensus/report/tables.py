"""The headline table and the paper's tables 2 to 4, from metrics.csv."""

import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from dissensus.report.markup import MISSING_VALUE, Table, format_dataset_title, write_table
from dissensus.scoring.metrics import METRICS

# Each table's title and metrics, by file stem.
PAPER_TABLES = {
    "table2_accuracy_f1": ("Accuracy and macro-F1", ["accuracy", "macro_f1"]),
    "table3_confidence": ("Mean confidence", ["confidence"]),
    "table4_jsd": ("Jensen-Shannon divergence from the votes", ["jsd", "jsd_softmax"]),
}
HEADLINE_METRICS = ["accuracy", "macro_f1", "micro_f1", "mean_absolute_error", "confidence", "jsd"]
HEADLINE_METRICS += ["cross_entropy", "wasserstein", "soft_micro_f1"]
HEADLINE_TABLE = ("Scores", HEADLINE_METRICS)
COLLAPSED_MARK = "†"
# Each flag's footnote mark and text.
FOOTNOTES = {
    "collapsed": (
        COLLAPSED_MARK,
        "Includes a collapsed run: it predicts one label for every dev item.",
    ),
    "ended_in_warmup": ("‡", "Includes a run that ended inside its warm-up."),
}


def write_score_tables(metrics: pd.DataFrame, output_directory: Path) -> None:
    for stem, (title, metric_names) in {"headline": HEADLINE_TABLE, **PAPER_TABLES}.items():
        write_table(build_score_table(metrics, title, metric_names), output_directory / stem)


def build_score_table(metrics: pd.DataFrame, title: str, metric_names: list[str]) -> Table:
    """Return each approach's uncalibrated test scores, without the metrics that no run has."""
    test_rows = metrics[(metrics["split"] == "test") & ~metrics["calibrated"]]
    metric_names = select_present_metrics(test_rows, metric_names)
    approaches = test_rows.groupby(["dataset", "model", "mode"], sort=False)
    rows = [
        [
            format_dataset_title(dataset, approach_rows["synthetic"].any()),
            model,
            append_footnote_marks(mode, approach_rows),
            *format_metric_cells(approach_rows, metric_names),
        ]
        for (dataset, model, mode), approach_rows in approaches
    ]
    notes = [*list_footnotes(test_rows), *list_omitted_class_notes(test_rows, metric_names)]
    notes += [
        f"{dataset} is not scored, since its test split has no labels."
        for dataset in metrics["dataset"].unique()
        if not (test_rows["dataset"] == dataset).any()
    ]
    seed_count = metrics["seed"].nunique()
    statistic = f"mean ± standard deviation over {seed_count} seeds"
    return Table(
        f"{title} on the test split, uncalibrated, {statistic if seed_count > 1 else 'one seed'}.",
        ["dataset", "model", "mode", *get_display_names(metric_names)],
        rows,
        label_column_count=3,
        notes=notes,
    )


def select_present_metrics(table: pd.DataFrame, metric_names: Iterable[str]) -> list[str]:
    """Return those of `metric_names` that have a row in `table`, as the kind of task decides."""
    return [name for name in metric_names if (table["metric"] == name).any()]


def get_display_names(metric_names: Iterable[str]) -> list[str]:
    return [METRICS[name].display_name for name in metric_names]


def append_footnote_marks(label: str, metrics: pd.DataFrame) -> str:
    """Return `label` with the mark of each flag that is set in any row of `metrics`."""
    marks = "".join(mark for flag, (mark, _) in FOOTNOTES.items() if metrics[flag].any())
    return f"{label} {marks}" if marks else label


def list_footnotes(metrics: pd.DataFrame, flags: Iterable[str] = FOOTNOTES) -> list[str]:
    """Return the footnote of each of `flags` that is set in any row of `metrics`."""
    return [" ".join(FOOTNOTES[flag]) for flag in flags if metrics[flag].any()]


def list_omitted_class_notes(metrics: pd.DataFrame, metric_names: Iterable[str]) -> list[str]:
    """Name the classes that each of `metric_names` leaves out of its mean on the test split."""
    rows = metrics[(metrics["split"] == "test") & metrics["metric"].isin(metric_names)]
    notes = []
    for (dataset, metric), omissions in rows.groupby(["dataset", "metric"], sort=False):
        class_lists = omissions["omitted_classes"].dropna().map(json.loads)
        if names := dict.fromkeys(f"“{name}”" for names in class_lists for name in names):
            notes.append(
                f"In {dataset}, {METRICS[metric].display_name} leaves out {', '.join(names)}: a "
                "class that has no test item counts only for a run that predicts it."
            )
    return notes


def format_metric_cells(metrics: pd.DataFrame, metric_names: Iterable[str]) -> list[str]:
    """Return the mean and standard deviation of `value` for each of `metric_names`."""
    return [
        format_mean_and_deviation(metrics["value"][metrics["metric"] == name])
        for name in metric_names
    ]


def format_mean_and_deviation(values: pd.Series) -> str:
    if values.empty or values.isna().any():
        return MISSING_VALUE
    if len(values) > 1:
        return f"{values.mean():.3f} ± {values.std():.3f}"
    return f"{values.mean():.3f}"
