"""Attention weights as attributions. They have no sign and depend on no target."""

import torch

from dissensus.explain.context import Attribution, ExplanationContext


def compute_attention(context: ExplanationContext) -> Attribution:
    """Compute the attention from the pooled token to each word, averaged over layers and heads."""
    member_weights = [
        classifier.compute_pooled_attention(context.text.tokens)
        for classifier in context.classifiers
    ]
    head_scores = context.text.sum_by_word(torch.stack(member_weights).mean(dim=0).cpu().numpy())
    return Attribution(head_scores.mean(axis=(0, 1))[None, :-1], layer_scores=head_scores[None])
