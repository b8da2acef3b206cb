"""The audit's plots, as inline SVG."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from dissensus.report.page.plots import (
    ACCENT_COLOR,
    GUIDE_LINE_STYLE,
    PLOT_WIDTH_INCHES,
    RC_PARAMS,
    WARNING_COLOR,
    create_interval_axes,
    render_svg,
)

FLAG_MARKERS = {"constant": "s", "random": "X", "inverted": "v"}
MAX_LABEL_LENGTH = 48


@style.context(["default", RC_PARAMS])
def render_annotator_plot(annotators: pd.DataFrame, x_label: str) -> str:
    """Return an SVG of `informativeness` against `bias`, with a marker for each `flag`."""
    figure, axes = _create_axes(x_label, "informativeness")
    for flag, rows in annotators.groupby("flag"):
        points = rows["bias"], rows["informativeness"]
        if flag:
            axes.plot(*points, FLAG_MARKERS[flag], color=WARNING_COLOR, markersize=5, label=flag)
        else:
            axes.plot(*points, ".", color=ACCENT_COLOR, alpha=0.6, markeredgewidth=0)
    axes.axhline(0, **GUIDE_LINE_STYLE)
    axes.axvline(0, **GUIDE_LINE_STYLE)
    if annotators["flag"].any():
        figure.legend(loc="upper right", ncols=3, frameon=False, handletextpad=0, borderaxespad=0)
    return render_svg(figure)


@style.context(["default", RC_PARAMS])
def render_histogram(counts: Sequence[int], x_label: str, y_label: str) -> str:
    """Return an SVG of `counts` in bins of equal width from 0 to 1."""
    figure, axes = _create_axes(x_label, y_label)
    centers = (np.arange(len(counts)) + 0.5) / len(counts)
    axes.bar(centers, counts, 0.9 / len(counts), color=ACCENT_COLOR)
    axes.set_xlim(0, 1)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return render_svg(figure)


@style.context(["default", RC_PARAMS])
def render_estimate_plot(estimates: pd.DataFrame, x_label: str) -> str:
    """Return an SVG of rows with `label`, `value`, `low`, `high` and `is_marked`."""
    figure, axes = create_interval_axes(x_label, len(estimates), row_inches=0.32)
    axes.set_ylim(len(estimates) - 0.6, -0.7)
    for y, row in enumerate(estimates.itertuples()):
        color = WARNING_COLOR if row.is_marked else ACCENT_COLOR
        axes.plot([row.low, row.high], [y, y], color=color, linewidth=2)
        axes.plot(row.value, y, "D" if row.is_marked else "o", color=color, markersize=4.5)
        label = (
            row.label[: MAX_LABEL_LENGTH - 1] + "…" if row.label[MAX_LABEL_LENGTH:] else row.label
        )
        axes.text(0, y - 0.2, label, size=8, transform=axes.get_yaxis_transform())
    axes.axvline(0, **GUIDE_LINE_STYLE)
    return render_svg(figure)


def _create_axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((PLOT_WIDTH_INCHES, 2.8))
    axes = figure.add_axes((0.22, 0.17, 0.73, 0.74))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.locator_params(nbins=5)
    return figure, axes
