"""The colors of scores, and the label of their axis."""

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize

from dissensus.explain.tables import NEGLIGIBLE_SCORE

# Okabe and Ito's blue and vermilion, which are distinct under every common color blindness.
NEGATIVE_COLOR, POSITIVE_COLOR = "#0072B2", "#D55E00"
SIGNED_COLORMAP = LinearSegmentedColormap.from_list("signed", ["#3C9AD0", "white", "#EE8132"])
UNSIGNED_COLORMAP = LinearSegmentedColormap.from_list("unsigned", ["white", "#3B2A73"])
# Without the darkest part, which would outweigh signed scores and hide black text.
LIGHT_UNSIGNED_COLORMAP = LinearSegmentedColormap.from_list("light_unsigned", ["white", "#766A9D"])


def build_color_scale(scores: np.ndarray, is_signed: bool = True) -> ScalarMappable:
    """Map 0 to white, and the largest absolute score, unless it is negligible, to full color."""
    limit = max(float(np.abs(scores).max()), 10 * NEGLIGIBLE_SCORE)
    if is_signed:
        return ScalarMappable(Normalize(-limit, limit), SIGNED_COLORMAP)
    return ScalarMappable(Normalize(0, limit), LIGHT_UNSIGNED_COLORMAP)


def format_score_axis_label(target_label: str, is_signed: bool = True) -> str:
    return f"lower ← {target_label} → higher" if is_signed else "score, which has no sign"
