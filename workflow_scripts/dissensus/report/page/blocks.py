"""The page's building blocks. page.html dispatches on their type names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dissensus.registries.explainers import ExplainerSpec
from dissensus.report.markup import Table


@dataclass(frozen=True)
class BulletList:
    lines: Sequence[str]


@dataclass(frozen=True)
class Plot:
    caption: str
    svg: str


@dataclass(frozen=True)
class PlotGrid:
    plots: Sequence[Plot]
    legend: Sequence[str] = ()  # mode labels


@dataclass(frozen=True)
class HighlightedText:
    """One text, with a row for each explainer: its words and their scores, from -1 to 1."""

    rows: Sequence[tuple[ExplainerSpec, Sequence[tuple[str, float]]]]


@dataclass(frozen=True)
class ItemList:
    content: dict[str, Any]  # the JSON that page.js reads


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    is_folded: bool = False


# A string is a paragraph.
type Block = str | BulletList | Table | PlotGrid | HighlightedText | ItemList | Section
