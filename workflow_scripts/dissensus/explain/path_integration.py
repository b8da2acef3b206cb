"""Gauss-Legendre integration along the line from the baseline's word embeddings to the input's.

Integrated Gradients integrates the gradients at the embeddings, and Layer Conductance those at
every layer. The results equal captum's, which repeats the passes for each method and each layer.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch

from dissensus.explain.context import ExplanationContext, PathIntegrals

DEFAULT_STEP_COUNT = 50


class PathPoint(NamedTuple):
    """The layer axes list all layers of the first classifier, then those of the next."""

    directional_derivatives: torch.Tensor  # (targets, tokens), along the path
    hidden_states: torch.Tensor  # (layers, tokens, width)
    hidden_gradients: torch.Tensor  # (targets, layers, tokens, width)


def integrate_path(context: ExplanationContext, step_count: int) -> PathIntegrals:
    """Return the integrals over `step_count` points, which `context` caches."""
    if step_count not in context.integral_cache:
        context.integral_cache[step_count] = _compute_integrals(context, step_count)
    return context.integral_cache[step_count]


def _compute_integrals(context: ExplanationContext, step_count: int) -> PathIntegrals:
    nodes, weights = np.polynomial.legendre.leggauss(step_count)
    device = context.classifiers[0].device
    alphas = torch.tensor((1 + nodes) / 2, dtype=torch.float32, device=device)
    points = chain.from_iterable(
        _evaluate_points(context, batch) for batch in alphas.split(context.gradient_batch_size)
    )
    integrated_gradients = conductance = torch.zeros((), device=device)
    previous = None
    for weight, point in zip(weights / 2, points, strict=True):
        integrated_gradients = integrated_gradients + weight * point.directional_derivatives
        if previous is not None:
            state_change = point.hidden_states - previous.hidden_states
            conductance = conductance + (previous.hidden_gradients * state_change).sum(dim=-1)
        previous = point

    conductance = conductance.unflatten(1, (len(context.classifiers), -1)).sum(dim=1)
    return PathIntegrals(
        context.text.sum_by_word(integrated_gradients.cpu().numpy()),
        context.text.sum_by_word(conductance.cpu().numpy()),
    )


def _evaluate_points(context: ExplanationContext, alphas: torch.Tensor) -> Iterator[PathPoint]:
    """Evaluate `baseline + alpha * (input - baseline)` for all `alphas` in one forward pass."""
    directions, embeddings = [], []
    for baseline_embeddings, input_embeddings in context.embed_endpoints():
        direction = (input_embeddings - baseline_embeddings)[None]
        directions.append(direction)
        embeddings.append(
            (baseline_embeddings + alphas[:, None, None] * direction).requires_grad_()
        )
    values, hidden_states = context.run_from_embeddings(embeddings)

    derivatives, hidden_gradients = [], []
    for target_values in values.unbind(dim=1):
        gradients = torch.autograd.grad(
            target_values.sum(), [*embeddings, *hidden_states], retain_graph=True
        )
        embedding_gradients = torch.stack(gradients[: len(embeddings)])
        derivatives.append((embedding_gradients * torch.stack(directions)).sum(dim=(0, -1)))
        hidden_gradients.append(torch.stack(gradients[len(embeddings) :], dim=1))
    fields = (derivatives, hidden_states, hidden_gradients)
    return map(PathPoint, *(torch.stack(tensors, dim=1).detach() for tensors in fields))
