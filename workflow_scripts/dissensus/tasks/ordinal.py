"""Tasks in which a vote is a point on a scale."""

import numpy as np
import pandas as pd

from dissensus.tasks.categorical import CategoricalTask

TIE_TOLERANCE = 1e-9  # absorbs the rounding of sums of shares


class OrdinalTask(CategoricalTask):
    """The classes are in the order of the scale, and the hard label is the median."""

    kind = "ordinal"

    @property
    def ratings(self) -> np.ndarray:
        """Each class's name if all are numbers that rise or fall, or else its position from 1."""
        numbers = np.asarray(pd.to_numeric(list(self.class_names), errors="coerce"), np.float64)
        if np.isfinite(numbers).all() and abs(np.sign(np.diff(numbers)).sum()) == len(numbers) - 1:
            return numbers
        return np.arange(1.0, len(numbers) + 1)

    def compute_hard_labels(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the medians. One between two points moves to the side of the item's mean.

        If the mean equals that median too, as with the votes 1 and 2, the item is tied.
        """
        totals = counts.sum(axis=-1, keepdims=True)
        shares = counts / np.where(totals > 0, totals, 1)
        excess = shares.cumsum(axis=-1)[..., :-1] - 0.5
        lower, upper = ((excess < bound).sum(axis=-1) for bound in (-TIE_TOLERANCE, TIE_TOLERANCE))
        median = (lower + upper) / 2
        skew = shares @ np.arange(counts.shape[-1]) - median
        labels = np.where(skew > TIE_TOLERANCE, np.ceil(median), np.floor(median))
        is_decided = (median == labels) | (abs(skew) > TIE_TOLERANCE)
        return labels.astype(np.int64), is_decided & counts.any(axis=-1)

    def decode_labels(self, probabilities: np.ndarray) -> np.ndarray:
        return self.compute_hard_labels(probabilities)[0]

    def compute_class_distances(self, class_totals: np.ndarray) -> np.ndarray:
        mid_ranks = class_totals.cumsum() - class_totals / 2
        return np.asarray(np.subtract.outer(mid_ranks, mid_ranks) ** 2)

    def compute_summary_columns(self, probabilities: np.ndarray) -> dict[str, np.ndarray]:
        return {"expected_rating": probabilities @ self.ratings}

    def select_explained_class(self, probabilities: np.ndarray) -> np.ndarray:
        return self.decode_labels(probabilities)

    def get_explained_target(self, class_index: int) -> tuple[str, np.ndarray]:
        return "expected rating", self.ratings
