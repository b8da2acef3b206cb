"""Fitting each annotator's head on the frozen encoder, after fine-tuning.

Fine-tuning takes too few steps to fit the heads, and does not shrink those that have few votes.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch

from dissensus.models.classifier import TrainableClassifier
from dissensus.models.inputs import Tokens
from dissensus.training.random_effects import AnnotatorSample, fit_random_effects
from dissensus.training.targets import MIN_DEV_VOTES, AnnotatorVotes

# The weights of one annotator, which bounds the principal components of the encoder's output that
# they read. After fine-tuning, a few components hold nearly all variance.
MAX_OFFSET_SIZE = 36
OFFSET_SCALES = (0, 0.25, 0.5, 0.75, 1)


def fit_annotator_offsets(
    classifier: TrainableClassifier, inputs: Sequence[Tokens], votes: AnnotatorVotes, bf16: bool
) -> None:
    """Refit the output layer in place. `inputs` has one entry per item.

    The offsets are added to the fine-tuned heads or to their mean. The dev votes select between
    the two, and select the offsets' scale.
    """
    votes = votes.select_votes(votes.splits != "test")
    is_dev = votes.splits == "dev"
    if is_dev.sum() < MIN_DEV_VOTES:
        return
    task, layer, head_count = classifier.task, classifier.get_output_layer(), len(votes.annotators)
    rows, item_indices = np.unique(votes.rows, return_inverse=True)
    hidden = classifier.compute_features([inputs[row] for row in rows], bf16).double()
    has_bias = layer.bias is not None
    component_count = max(1, MAX_OFFSET_SIZE // len(task.class_names) - 1)
    projection = _build_projection(hidden, component_count, has_bias)
    if has_bias:
        hidden = torch.cat([hidden, torch.ones(len(hidden), 1)], dim=1)
    # (heads, classes, width), with the bias as the last weight
    heads = torch.column_stack(list(layer.parameters())).detach().cpu().double()
    heads = heads.view(head_count, -1, hidden.shape[1])

    def group_by_head(mask: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each head's rows of `hidden` and encoded votes, among the votes in `mask`."""
        head_indices = votes.annotator_indices[mask]
        order = np.flatnonzero(mask)[head_indices.argsort(kind="stable")]
        groups = np.split(order, np.bincount(head_indices, minlength=head_count).cumsum()[:-1])
        return [(item_indices[group], votes.distributions[group]) for group in groups]

    train_groups, dev_groups = group_by_head(~is_dev), group_by_head(is_dev)
    vote_shares = torch.tensor([len(rows) for rows, _ in train_groups]) / int((~is_dev).sum())

    def average_heads(weights: torch.Tensor) -> torch.Tensor:
        return (vote_shares[:, None, None] * weights).sum(dim=0).expand_as(weights)

    def fit_offsets(initial_heads: torch.Tensor) -> torch.Tensor:
        samples = [
            AnnotatorSample(hidden[rows] @ head.T, hidden[rows] @ projection, torch.tensor(targets))
            for head, (rows, targets) in zip(initial_heads, train_groups, strict=True)
        ]
        offsets = fit_random_effects(task, samples)
        # An offset common to all heads would only overfit the training items further.
        return (offsets - average_heads(offsets)) @ projection.T

    dev_targets = np.concatenate([targets for _, targets in dev_groups])

    def compute_dev_loss(weights: torch.Tensor) -> float:
        logits = [
            hidden[rows] @ head.T for head, (rows, _) in zip(weights, dev_groups, strict=True)
        ]
        probabilities = task.compute_probabilities(torch.cat(logits)).numpy()
        return float(task.compute_cross_entropy(dev_targets, probabilities).mean())

    fits = [(initial, fit_offsets(initial)) for initial in (heads, average_heads(heads))]
    candidates = (
        initial + scale * offsets for (initial, offsets), scale in product(fits, OFFSET_SCALES)
    )
    best_weights = min(candidates, key=compute_dev_loss).flatten(0, 1)
    with torch.no_grad():
        layer.weight.copy_(best_weights[:, : layer.in_features])
        if has_bias:
            layer.bias.copy_(best_weights[:, -1])


def _build_projection(hidden: torch.Tensor, component_count: int, has_bias: bool) -> torch.Tensor:
    """Return the matrix that maps `hidden` to its principal components, the first of variance 1.

    With `has_bias`, it maps a last input of 1 to their centering and to a last feature of 1.
    """
    center = hidden.mean(dim=0) * has_bias
    variances, components = torch.linalg.eigh((hidden - center).T @ (hidden - center) / len(hidden))
    basis: torch.Tensor = components[:, -component_count:] / (variances[-1] + 1e-12).sqrt()
    if not has_bias:
        return basis
    projection: torch.Tensor = torch.block_diag(basis, torch.ones(1, 1))
    projection[-1, :-1] = -center @ basis
    return projection
