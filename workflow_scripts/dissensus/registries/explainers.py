"""The explainers: the methods that attribute a prediction to words."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class ExplainerSpec:
    name: str
    display_name: str
    # (ExplanationContext, the values of `config_keys` in order) -> Attribution.
    compute: str
    # The keys of `explain` that are its parameters.
    config_keys: tuple[str, ...] = ()
    # (Page, MethodFigureData) -> None.
    draw: str = "dissensus.report.figures.words:draw_highlighted_text"
    # Whether a score's sign says if the word counts toward the target or against it.
    is_signed: bool = True
    # A sentence that figures and reports show wherever they name it.
    caveat: str = ""


EXPLAINERS = {
    explainer.name: explainer
    for explainer in (
        ExplainerSpec(
            "lig",
            "Layer Integrated Gradients",
            compute="dissensus.explain.lig:compute_integrated_gradients",
        ),
        ExplainerSpec(
            "shap",
            "SHAP",
            compute="dissensus.explain.shap:compute_shap",
            config_keys=("shap_evaluations",),
            draw="dissensus.report.figures.words:draw_force_plot",
        ),
        ExplainerSpec(
            "lime",
            "LIME",
            compute="dissensus.explain.lime:compute_lime",
            config_keys=("lime_samples",),
            draw="dissensus.report.figures.words:draw_bar_chart",
            caveat="This LIME samples differently from the lime package. On ConvAbuse, the "
            "relative distance between their scores is 0.05 (docs/performance.md).",
        ),
        ExplainerSpec(
            "conductance",
            "Layer Conductance",
            compute="dissensus.explain.conductance:compute_conductance",
            draw="dissensus.report.figures.heatmaps:draw_layer_heatmap",
        ),
        ExplainerSpec(
            "attention",
            "Attention",
            compute="dissensus.explain.attention:compute_attention",
            draw="dissensus.report.figures.heatmaps:draw_head_heatmap",
            is_signed=False,
        ),
    )
}
# The default of `explain.methods`. A new explainer is opt-in, so that it makes no result stale.
DEFAULT_EXPLAINERS = ("lig", "shap", "lime", "conductance", "attention")


def list_caveats(methods: Iterable[str]) -> list[str]:
    return [EXPLAINERS[method].caveat for method in methods if EXPLAINERS[method].caveat]
