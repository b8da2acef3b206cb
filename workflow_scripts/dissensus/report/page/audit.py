"""audit.html, whose sections the report includes too."""

from collections.abc import Callable, Sequence
from functools import partial

from dissensus.annotation.analysis import TEXT_COLUMNS
from dissensus.report.audit import format_audit_lines, format_interval
from dissensus.report.findings import (
    NO_SHARED_ITEMS,
    DatasetAudit,
    format_label_finding,
    list_findings,
)
from dissensus.report.markup import Table, format_number
from dissensus.report.page import annotators
from dissensus.report.page.audit_plots import render_estimate_plot, render_histogram
from dissensus.report.page.blocks import Block, BulletList, Plot, PlotGrid, Section
from dissensus.report.page.rendering import render_sections

MAX_MATRIX_CLASSES = 12
MAX_TEXT_LENGTH = 60


def render_audit_page(datasets: Sequence[DatasetAudit], include_text: bool) -> str:
    sections = []
    for title, build_blocks in _get_block_builders(include_text).items():
        subsections = [Section(dataset.title, build_blocks(dataset)) for dataset in datasets]
        sections.append(Section(title, subsections if datasets[1:] else subsections[0].blocks))
    titles = ", ".join(dataset.title for dataset in datasets)
    return render_sections(f"audit of {titles}", sections, include_text)


def build_audit_blocks(dataset: DatasetAudit, include_text: bool) -> list[Block]:
    """Return the findings, and the other sections of one dataset folded."""
    (_, build_findings), *builders = _get_block_builders(include_text).items()
    sections = (Section(title, build(dataset), is_folded=True) for title, build in builders)
    return [*build_findings(dataset), *sections]


def _get_block_builders(include_text: bool) -> dict[str, Callable[[DatasetAudit], list[Block]]]:
    return {
        "Findings": lambda dataset: [BulletList(list_findings(dataset))],
        "Annotators": annotators.build_annotator_blocks,
        "Groups": annotators.build_group_blocks,
        "Labels": _build_label_blocks,
        "Review queue": partial(_build_queue_blocks, include_text=include_text),
        "Classes": _build_class_blocks,
        "Replacement test": _build_candidate_blocks,
        "Counts": lambda dataset: [BulletList(format_audit_lines(dataset.audit))],
    }


def _build_label_blocks(dataset: DatasetAudit) -> list[Block]:
    location = f"tables/{dataset.name}/labels.csv has each item's votes, shares and label."
    if not dataset.audit["items_with_several_votes"]:
        return [location, NO_SHARED_ITEMS]
    svg = render_histogram(dataset.analysis["probability_histogram"], "probability", "labels")
    return [
        f"{location} Its probability is that of getting the same label from unlimited further "
        "votes by similar annotators, estimated from the item's votes and the corpus's.",
        format_label_finding(dataset),
        PlotGrid([Plot("The labels by the probability that further votes would keep them.", svg)]),
    ]


def _build_queue_blocks(dataset: DatasetAudit, include_text: bool) -> list[Block]:
    queue = dataset.get_table("review_queue")
    columns = {"item": queue["item_id"]}
    if include_text:
        is_short = queue["text"].str.len() <= MAX_TEXT_LENGTH
        columns["text"] = queue["text"].where(is_short, queue["text"].str[:MAX_TEXT_LENGTH] + "…")
    else:  # for a file without ids, the config may name a text column as the id
        columns["item"] = [
            "(its text)" if any(text and item_id.endswith(text) for text in texts) else item_id
            for item_id, *texts in queue[["item_id", *TEXT_COLUMNS]].to_numpy()
        ]
    columns |= {"reason": queue["reason"], "priority": queue["priority"].map(format_number)}
    rows = list(zip(*columns.values(), strict=True))
    return [
        f"tables/{dataset.name}/review_queue.csv orders the items by how much one more vote would "
        "help to settle the label: first those whose label is in doubt and whose votes are few. "
        "Collect votes from the top, and run the audit again after each batch.",
        Table("The top of the queue.", list(columns), rows, len(columns) - 1),
    ]


def _build_class_blocks(dataset: DatasetAudit) -> list[Block]:
    if not dataset.audit["items_with_several_votes"]:
        return [NO_SHARED_ITEMS]
    classes = dataset.get_table("class_agreement")
    rows = [
        [row["class"], f"{row['vote_count']:,}", format_interval(row, "nominal_alpha", ".3f")]
        for row in classes.to_dict("records")
    ]
    caption = "Agreement on whether a vote has the class, with 95% intervals."
    blocks: list[Block] = [Table(caption, ["class", "votes", "nominal alpha"], rows, 1)]
    if len(classes) > MAX_MATRIX_CLASSES:
        return [*blocks, f"The matrix of co-votes is in tables/{dataset.name}/co_votes.csv."]
    if len(dataset.analysis["features"]) > 1 or len(classes) > 2:
        estimates = classes.assign(
            label=classes["class"], value=classes["nominal_alpha"], is_marked=False
        )
        svg = render_estimate_plot(estimates, "nominal alpha")
        blocks.append(PlotGrid([Plot("Agreement by class.", svg)]))
    shares = dataset.get_table("co_votes").groupby("class", sort=False)["share"]
    rows = [[name, *(format_number(share, ".2f") for share in row)] for name, row in shares]
    caption = (
        "Co-votes: where a vote has the row's class, the share of the item's other votes that have "
        "the column's."
    )
    return [*blocks, Table(caption, ["class", *classes["class"]], rows, label_column_count=1)]


def _build_candidate_blocks(dataset: DatasetAudit) -> list[Block]:
    if len(table := dataset.get_table("replacement_test")):
        return annotators.build_replacement_blocks(table)
    return [
        "The source has no model's votes to test. To test a model or an LLM, add its votes as an "
        "annotator's, and list its name under candidate_annotators in the config."
    ]
