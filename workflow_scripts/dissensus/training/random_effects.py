"""A logistic regression for each annotator, with a Gaussian prior that is fitted to all of them.

The prior's covariance learns along which few directions annotators differ, such as severity or use
of a scale's ends, and shrinks every other direction. It is estimated by expectation-maximization,
with one Newton step and a Laplace approximation for each annotator in an iteration.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from dissensus.tasks import TaskSpec

ITERATION_COUNT = 15
INITIAL_VARIANCE = 0.3
MAX_LOGIT_STEP = 1.0  # a full Newton step overshoots where a probability is near 0 or 1


@dataclass(frozen=True)
class AnnotatorSample:
    """One annotator's training votes, in float64."""

    logits: torch.Tensor  # (votes, classes), before the offset
    features: torch.Tensor  # (votes, features)
    targets: torch.Tensor  # (votes, classes) encoded votes


def fit_random_effects(task: TaskSpec, samples: Sequence[AnnotatorSample]) -> torch.Tensor:
    """Return the (annotators, classes, features) weights that map features to logit offsets."""
    class_count, feature_count = len(task.class_names), samples[0].features.shape[1]
    size = class_count * feature_count
    weights = torch.zeros(len(samples), size, dtype=torch.float64)
    covariance = INITIAL_VARIANCE * torch.eye(size, dtype=torch.float64)
    # Whether two weights belong to the same question. The Hessian is zero between questions.
    question_count = task.view_probabilities(samples[0].targets.numpy()).shape[1]
    question_indices = torch.arange(size) * question_count // size
    is_coupled = question_indices[:, None] == question_indices
    for _ in range(ITERATION_COUNT):
        precision, scatter = covariance.inverse(), torch.zeros_like(covariance)
        for sample, weight in zip(samples, weights, strict=True):
            gradient, hessian = _compute_derivatives(task, sample, weight, is_coupled)
            posterior_covariance = (hessian + precision).inverse()
            step = posterior_covariance @ (gradient + precision @ weight)
            logit_steps = sample.features @ step.view(class_count, -1).T
            weight -= step / (logit_steps.abs().max() / MAX_LOGIT_STEP).clamp(min=1)
            scatter += posterior_covariance
        scatter += weights.T @ weights
        # Few annotators cannot determine a full covariance. It is shrunk to one variance for each
        # feature, with the weight of as many annotators as it has rows.
        variances = scatter.diagonal().view(class_count, -1).mean(dim=0) / len(samples)
        covariance = (scatter + size * variances.tile(class_count).diag()) / (len(samples) + size)
    return weights.view(len(samples), class_count, feature_count)


def _compute_derivatives(
    task: TaskSpec, sample: AnnotatorSample, weight: torch.Tensor, is_coupled: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the gradient and Hessian of the negative log-likelihood at the flat `weight`."""
    features = sample.features
    logits = sample.logits + features @ weight.view(-1, features.shape[1]).T
    probabilities = task.compute_probabilities(logits)
    gradient = ((probabilities - sample.targets).T @ features).flatten()
    products = (probabilities[:, :, None] * features[:, None]).flatten(1)
    diagonal_blocks = (products.T @ features).split(features.shape[1])
    return gradient, torch.block_diag(*diagonal_blocks) - is_coupled * (products.T @ products)
