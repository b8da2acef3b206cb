"""The verdict: the comparisons on the primary metric as sentences, and a ranking on dev."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dissensus.registries.modes import BASELINE_MODE
from dissensus.report.markup import Table, format_dataset_title, render_markdown_section
from dissensus.report.tables import (
    append_footnote_marks,
    format_metric_cells,
    get_display_names,
    list_footnotes,
    list_omitted_class_notes,
    select_present_metrics,
)
from dissensus.scoring.metrics import METRICS, PRIMARY_METRIC

PRIMARY_METRIC_TITLE = METRICS[PRIMARY_METRIC].display_name
# A dataset has those of each list that apply to its kind of task.
VERDICT_METRICS = [PRIMARY_METRIC, "jsd", "wasserstein", "soft_micro_f1", "macro_f1", "micro_f1"]
VERDICT_METRICS += ["mean_absolute_error"]
ANNOTATOR_METRICS = [name for name, metric in METRICS.items() if metric.is_per_annotator]
REFERENCE_TITLES = {
    "prior": "class prior",
    "annotator_prior": "each annotator's prior (no text)",
    "tfidf": "TF-IDF baseline",
    "noise": "noise reference",
}
UNLABELED_TEST_SENTENCE = "The test split has no labels, so it is predicted and not scored."


@dataclass(frozen=True)
class Verdict:
    title: str
    sentences: list[str]
    ranking: Table
    annotator_ranking: Table


def build_verdicts(
    metrics: pd.DataFrame, comparisons: pd.DataFrame, references: pd.DataFrame
) -> dict[str, Verdict]:
    """Return each dataset's verdict, from the CSV tables of the same names."""
    comparisons = comparisons[
        comparisons["calibrated"].astype(bool) & (comparisons["metric"] == PRIMARY_METRIC)
    ]
    verdicts = {}
    for dataset, rows in metrics[metrics["calibrated"]].groupby("dataset", sort=False):
        split = "test" if (rows["split"] == "test").any() else "dev"
        sentences = list(_iter_sentences(comparisons[comparisons["dataset"] == dataset]))
        dataset_references = references[references["dataset"] == dataset]
        verdicts[str(dataset)] = Verdict(
            format_dataset_title(dataset, rows["synthetic"].any()),
            sentences if split == "test" else [UNLABELED_TEST_SENTENCE],
            _build_ranking_table(rows, dataset_references, split),
            _build_annotator_table(rows, dataset_references, split),
        )
    return verdicts


def render_verdict(
    metrics: pd.DataFrame, comparisons: pd.DataFrame, references: pd.DataFrame
) -> str:
    """Return the text of verdict.md."""
    return "\n".join(
        render_markdown_section(
            verdict.title, verdict.sentences, verdict.ranking, verdict.annotator_ranking
        )
        for verdict in build_verdicts(metrics, comparisons, references).values()
    )


def describe_interval(low: float, high: float) -> str:
    """Return how a candidate compares with its baseline, from the interval of a loss difference."""
    if high < 0:
        return "better than"
    if low > 0:
        return "worse than"
    return "not distinguishable from"


def _iter_sentences(comparisons: pd.DataFrame) -> Iterator[str]:
    if comparisons.empty:
        yield f"Nothing is compared: that takes {BASELINE_MODE} and another mode, or a named pair."
    yield from map(_format_comparison, comparisons.itertuples())
    if (comparisons["seeds"] == 1).any():
        yield "With one seed, seed variance is not measured, and these intervals are too narrow."


def _format_comparison(row: Any) -> str:
    if pd.isna(row.low):
        interval = "too few test items or groups for an interval"
    else:
        interval = f"95% interval {row.low:+.3f} to {row.high:+.3f}"
    text = (
        f"With {row.model}, {row.mode} is {describe_interval(row.low, row.high)} {row.baseline}: "
        f"calibrated {PRIMARY_METRIC_TITLE} {row.difference:+.3f} ({interval})."
    )
    if pd.notna(row.more_train_items) and row.more_train_items:
        direction = "more" if row.more_train_items > 0 else "fewer"
        text += f" It trained on {abs(row.more_train_items):,.0f} {direction} items, the tied ones."
    if row.collapsed:
        text += " A collapsed run is among these, so do not rely on it."
    return text


def _build_ranking_table(metrics: pd.DataFrame, references: pd.DataFrame, split: str) -> Table:
    names = select_present_metrics(metrics, VERDICT_METRICS)
    header, rows = _rank_approaches(metrics, references, split, names)
    caption = "Calibrated test scores, ranked on dev so that nothing is chosen on test."
    notes = [*list_footnotes(metrics), *list_omitted_class_notes(metrics, names)]
    if split == "dev":
        caption = "Calibrated dev scores. Epochs and temperatures were chosen on the same votes."
    elif select_present_metrics(references[references["reference"] == "noise"], names) != names:
        notes.append("The noise reference is shown only where the votes suffice to estimate it.")
    return Table(caption, header, rows, label_column_count=1, notes=notes)


def _build_annotator_table(metrics: pd.DataFrame, references: pd.DataFrame, split: str) -> Table:
    names = select_present_metrics(metrics, ANNOTATOR_METRICS[::-1])
    header, rows = _rank_approaches(metrics, references, split, names)
    caption = f"Errors in predicting each annotator's own {split} vote, ranked on dev."
    return Table(caption, header, rows, label_column_count=1, notes=list_footnotes(metrics))


def _rank_approaches(
    metrics: pd.DataFrame, references: pd.DataFrame, split: str, metric_names: list[str]
) -> tuple[list[str], list[list[str]]]:
    """Return a header, and rows in ascending order of the first metric on dev, then references."""
    rows_with_losses = []
    for (model, mode), approach_rows in metrics.groupby(["model", "mode"], sort=False):
        dev_rows = approach_rows[approach_rows["split"] == "dev"]
        dev_loss = dev_rows["value"][dev_rows["metric"] == metric_names[0]].mean()
        label = append_footnote_marks(f"{model} {mode}", approach_rows)
        cells = format_metric_cells(approach_rows[approach_rows["split"] == split], metric_names)
        rows_with_losses.append((dev_loss, [label, f"{dev_loss:.3f}", *cells]))
    rows = [row for _, row in sorted(rows_with_losses)]
    references = references[references["metric"].isin(metric_names)]
    for reference, reference_rows in references.groupby("reference", sort=False):
        cells = format_metric_cells(reference_rows, metric_names)
        rows.append([REFERENCE_TITLES[str(reference)], "", *cells])
    titles = get_display_names(metric_names)
    if split == "dev":  # the ranking's column would repeat the next one
        return ["approach", *titles], [[label, *cells] for label, _, *cells in rows]
    return ["approach", f"dev {titles[0]}", *titles], rows
