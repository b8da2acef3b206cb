"""The sections Calibration, Human review and Learning curves."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from dissensus.report.markup import Table, format_number
from dissensus.report.page.blocks import Block, Plot, PlotGrid, Section
from dissensus.report.page.plots import render_line_plot
from dissensus.report.page.study import DatasetResults

# The caption and the axis labels for each value of reliability.csv's `of`.
RELIABILITY_PLOTS = {
    "raw": ("As trained.", "predicted probability", "share of the votes"),
    "calibrated": ("After the temperature.", "predicted probability", "share of the votes"),
    "cumulative": ("Along the scale.", "predicted share up to a point", "share of the votes"),
    "split": ("Model against human uncertainty.", "predicted split", "pairs of votes that differ"),
}
# The title for each value of review.csv's `of`.
REVIEW_TARGETS = {"errors": "the model's errors", "splits": "the items that split people"}
# The caption and the y label for each key of a learning curve.
LEARNING_CURVE_PLOTS = {
    "train_loss": ("On each mode's own targets.", "training loss"),
    "dev_cross_entropy": ("On the dev votes, before calibration.", "dev cross-entropy"),
}


def build_calibration_blocks(dataset: DatasetResults, model: str) -> list[Block]:
    reliability = dataset.select_model_rows("reliability", model)
    plots = []
    for quantity, (caption, x_label, y_label) in RELIABILITY_PLOTS.items():
        bins = reliability[reliability["of"] == quantity]
        if len(bins):
            svg = render_line_plot(_iter_reliability_curves(bins), x_label, y_label, diagonal=True)
            plots.append(Plot(caption, svg))
    return [PlotGrid(plots, legend=reliability["mode"].unique().tolist())]


def _iter_reliability_curves(bins: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """Yield each mode's observed values indexed by the expected ones, pooled over its seeds."""
    for mode, rows in bins.groupby("mode", sort=False):
        sums = rows[["expected", "observed"]].mul(rows["count"], axis=0).groupby(rows["bin"]).sum()
        means = sums.div(rows.groupby("bin")["count"].sum(), axis=0)
        yield str(mode), means.set_index("expected")["observed"]


def build_review_blocks(dataset: DatasetResults, model: str) -> list[Block]:
    review = dataset.select_model_rows("review", model)
    mean_recall = review.groupby(["of", "share", "mode"], sort=False)["caught"].mean()
    recall_by_mode = mean_recall.unstack(sort=False).sort_index()
    random_recall = review.groupby("share")["at_random"].first()
    plots = []
    for target, title in REVIEW_TARGETS.items():
        curves = recall_by_mode.loc[target].set_axis(random_recall)
        if curves.notna().any(axis=None):
            svg = render_line_plot(curves.items(), "share reviewed", "share caught", diagonal=True)
            plots.append(Plot(f"Of {title}.", svg))
    rows = [
        [REVIEW_TARGETS[target], f"{share:.0%}", *map(format_number, [random_recall[share], *row])]
        for (target, share), row in recall_by_mode.iterrows()
    ]
    modes = list(recall_by_mode.columns)
    caption = "What a review would catch, as means over seeds."
    header = ["share caught of", "reviewed", "at random", *modes]
    table = Table(caption, header, rows, label_column_count=1)
    return [PlotGrid(plots, legend=modes), Section("As a table", [table], is_folded=True)]


def build_learning_curve_blocks(dataset: DatasetResults, model: str) -> list[Block]:
    curves = [
        (run.key.mode, _average_learning_curves(record["fits"]))
        for run, record in zip(dataset.runs, dataset.records, strict=True)
        if run.key.model == model
    ]
    plots = []
    for key, (caption, y_label) in LEARNING_CURVE_PLOTS.items():
        lines = [(mode, curve[key]) for mode, curve in curves if key in curve]
        plots.append(Plot(caption, render_line_plot(lines, "epoch", y_label)))
    return [PlotGrid(plots, legend=list(dict.fromkeys(mode for mode, _ in curves)))]


def _average_learning_curves(fits: list[dict[str, Any]]) -> pd.DataFrame:
    """Return the mean over a run's models, indexed by epoch."""
    return pd.json_normalize(fits, "curve").groupby("epoch").mean()
