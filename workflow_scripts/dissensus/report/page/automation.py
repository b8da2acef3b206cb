"""The sections Automatic labels and Replacing an annotator."""

from dissensus.annotation.replacement import MIN_ITEM_COUNT
from dissensus.report.markup import Table, format_number
from dissensus.report.page.annotators import build_replacement_blocks
from dissensus.report.page.blocks import Block
from dissensus.report.page.study import DatasetResults
from dissensus.scoring.acceptance import count_required_items
from dissensus.scoring.automation import MIN_PRECISION


def build_acceptance_blocks(dataset: DatasetResults, model: str) -> list[Block]:
    acceptance = dataset.select_model_rows("acceptance", model).fillna({"class": "(all)"})
    has_threshold = acceptance["threshold"].notna()
    rows = [
        [row["mode"], row["class"], f"{row['items']:,}", f"{row['accepted']:,}"]
        + [format_number(row[name]) for name in ("coverage", "precision", "threshold")]
        for _, row in acceptance[has_threshold].iterrows()
    ]
    caption = "Accepted predictions on the test items that are not tied, for the mean of the seeds."
    header = ["mode", "predicted", "items", "accepted", "coverage", "precision", "threshold"]
    blocks: list[Block] = [Table(caption, header, rows, label_column_count=2)] if rows else []
    if modes := ", ".join(acceptance["mode"][~has_threshold].unique()):
        blocks.append(
            f"Nothing is accepted with {modes}: no threshold establishes this precision on dev. "
            f"That takes {count_required_items(MIN_PRECISION)} confident dev items without an "
            "error, or more with some."
        )
    return blocks


def build_run_replacement_blocks(dataset: DatasetResults, model: str) -> list[Block]:
    table = dataset.select_model_rows("replacement_test", model)
    if table["passed"].isna().all():
        return [
            f"No run can be tested: that takes a named annotator with {MIN_ITEM_COUNT} test items "
            "that another person also labelled."
        ]
    candidates = table["mode"] + " (seed " + table["seed"].astype(int).astype(str) + ")"
    return build_replacement_blocks(table.assign(candidate=candidates))
