"""Comprehensiveness and sufficiency of a ranking of words (DeYoung et al. 2020)."""

import numpy as np

from dissensus.explain.context import ExplanationContext

TOP_FRACTIONS = (0.01, 0.05, 0.1, 0.2, 0.5)  # of the words, rounded up
RANDOM_RANKING_COUNT = 10


def compute_faithfulness(
    context: ExplanationContext, scores: np.ndarray, target_index: int
) -> dict[str, float]:
    """Compute the drop in the target without the top words, and with only the top words.

    Both are means over `TOP_FRACTIONS` and over the rows of the (rankings, words) `scores`.
    """
    ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
    is_top = np.concatenate(
        [ranks < np.ceil(fraction * context.word_count) for fraction in TOP_FRACTIONS]
    )
    masks = np.vstack([np.ones(context.word_count), ~is_top, is_top])
    values = context.evaluate_masks(masks)[:, target_index]
    comprehensiveness, sufficiency = np.split(values[0] - values[1:], 2)
    return {
        "comprehensiveness": float(comprehensiveness.mean()),
        "sufficiency": float(sufficiency.mean()),
    }


def sample_random_scores(word_count: int) -> np.ndarray:
    return np.random.default_rng(0).random((RANDOM_RANKING_COUNT, word_count))
