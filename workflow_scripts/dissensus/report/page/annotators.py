"""The audit's sections on annotators, on their groups, and on models as their replacement."""

import pandas as pd

from dissensus.annotation.false_discoveries import FALSE_DISCOVERY_RATE
from dissensus.annotation.flags import FAMILYWISE_ERROR_RATE
from dissensus.annotation.trait_groups import MIN_GROUP_SIZE
from dissensus.report.audit import format_interval
from dissensus.report.findings import (
    DatasetAudit,
    format_exclusion_findings,
    format_replacement_findings,
)
from dissensus.report.markup import Table, format_number
from dissensus.report.page.audit_plots import render_annotator_plot, render_estimate_plot
from dissensus.report.page.blocks import Block, BulletList, Plot, PlotGrid, Section

MAX_TABLE_ROWS = 100
MAX_PLOTTED_ANNOTATORS = 2000
MAX_PLOTTED_DIFFERENCES = 10  # of one trait
MEASURE_DEFINITIONS = [
    "Agreement is the share of the other votes on the same items that equal the annotator's. A low "
    "value alone is no fault: a strict annotator has one too.",
    "Bias is how much more often the annotator chooses a class, or how much higher they rate, than "
    "the others on the same items. Of several classes, it is the one with the largest difference.",
    "Informativeness is the correlation of their votes with the others' on the same items. It is "
    "near 0 for constant or random votes, and stays positive for a strict or lenient annotator.",
    "Self-consistency is the share of equal votes where they labelled an item more than once.",
]


def build_annotator_blocks(dataset: DatasetAudit) -> list[Block]:
    blocks: list[Block] = [*format_exclusion_findings(dataset)]
    if dataset.annotator_obstacle:
        return [*blocks, dataset.annotator_obstacle]
    annotators = dataset.get_table("annotators").sort_values("informativeness", kind="stable")
    blocks += [BulletList(MEASURE_DEFINITIONS), *_build_annotator_plot(dataset, annotators)]
    if len(flagged := annotators[annotators["flag"] != ""]):
        blocks.append(_build_annotator_table(dataset, flagged, "The flagged annotators"))
    table = _build_annotator_table(dataset, annotators, "The annotators, least informative first")
    return [
        *blocks,
        f"The tests behind the flags share an error rate of {FAMILYWISE_ERROR_RATE:.0%} over all "
        "annotators, so a careless annotator with few votes can go unflagged. A flag does not tell "
        "carelessness from a view that nobody else shares: read some of the votes first. To remove "
        "an annotator, list their pseudonym or id under exclude_annotators in the config.",
        f"The names are pseudonyms. The table from pseudonyms to ids is data/{dataset.name}/"
        "pseudonyms.parquet in the results directory.",
        Section("Table of annotators", [table], is_folded=True),
    ]


def build_group_blocks(dataset: DatasetAudit) -> list[Block]:
    if dataset.annotator_obstacle:
        return [dataset.annotator_obstacle]
    if not dataset.analysis["traits"]:
        return ["The config names no traits of the annotators, so there are no groups to compare."]
    differences = dataset.get_group_differences()
    blocks: list[Block] = [
        "Each group is compared with the trait's other groups on the same items. A group is left "
        f"out if under {MIN_GROUP_SIZE} of its annotators can be compared, or if so few annotators "
        "could be isolated by subtracting groups from one another."
    ]
    if omitted := [
        name for name in dataset.analysis["traits"] if name not in set(differences["trait"])
    ]:
        blocks.append(f"No group can be shown for {', '.join(omitted)}.")
    if differences.empty:
        return blocks
    plots = [_build_group_plot(dataset, rows) for _, rows in differences.groupby("trait")]
    rows = [
        [row["trait"], row["group"], row["class"], format_interval(row, "difference", "+.3f")]
        + [format_number(row[name], ".4f") for name in ("p_value", "q_value")]
        for row in differences[:MAX_TABLE_ROWS].to_dict("records")
    ]
    header = ["trait", "group", "class", "difference", "p", "q"]
    notes = [f"tables/{dataset.name}/group_differences.csv has every group and class."]
    table = Table("The differences, most significant first.", header, rows, 3, notes)
    return [
        *blocks,
        "The lines are 95% intervals, each for one comparison. An orange diamond marks a "
        "difference that is significant after correction for their number (false discovery rate "
        f"{FALSE_DISCOVERY_RATE:.0%}). Traits can be correlated, so a difference is not a cause.",
        PlotGrid(plots),
        Section("Table of differences", [table], is_folded=True),
    ]


