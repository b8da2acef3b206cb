"""A table of strings, rendered as CSV, Markdown or LaTeX."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tabulate import LATEX_ESCAPE_RULES, tabulate

from dissensus.io.spreadsheet import escape_formula
from dissensus.io.storage import write_text
from dissensus.io.text_normalization import normalize_whitespace

MISSING_VALUE = "–"
# An underscore inside a word is not emphasis, and the modes' names read better unescaped.
MARKDOWN_SPECIAL_CHARACTERS = re.compile(r"[\\`*\[\]<>|$~&]|(?<![^\W_])_|_(?![^\W_])")
# The characters that tabulate does not escape. None of them occurs in a table's own markup.
EXTRA_LATEX_ESCAPES = {
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break, LaTeX would read it as an option
    "±": r"$\pm$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "–": "--",
}


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    label_column_count: int  # the leading, left-aligned columns; the others hold numbers
    notes: Sequence[str] = ()


def format_number(value: float | None, format_spec: str = ".3f") -> str:
    return MISSING_VALUE if value is None or math.isnan(value) else format(value, format_spec)


def format_dataset_title(dataset: object, is_synthetic: object) -> str:
    return f"{dataset} (synthetic)" if is_synthetic else str(dataset)


def write_table(table: Table, stem: Path) -> None:
    """Write `table` to `stem` with each of the suffixes .csv, .md and .tex."""
    for suffix, render in {"csv": render_csv, "md": render_markdown, "tex": render_latex}.items():
        write_text(stem.with_name(f"{stem.name}.{suffix}"), render(table))


def render_csv(table: Table) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(escape_formula, row) for row in (table.header, *table.rows))
    return buffer.getvalue()


def render_markdown(table: Table) -> str:
    grid = _render_grid(table, "pipe", escape_markdown)
    return "\n\n".join([table.caption, grid, *map(escape_markdown, table.notes)]) + "\n"


def render_markdown_section(title: str, bullets: Iterable[str], *tables: Table | None) -> str:
    bullet_list = "".join(f"- {escape_markdown(bullet)}\n" for bullet in bullets)
    parts = [f"## {escape_markdown(title)}\n", bullet_list]
    parts += [render_markdown(table) for table in tables if table is not None]
    return "\n".join(parts)


def escape_markdown(text: str) -> str:
    return MARKDOWN_SPECIAL_CHARACTERS.sub(r"\\\g<0>", normalize_whitespace(text))


def render_latex(table: Table) -> str:
    """Return a `table` environment, which needs the booktabs package."""
    caption = normalize_whitespace(" ".join([table.caption, *table.notes]))
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption.translate(str.maketrans(LATEX_ESCAPE_RULES))}}}",
        _render_grid(table, "latex_booktabs", normalize_whitespace),
        r"\end{table}",
    ]
    return "\n".join(lines).translate(str.maketrans(EXTRA_LATEX_ESCAPES)) + "\n"


def _render_grid(table: Table, table_format: str, format_cell: Callable[[str], str]) -> str:
    header, *rows = (list(map(format_cell, row)) for row in (table.header, *table.rows))
    grid: str = tabulate(
        rows,
        header,
        table_format,
        disable_numparse=True,  # a name such as 007 stays as it is
        colglobalalign="right",
        colalign=["left"] * table.label_column_count,
    )
    return grid
