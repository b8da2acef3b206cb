"""LIME, with a feature for each word position. It samples differently from the lime package.

The neighborhood, the kernel and the regression are those of the package's text explainer. Two
changes estimate the same coefficients from fewer model calls: importance sampling of the masks,
and a control variate. The latter is a cheap surrogate of the model, which is evaluated on many
more masks, so that the model calls estimate only its residuals. docs/performance.md has the
measured distances from the package's results.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
from lime.lime_base import LimeBase
from scipy.special import comb, expit, logit
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from dissensus.explain.context import Attribution, ExplanationContext

KERNEL_WIDTH = 25
# The package's default. Its ridge penalty is fixed, so the shrinkage depends on this number.
PACKAGE_SAMPLE_COUNT = 5000
SHORT_TEXT_WORD_COUNT = 30  # the surrogate fits longer texts worse, so they get more samples
SURROGATE_EVALUATIONS_PER_SAMPLE = 32
MAX_SURROGATE_SAMPLES = 2000  # fitting is cubic in this number
POSITION_WEIGHT = 4  # tuned on dev items, as are the constants in `_fit_surrogate`


def compute_lime(context: ExplanationContext, sample_count: int) -> Attribution:
    """Estimate LIME's coefficients, with other sampling than the lime package's (see above).

    If there are at most `sample_count` subsets of the words, evaluate all of them instead.
    """
    word_count = context.word_count
    if 2**word_count <= sample_count:
        masks = np.array(list(product([False, True], repeat=word_count)))
        lengths = masks.sum(axis=1)
        weights = _compute_weight_by_length(word_count)[lengths] / comb(word_count, lengths)
        return Attribution(fit_coefficients(masks, context.evaluate_masks(masks), weights))

    generator = np.random.default_rng(0)
    sample_count = round(sample_count * np.clip(np.sqrt(word_count / SHORT_TEXT_WORD_COUNT), 1, 3))
    fit_count = min(sample_count, MAX_SURROGATE_SAMPLES)
    masks, weights = _sample_masks(word_count, sample_count, generator)
    surrogate_masks, surrogate_weights = _sample_masks(
        word_count, SURROGATE_EVALUATIONS_PER_SAMPLE * fit_count, generator
    )
    scores = []
    target_values = context.evaluate_masks(masks).T[:, :, None]
    for unscaled_values, (low, high) in zip(target_values, context.target_ranges, strict=True):
        values = (unscaled_values - low) / (high - low)  # the surrogate models log-odds
        surrogate = _fit_surrogate(masks[:fit_count], values[:fit_count])
        estimate = fit_coefficients(surrogate_masks, surrogate(surrogate_masks), surrogate_weights)
        correction = fit_coefficients(masks, values - surrogate(masks), weights)
        scores.append((high - low) * (estimate + correction))
    return Attribution(np.concatenate(scores))


def compute_kernel_weights(retained_fractions: np.ndarray) -> np.ndarray:
    """Return the package's sample weights for masks that retain these fractions of the words."""
    cosine_distance = 1 - np.sqrt(retained_fractions)
    return np.asarray(np.exp(-((100 * cosine_distance / KERNEL_WIDTH) ** 2) / 2))


def fit_coefficients(masks: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Regress (inputs, targets) `values` on (inputs, words) `masks`, giving (targets, words)."""
    regression = LimeBase(kernel_fn=lambda sample_weights: sample_weights)
    coefficients = []
    for target_index in range(values.shape[1]):
        _, indexed_coefficients, *_ = regression.explain_instance_with_data(
            masks.astype(float), values, weights, target_index, masks.shape[1], "none"
        )
        coefficients.append([coefficient for _, coefficient in sorted(indexed_coefficients)])
    return np.array(coefficients)


def _compute_weight_by_length(word_count: int) -> np.ndarray:
    """Return the expected total weight of the package's samples with 0, 1, … `word_count` words.

    It samples the full text once, and every shorter length with equal probability.
    """
    kernel_weights = compute_kernel_weights(np.arange(word_count) / word_count)
    return np.append(kernel_weights * (PACKAGE_SAMPLE_COUNT - 1) / word_count, 1)


def _sample_masks(
    word_count: int, sample_count: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return (samples, words) masks, with the full text first, and their importance weights."""
    length_weights, lengths = _compute_weight_by_length(word_count)[:-1], np.arange(word_count)
    # A mask is most informative if it retains half of the words, and costs its length.
    proposal = length_weights * np.sqrt((lengths + 0.5) * (word_count - lengths) / (lengths + 2))
    proposal /= proposal.sum()
    sampled_lengths = generator.choice(word_count, sample_count - 1, p=proposal)
    masks = generator.permuted(lengths < sampled_lengths[:, None], axis=1)
    weights = (length_weights / proposal)[sampled_lengths] / (sample_count - 1)
    return np.vstack([np.ones(word_count, bool), masks]), np.append(1, weights)


def _fit_surrogate(
    train_masks: np.ndarray, values: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Fit a function from (inputs, words) masks to (inputs, 1) values.

    It is linear in the log-odds, plus an RBF kernel ridge in which important words interact more.
    """
    log_odds = logit(values.ravel().clip(0.003, 0.997))
    linear_model = Ridge().fit(train_masks, log_odds)
    importances = np.abs(linear_model.coef_) + 0.15 * np.abs(linear_model.coef_).mean() + 1e-9
    feature_scales = np.tile(np.sqrt(importances / importances.sum()), 2)

    def build_features(masks: np.ndarray) -> np.ndarray:
        # Positions are features too, since a deletion shifts the words after it.
        positions = POSITION_WEIGHT * masks.cumsum(axis=1) / masks.shape[1]
        return np.asarray(np.hstack([masks, positions]) * feature_scales, np.float32)

    train_features = build_features(train_masks)
    train_norms = (train_features**2).sum(axis=1)

    def compute_rbf_kernel(masks: np.ndarray) -> np.ndarray:
        features = build_features(masks)
        norms = (features**2).sum(axis=1)[:, None]
        return np.asarray(np.exp(4 * features @ train_features.T - 2 * norms - 2 * train_norms))

    residuals = (log_odds - linear_model.predict(train_masks)).astype(np.float32)
    kernel_model = KernelRidge(alpha=0.02, kernel="precomputed")
    kernel_model.fit(compute_rbf_kernel(train_masks), residuals)

    def predict_values(masks: np.ndarray) -> np.ndarray:
        chunks = np.array_split(masks, len(masks) // 500 + 1)
        interactions = [compute_rbf_kernel(chunk) @ kernel_model.dual_coef_ for chunk in chunks]
        return np.asarray(expit(linear_model.predict(masks) + np.concatenate(interactions)))[
            :, None
        ]

    return predict_values
