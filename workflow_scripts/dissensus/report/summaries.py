"""The table that compares each dataset's summaries with their source texts."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from dissensus.io.spreadsheet import write_csv
from dissensus.io.storage import write_text
from dissensus.report.markup import (
    Table,
    format_dataset_title,
    format_number,
    render_latex,
    render_markdown,
)

# Each numeric column's title and format spec.
COLUMN_FORMATS = {
    "summaries": ("summaries", ",d"),
    "trimmed": ("trimmed", ",d"),
    "source_tokens": ("source tokens", ",.0f"),
    "summary_tokens": ("summary tokens", ",.0f"),
    "compression": ("compression", ".3f"),
    "rouge1_f1": ("ROUGE-1", ".3f"),
    "rouge2_f1": ("ROUGE-2", ".3f"),
    "rougeL_f1": ("ROUGE-L", ".3f"),
    "bertscore_f1": ("BERTScore", ".3f"),
    "bleu": ("BLEU", ".3f"),
}
TABLE_NOTE = (
    "Compression is the summary's tokens over the source's. ROUGE and BERTScore are F1. With the "
    "source as the reference, these scores reward length and copying, and do not measure truth."
)


def write_summary_tables(
    datasets: Sequence[Mapping[str, Any]],
    score_tables: Sequence[pd.DataFrame],
    output_directory: Path,
) -> None:
    """Write each dataset's mean scores, with its `dataset`, `backend`, `scorer` and `synthetic`."""
    means = pd.DataFrame(
        {key: metadata[key] for key in ("dataset", "backend", "scorer", "synthetic")}
        | {"summaries": len(scores), "trimmed": int(scores["trimmed"].sum())}
        | scores.drop(columns=["item_id", "trimmed"]).mean().to_dict()
        for metadata, scores in zip(datasets, score_tables, strict=True)
    )
    table = build_summary_table(means)
    write_csv(output_directory / "summaries.csv", means)
    write_text(output_directory / "summaries.md", render_markdown(table))
    write_text(output_directory / "summaries.tex", render_latex(table))


def build_summary_table(means: pd.DataFrame) -> Table:
    """Format the rows of summaries.csv."""
    rows = [
        [format_dataset_title(row["dataset"], row["synthetic"]), row["backend"]]
        + [format_number(row[column], spec) for column, (_, spec) in COLUMN_FORMATS.items()]
        for row in means.to_dict("records")
    ]
    header = ["dataset", "back end", *(title for title, _ in COLUMN_FORMATS.values())]
    caption = "Summaries against their sources: means over the summarised texts."
    return Table(caption, header, rows, label_column_count=2, notes=[TABLE_NOTE])
