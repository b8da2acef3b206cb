"""Manual figure layout, in inches, since automatic layout would dominate the drawing time."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dissensus.report.figures.fonts import FONT_SIZE

PAGE_WIDTH = 7.0  # both columns of a paper
MARGIN = 0.15
CONTENT_WIDTH = PAGE_WIDTH - 2 * MARGIN
GRAY = "#555555"
# Options of `Axes.text` for a vertical label whose last letter is at the anchor.
VERTICAL_LABEL: dict[str, Any] = {
    "rotation": 90,
    "rotation_mode": "anchor",
    "ha": "right",
    "va": "center",
}


class Page:
    """A figure of fixed width, whose height grows as axes are appended."""

    def __init__(self, title: str, subtitle: str, notes: Sequence[str] = ()) -> None:
        self.figure = Figure((PAGE_WIDTH, 1))
        self.height = MARGIN
        self._boxes: dict[Axes, tuple[float, float, float, float]] = {}  # left, top, width, height
        title_lines = textwrap.wrap(title, 85)
        subtitle_lines = [line for text in (subtitle, *notes) for line in textwrap.wrap(text, 110)]
        title_height = 0.19 * len(title_lines)
        axes = self.add_canvas(title_height + 0.15 * len(subtitle_lines) + 0.12)
        axes.text(0, 0, "\n".join(title_lines), va="top", size=FONT_SIZE + 2)
        axes.text(0, title_height + 0.02, "\n".join(subtitle_lines), va="top", color=GRAY)

    def add_axes(
        self, height: float, left: float = 0, width: float | None = None, bottom_margin: float = 0
    ) -> Axes:
        """Append axes, which by default extend from `left` to the right margin."""
        width = CONTENT_WIDTH - left if width is None else width
        axes = self.figure.add_axes((0, 0, 1, 1))
        self._boxes[axes] = MARGIN + left, self.height, width, height
        self.height += height + bottom_margin
        return axes

    def add_canvas(self, height: float) -> Axes:
        """Append invisible axes whose coordinates are inches from their top left corner."""
        axes = self.add_axes(height)
        axes.set(xlim=(0, CONTENT_WIDTH), ylim=(height, 0))
        axes.set_axis_off()
        return axes

    def add_colorbar(self, scale: ScalarMappable, label: str, is_clipped: bool = False) -> None:
        self.height += 0.08
        axes = self.add_axes(0.09, left=1.85, width=3, bottom_margin=0.36)
        options: dict[str, Any] = {
            "ticks": MaxNLocator(4),
            "extend": "both" if is_clipped else "neither",
        }
        self.figure.colorbar(scale, axes, orientation="horizontal", label=label, **options)

    def save_files(self, stem: Path) -> None:
        """Write `{stem}.png` and `{stem}.pdf`."""
        page_height = self.height + MARGIN
        self.figure.set_size_inches(PAGE_WIDTH, page_height)
        for axes, (left, top, width, height) in self._boxes.items():
            bottom = 1 - (top + height) / page_height
            axes.set_position((left / PAGE_WIDTH, bottom, width / PAGE_WIDTH, height / page_height))
        self.figure.savefig(f"{stem}.png", dpi=200, pil_kwargs={"compress_level": 2})
        self.figure.savefig(f"{stem}.pdf", metadata={"CreationDate": None})


def draw_row_labels(axes: Axes, labels: Sequence[str], left: float, row_height: float) -> None:
    """Draw `labels` on a canvas, from its top, right-aligned before `left`."""
    for index, label in enumerate(labels):
        axes.text(left - 0.05, row_height * (index + 0.5), label, ha="right", va="center")
