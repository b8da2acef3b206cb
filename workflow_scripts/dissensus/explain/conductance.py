"""Layer Conductance: the flow of Integrated Gradients through each layer's output."""

from dissensus.explain.context import Attribution, ExplanationContext
from dissensus.explain.path_integration import DEFAULT_STEP_COUNT, integrate_path


def compute_conductance(
    context: ExplanationContext, step_count: int = DEFAULT_STEP_COUNT
) -> Attribution:
    """Compute each word's conductance in each layer, and its mean over layers."""
    conductance = integrate_path(context, step_count).conductance
    return Attribution(conductance.mean(axis=1)[:, :-1], layer_scores=conductance[:, :, None])
