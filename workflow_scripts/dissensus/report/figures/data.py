"""The argument of an explainer's `draw` function."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class MethodFigureData:
    """One method's explanation of one target, for one run and item."""

    words: pd.DataFrame  # a row per word, in reading order: position, word, part, score
    layers: pd.DataFrame  # layer, head, position, score; empty if the method has no layer scores
    target_label: str  # such as P(rude)
    value: float
    baseline_value: float  # NaN if the method has no baseline
    top_k: int
    is_signed: bool
