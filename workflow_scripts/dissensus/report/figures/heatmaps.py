"""Heatmaps of words against layers, attention heads or methods."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from dissensus.explain.tables import SPECIAL_TOKEN_INDEX
from dissensus.report.figures.canvas import (
    CONTENT_WIDTH,
    GRAY,
    VERTICAL_LABEL,
    Page,
    draw_row_labels,
)
from dissensus.report.figures.data import MethodFigureData
from dissensus.report.figures.fonts import measure_max_width
from dissensus.report.figures.scales import (
    UNSIGNED_COLORMAP,
    build_color_scale,
    format_score_axis_label,
)
from dissensus.report.figures.words import format_indexed_words

CELL_SIZE = 0.135  # inches; the height of a line of text
MAX_ATTENDED_WORDS = 30


def draw_word_heatmap(
    page: Page, words: pd.DataFrame, row_labels: Sequence[str], colors: np.ndarray
) -> None:
    """Draw (rows, words, RGBA) `colors` with a column per word, wrapped to the page's width."""
    left = measure_max_width(row_labels) + 0.08
    words_per_line = int((CONTENT_WIDTH - left) / CELL_SIZE)
    cell_width = min(2.5 * CELL_SIZE, CELL_SIZE * words_per_line / min(words_per_line, len(words)))
    y_edges = CELL_SIZE * np.arange(len(row_labels) + 1)
    bottom = y_edges[-1]
    for start in range(0, len(words), words_per_line):
        line = words[start : start + words_per_line]
        axes = page.add_canvas(bottom + measure_max_width(line["word"]) + 0.16)
        x_edges = left + cell_width * np.arange(len(line) + 1)
        line_colors = colors[:, start : start + words_per_line]
        axes.pcolormesh(x_edges, y_edges, line_colors, edgecolors="#EEE", linewidth=0.1)
        draw_row_labels(axes, row_labels, left, CELL_SIZE)
        for x, word, part in zip(x_edges[:-1], line["word"], line["part"], strict=True):
            color = "black" if part == "text" else GRAY
            axes.text(x + cell_width / 2, bottom + 0.04, word, color=color, **VERTICAL_LABEL)
        for x, (previous_part, part) in zip(x_edges[1:-1], pairwise(line["part"]), strict=True):
            if part != previous_part:
                axes.plot([x, x], [0, bottom], color="black", linewidth=0.8)


def draw_layer_heatmap(page: Page, data: MethodFigureData) -> None:
    """Draw each layer's score for each word and for the special tokens."""
    scores = data.layers.pivot(index="layer", columns="position", values="score")
    # The special tokens carry the whole score in the last layer, so they would flatten the scale.
    scale = build_color_scale(scores[data.words["position"]].to_numpy(), data.is_signed)
    special_tokens = {"word": "(special)", "part": "special", "position": SPECIAL_TOKEN_INDEX}
    words = pd.concat([data.words, pd.DataFrame([special_tokens])])
    row_labels = [f"layer {layer}" for layer in scores.index]
    draw_word_heatmap(page, words, row_labels, scale.to_rgba(scores[words["position"]].to_numpy()))
    label = format_score_axis_label(data.target_label, data.is_signed)
    page.add_colorbar(scale, f"{label}; the special tokens may be off this scale", is_clipped=True)


def draw_head_heatmap(page: Page, data: MethodFigureData) -> None:
    """Draw the most attended words, in reading order, against every head of every layer."""
    top_words = data.words.nlargest(MAX_ATTENDED_WORDS, "score").sort_values("position")
    all_scores = data.layers.pivot(index="position", columns=["layer", "head"], values="score")
    scores = all_scores.loc[top_words["position"]].to_numpy()
    scale = ScalarMappable(Normalize(0, scores.max() or 1), UNSIGNED_COLORMAP)
    row_labels = format_indexed_words(top_words)

    left, bottom = measure_max_width(row_labels) + 0.08, CELL_SIZE * len(top_words)
    axes = page.add_canvas(bottom + 0.34)
    x_edges = np.linspace(left, CONTENT_WIDTH - 0.01, scores.shape[1] + 1)
    axes.pcolormesh(x_edges, CELL_SIZE * np.arange(len(top_words) + 1), scale.to_rgba(scores))
    draw_row_labels(axes, row_labels, left, CELL_SIZE)
    head_count = data.layers["head"].max()
    layer_edges = x_edges[::head_count]
    axes.vlines(layer_edges, 0, bottom, color=GRAY, linewidth=0.4)
    for layer, (start, end) in enumerate(pairwise(layer_edges), 1):
        axes.text((start + end) / 2, bottom + 0.13, str(layer), ha="center")
    caption = f"layer, with a column for each of its {head_count} heads"
    axes.text(x_edges.mean(), bottom + 0.29, caption, ha="center")
    label = "attention from what the classifier reads"
    if len(top_words) < len(data.words):
        label += f" to the {len(top_words)} most attended of {len(data.words)} words"
    page.add_colorbar(scale, label)
