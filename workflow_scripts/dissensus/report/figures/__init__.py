"""Figures of a dataset's explanations."""

from dissensus.report.figures.pages import draw_figures

__all__ = ["draw_figures"]
