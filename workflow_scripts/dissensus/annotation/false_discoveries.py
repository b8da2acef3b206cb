"""Correction for multiple tests, without scipy.stats, whose import would slow the audit."""

import numpy as np

FALSE_DISCOVERY_RATE = 0.05


def compute_q_values(p_values: np.ndarray, allow_any_dependence: bool = False) -> np.ndarray:
    """Return Benjamini-Hochberg q-values, or Benjamini-Yekutieli's with `allow_any_dependence`."""
    order, ranks = np.argsort(p_values), np.arange(1, len(p_values) + 1)
    factor = len(ranks) * ((1 / ranks).sum() if allow_any_dependence else 1)
    q_values = np.minimum.accumulate((p_values[order] * factor / ranks)[::-1])[::-1]
    return np.asarray(q_values[order.argsort()].clip(max=1))
