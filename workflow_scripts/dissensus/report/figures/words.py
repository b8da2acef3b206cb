"""Figures of one method's word scores: highlighted text, a force plot and a bar chart."""

import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection

from dissensus.report.figures.canvas import CONTENT_WIDTH, GRAY, VERTICAL_LABEL, Page
from dissensus.report.figures.data import MethodFigureData
from dissensus.report.figures.fonts import measure_max_width, measure_text_width
from dissensus.report.figures.scales import (
    NEGATIVE_COLOR,
    POSITIVE_COLOR,
    build_color_scale,
    format_score_axis_label,
)

LINE_HEIGHT, WORD_PADDING = 0.21, 0.025  # inches
MIN_BAR_COUNT, MAX_BAR_COUNT = 5, 25


def draw_highlighted_text(page: Page, data: MethodFigureData) -> None:
    """Draw the text, with each word's background colored by its score."""
    words, scores = data.words["word"], data.words["score"].to_numpy()
    has_several_parts = data.words["part"].nunique() > 1
    indent = 0.6 if has_several_parts else 0.0
    boxes = []
    part_tops: dict[str, float] = {}
    x, y = indent, -LINE_HEIGHT
    for word, part in zip(words, data.words["part"], strict=True):
        width = measure_text_width(word) + 2 * WORD_PADDING
        if part not in part_tops or x + width > CONTENT_WIDTH:
            x, y = indent, y + LINE_HEIGHT
        part_tops.setdefault(part, y)
        boxes.append((x, y, width))
        x += width + 0.01
    axes = page.add_canvas(y + LINE_HEIGHT)
    if _is_right_to_left("".join(words)):
        boxes = [(CONTENT_WIDTH + indent - x - width, y, width) for x, y, width in boxes]

    scale, height = build_color_scale(scores, data.is_signed), LINE_HEIGHT - 0.03
    rectangles = [
        [(x, y), (x + width, y), (x + width, y + height), (x, y + height)] for x, y, width in boxes
    ]
    axes.add_collection(PolyCollection(rectangles, facecolors=scale.to_rgba(scores)))
    for word, (x, y, _) in zip(words, boxes, strict=True):
        axes.text(x + WORD_PADDING, y + 0.13, word)
    if has_several_parts:
        for part, y in part_tops.items():
            axes.text(0, y + 0.13, part, color=GRAY)
    page.add_colorbar(scale, format_score_axis_label(data.target_label, data.is_signed))


def _is_right_to_left(text: str) -> bool:
    directions = Counter(map(unicodedata.bidirectional, text))
    return directions["R"] + directions["AL"] > directions["L"]


def draw_force_plot(page: Page, data: MethodFigureData) -> None:
    """Draw the scores as arrows toward the target's value: positive ones from its left."""
    words = data.words
    words_by_color = {
        POSITIVE_COLOR: words[words["score"] > 0],
        NEGATIVE_COLOR: words[words["score"] < 0],
    }
    x_min, x_max = (data.value - rows["score"].sum() for rows in words_by_color.values())
    x_range = max(x_max - x_min, 1e-6)
    min_labeled_score = x_range / 50  # the labels of narrower arrows would overlap
    labeled_words = words["word"][words["score"].abs() > min_labeled_score]
    label_height = measure_max_width(labeled_words + " +0.00") + 0.05
    page.height += 0.52
    axes = page.add_axes(0.3, left=0.1, width=CONTENT_WIDTH - 0.2, bottom_margin=label_height)
    axes.set(xlim=(x_min - x_range / 50, x_max + x_range / 50), ylim=(0, 1), yticks=[])
    axes.tick_params(top=True, labeltop=True, bottom=False, labelbottom=False)
    axes.spines[["left", "right", "bottom"]].set_visible(False)

    for color, rows in words_by_color.items():
        rows = rows.sort_values("score", key=abs, ascending=False)
        tails = data.value - rows["score"].cumsum()
        arrows = []
        for word, score, tail in zip(rows["word"], rows["score"], tails, strict=True):
            head, tip_length = tail + score, np.sign(score) * x_range / 150
            tail_edge = [(tail - tip_length, 0.05), (tail, 0.45), (tail - tip_length, 0.85)]
            head_edge = [(head - tip_length, 0.85), (head, 0.45), (head - tip_length, 0.05)]
            arrows.append(tail_edge + head_edge)
            if abs(score) > min_labeled_score:
                label = f"{word} {score:+.2f}"
                axes.text(tail + score / 2, -0.1, label, color=color, **VERTICAL_LABEL)
        axes.add_collection(
            PolyCollection(arrows, facecolors=color, edgecolors="white", linewidths=0.4)
        )
    markers = [
        (data.value, 2.35, data.target_label),
        (data.baseline_value, 1.9, "with no words"),
    ]
    for x, y, label in markers:
        axes.plot([x, x], [0, 1], color="black", linewidth=0.8)
        if x < x_min + x_range / 2:
            axes.text(x - x_range / 130, y, f"▾ {label} {x:.2f}", ha="left")
        else:
            axes.text(x + x_range / 130, y, f"{label} {x:.2f} ▾", ha="right")


def draw_bar_chart(page: Page, data: MethodFigureData) -> None:
    """Draw a bar for each of the words with the largest absolute scores."""
    bar_count = min(max(data.top_k, MIN_BAR_COUNT), MAX_BAR_COUNT)
    top_words = data.words.sort_values("score", key=abs, ascending=False)[:bar_count]
    labels, scores = format_indexed_words(top_words), top_words["score"]
    left = measure_max_width(labels) + 0.1
    axes = page.add_axes(0.17 * len(labels), left, bottom_margin=0.35)
    axes.barh(
        range(len(labels)), scores, color=np.where(scores > 0, POSITIVE_COLOR, NEGATIVE_COLOR)
    )
    axes.axvline(0, color="black", linewidth=0.4)
    axis_label = format_score_axis_label(data.target_label, data.is_signed)
    axes.set(yticks=[], ylim=(len(labels) - 0.4, -0.6), xlabel=axis_label)
    axes.spines[["left", "right", "top"]].set_visible(False)
    for row, label in enumerate(labels):
        axes.text(-0.01, row, label, ha="right", va="center", transform=axes.get_yaxis_transform())


def format_indexed_words(words: pd.DataFrame) -> list[str]:
    """Format each row as "word [position]", which distinguishes repeated words."""
    return [f"{row.word} [{row.position}]" for row in words.itertuples()]
