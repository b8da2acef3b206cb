"""Small plots as inline SVG. Their colors are the page's CSS variables, and follow its theme."""

import io
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dissensus.registries.modes import MODES

PLOT_WIDTH_INCHES = 3.4  # one plot fits a phone, and three a desktop
# matplotlib rejects CSS variables, so each is drawn in a placeholder color that is then replaced.
TEXT_COLOR, MUTED_COLOR, WARNING_COLOR, ACCENT_COLOR = "#000001", "#000002", "#000003", "#000004"
GUIDE_LINE_STYLE: dict[str, Any] = {
    "color": MUTED_COLOR,
    "linewidth": 1,
    "linestyle": ":",
    "zorder": 0,
}
RC_PARAMS: dict[str, object] = {
    **dict.fromkeys(("text.color", "axes.labelcolor"), TEXT_COLOR),
    **dict.fromkeys(("xtick.labelcolor", "ytick.labelcolor"), TEXT_COLOR),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), MUTED_COLOR),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "text.parse_math"), False),
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "dissensus",  # makes the element ids deterministic
}


@style.context(["default", RC_PARAMS])
def render_line_plot(
    lines: Iterable[tuple[str, pd.Series]], x_label: str, y_label: str, diagonal: bool = False
) -> str:
    """Return an SVG of `lines`, each a mode's label and its y values indexed by x."""
    figure = Figure((PLOT_WIDTH_INCHES, 2.8))
    axes = figure.add_axes((0.19, 0.17, 0.77, 0.79))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=not diagonal, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(5))
    for label, values in lines:
        mode = label.split()[0]  # without its footnote mark
        color, marker = _get_placeholder_color(mode), MODES[mode].style.marker
        axes.plot(values.index, values, color=color, marker=marker, markersize=3.5, linewidth=1.2)
    if diagonal:
        axes.axline((0, 0), slope=1, **GUIDE_LINE_STYLE)
    return render_svg(figure)


@style.context(["default", RC_PARAMS])
def render_interval_plot(intervals: pd.DataFrame, x_label: str) -> str:
    """Return an SVG of rows with `label`, `mode`, `difference`, `low` and `high`."""
    figure, axes = create_interval_axes(x_label, len(intervals), row_inches=0.55)
    axes.set_ylim(len(intervals) - 0.7, -0.8)
    for y, row in enumerate(intervals.itertuples()):
        color, marker = _get_placeholder_color(row.mode), MODES[row.mode].style.marker
        axes.plot([row.low, row.high], [y, y], color=color, linewidth=2)
        axes.plot(row.difference, y, color=color, marker=marker, markersize=5)
        axes.text(0, y - 0.17, row.label, size=8, transform=axes.get_yaxis_transform())
    axes.axvline(0, **GUIDE_LINE_STYLE)
    return render_svg(figure)


def _get_placeholder_color(mode: str) -> str:
    return f"#0001{list(MODES).index(mode):02x}"


def create_interval_axes(x_label: str, row_count: int, row_inches: float) -> tuple[Figure, Axes]:
    """Return a figure for `row_count` horizontal intervals, whose axes have no y axis."""
    height = row_inches * row_count + 0.6
    figure = Figure((PLOT_WIDTH_INCHES, height))
    axes = figure.add_axes((0.05, 0.5 / height, 0.9, 1 - 0.55 / height))
    axes.set(xlabel=x_label, yticks=[])
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    return figure, axes


def render_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(buffer, format="svg", transparent=True, metadata=no_metadata)
    svg = buffer.getvalue()
    css_variables = {TEXT_COLOR: "text", MUTED_COLOR: "muted"}
    css_variables |= {WARNING_COLOR: "warning", ACCENT_COLOR: "link"}
    css_variables |= {_get_placeholder_color(mode): f"mode-{mode}" for mode in MODES}
    for color, variable in css_variables.items():
        svg = svg.replace(f": {color}", f": var(--{variable})")
    # The group ids would repeat between the plots of one page.
    return re.sub(r'<g id="[^"]*">', "<g>", " ".join(svg[svg.index("<svg") :].split()))
