"""Layer Integrated Gradients on the word embeddings."""

import torch

from dissensus.explain.context import Attribution, ExplanationContext
from dissensus.explain.path_integration import DEFAULT_STEP_COUNT, integrate_path
from dissensus.explain.tables import satisfies_completeness

STEP_COUNTS = (DEFAULT_STEP_COUNT, 3 * DEFAULT_STEP_COUNT, 9 * DEFAULT_STEP_COUNT)


def compute_integrated_gradients(
    context: ExplanationContext, step_counts: tuple[int, ...] = STEP_COUNTS
) -> Attribution:
    """Integrate with the first of `step_counts` that satisfies completeness, or with the last."""
    with torch.no_grad():
        endpoint_values, _ = context.run_from_embeddings(context.embed_endpoints())
    baseline_values, input_values = endpoint_values.double().cpu().numpy()
    for step_count in step_counts:
        scores = integrate_path(context, step_count).integrated_gradients[:, :-1]
        if satisfies_completeness(scores.sum(axis=1), input_values - baseline_values).all():
            break
    return Attribution(scores, baseline_values)