def build_replacement_blocks(table: pd.DataFrame) -> list[Block]:
    """Return the blocks of a table with the columns of replacement_test.csv."""
    rows = [
        [row.candidate, *map(format_number, (row.winning_rate, row.advantage_probability))]
        for row in table.itertuples()
    ]
    caption = "The alternative annotator test (Calderon, Reichart and Dror 2025)."
    notes = [
        "Each annotator is left out in turn, and scored with the candidate against the remaining "
        "votes. The winning rate is the share of annotators who are significantly less than the "
        "margin ahead of the candidate. The advantage probability is the share of items on which "
        "the candidate scores at least as well, as a mean over annotators."
    ]
    header = ["candidate", "winning rate", "advantage probability"]
    findings = BulletList(list(format_replacement_findings(table)))
    return [findings, Table(caption, header, rows, label_column_count=1, notes=notes)]


def _build_annotator_plot(dataset: DatasetAudit, annotators: pd.DataFrame) -> list[Block]:
    points = annotators.dropna(subset=["bias", "informativeness"])
    if points.empty:
        return []
    caption = "A point for each annotator with enough shared items to estimate both."
    if len(points) > MAX_PLOTTED_ANNOTATORS:
        is_busy = (
            points["vote_count"].rank(method="first", ascending=False) <= MAX_PLOTTED_ANNOTATORS
        )
        points = points[is_busy | (points["flag"] != "")]
        caption = f"The flagged annotators, and the {MAX_PLOTTED_ANNOTATORS:,} with the most votes."
    svg = render_annotator_plot(points, f"bias in {_format_feature(dataset)}")
    return [PlotGrid([Plot(caption, svg)])]


def _build_annotator_table(dataset: DatasetAudit, annotators: pd.DataFrame, title: str) -> Table:
    formats = {"agreement": ".2f", "bias": "+.2f", "informativeness": ".2f"}
    if annotators["self_consistency"].notna().any():
        formats["self_consistency"] = ".2f"
    label_columns = {"annotator": "annotator", "flag": "flag"}
    if len(dataset.analysis["features"]) > 1:
        label_columns["bias_class"] = "class of bias"
    rows = [
        [*(row[name] for name in label_columns), f"{row['vote_count']:,}"]
        + [format_interval(row, name, spec, f"{name}_") for name, spec in formats.items()]
        for row in annotators[:MAX_TABLE_ROWS].to_dict("records")
    ]
    header = [*label_columns.values(), "votes", *(name.replace("_", "-") for name in formats)]
    notes = [f"tables/{dataset.name}/annotators.csv has every annotator."]
    return Table(f"{title}, with 95% intervals.", header, rows, len(label_columns), notes)


def _build_group_plot(dataset: DatasetAudit, differences: pd.DataFrame) -> Plot:
    """Plot one trait's rows of `get_group_differences`."""
    caption = f"By {differences['trait'].iloc[0]}"
    if len(differences) > MAX_PLOTTED_DIFFERENCES:
        caption += f": the {MAX_PLOTTED_DIFFERENCES} most significant of {len(differences):,}"
    rows = differences[:MAX_PLOTTED_DIFFERENCES].sort_index()
    labels = rows["group"]
    if len(dataset.analysis["features"]) > 1:
        labels = labels + ": " + rows["class"]
    estimates = rows.assign(
        label=labels, value=rows["difference"], is_marked=rows["is_significant"]
    )
    return Plot(
        caption, render_estimate_plot(estimates, f"difference in {_format_feature(dataset)}")
    )


def _format_feature(dataset: DatasetAudit) -> str:
    if dataset.analysis["kind"] == "ordinal":
        return "the mean rating"
    first, *others = dataset.analysis["features"]
    return "the share of a class" if others else f"the share of “{first}”"
