"""The panels of an item's overview: the votes, each run's prediction, and every method's scores."""

import numpy as np
import pandas as pd

from dissensus.registries.explainers import EXPLAINERS
from dissensus.report.figures.canvas import CONTENT_WIDTH, GRAY, Page, draw_row_labels
from dissensus.report.figures.fonts import measure_max_width, sanitize_label
from dissensus.report.figures.heatmaps import draw_word_heatmap
from dissensus.report.figures.scales import build_color_scale
from dissensus.tasks import TaskSpec

MAX_CLASS_COUNT = 6
ROW_HEIGHT = 0.16  # inches


def draw_distributions(page: Page, cases: pd.DataFrame, task: TaskSpec) -> None:
    """Draw a row of bars for the votes and for each run, with a column per most probable class."""
    class_names, counts = task.class_names, task.get_counts(cases)[:1]
    (vote_count,) = task.count_votes(counts)
    soft_labels = task.compute_soft_labels(counts) if vote_count else np.zeros(len(class_names))
    distributions = np.vstack([soft_labels, cases[[f"p_{name}" for name in class_names]]])
    class_indices = np.sort(np.argsort(-distributions.sum(axis=0))[:MAX_CLASS_COUNT])
    run_labels = cases["mode"] + ", seed " + cases["seed"].astype(str)
    run_labels += np.where(cases["collapsed"], " (collapsed)", "")
    row_labels = [f"annotators ({vote_count:.0f} votes)", *run_labels]

    left = measure_max_width(row_labels) + 0.08
    column_width = min(1.6, (CONTENT_WIDTH - left) / len(class_indices))
    axes = page.add_canvas(ROW_HEIGHT * (len(row_labels) + 2))
    draw_row_labels(axes, ["", *row_labels], left, ROW_HEIGHT)  # the first row is the header
    if len(class_indices) < len(class_names):
        note = f"{len(class_indices)} of {len(class_names)} classes"
        axes.text(0, ROW_HEIGHT / 2, note, va="center", color=GRAY)
    row_centers = ROW_HEIGHT * (np.arange(len(row_labels)) + 1.5)
    bar_colors = ["black"] + ["#999999"] * len(cases)
    for column, class_index in enumerate(class_indices):
        x, probabilities = left + column * column_width, distributions[:, class_index]
        header = sanitize_label(class_names[class_index], int(column_width * 14))
        axes.text(x, ROW_HEIGHT / 2, header, va="center")
        bar_widths = probabilities * (column_width - 0.4)
        axes.barh(row_centers, bar_widths, 0.11, x, color=bar_colors)
        for y, bar_width, probability in zip(row_centers, bar_widths, probabilities, strict=True):
            axes.text(x + bar_width + 0.03, y, f"{probability:.2f}", va="center", color=GRAY)


def draw_aligned_scores(page: Page, attributions: pd.DataFrame, signed_label: str) -> None:
    """Draw a heatmap row for each mode and method of `attributions`, which has one seed."""
    row_labels, colors = [], []
    for (mode, method), rows in attributions.groupby(["mode", "method"], sort=False):
        scores = rows["score"].to_numpy()
        row_labels.append(f"{mode}: {method}")
        # Each row has its own scale, since the methods' units differ.
        colors.append(build_color_scale(scores, EXPLAINERS[method].is_signed).to_rgba(scores))
    draw_word_heatmap(page, attributions.drop_duplicates("position"), row_labels, np.array(colors))

    explainers = [EXPLAINERS[method] for method in attributions["method"].unique()]
    has_signed_method = any(explainer.is_signed for explainer in explainers)
    legends = [signed_label] if has_signed_method else []
    legends += [
        f"{explainer.display_name}, in purple, has no sign"
        for explainer in explainers
        if not explainer.is_signed
    ]
    page.add_colorbar(build_color_scale(np.ones(1), has_signed_method), "; ".join(legends))
