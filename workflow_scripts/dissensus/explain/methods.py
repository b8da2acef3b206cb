"""Running the configured explainers on one context, and converting their results to table rows."""

import logging
import pkgutil
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dissensus.config import ExplanationConfig
from dissensus.errors import UserError
from dissensus.explain.context import Attribution, ExplanationContext
from dissensus.explain.faithfulness import compute_faithfulness, sample_random_scores
from dissensus.explain.tables import RANDOM_METHOD, SPECIAL_TOKEN_INDEX
from dissensus.registries.explainers import EXPLAINERS

log = logging.getLogger(__name__)


def iter_table_chunks(
    context: ExplanationContext, target_names: Sequence[str], config: ExplanationConfig
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name of a table of `Explanations` and the columns of some of its rows."""
    input_values = context.evaluate_masks(np.ones((1, context.word_count)))[0]
    words = {"position": range(context.word_count), "word": context.text.words}
    for method in config.methods:
        attribution = _run_explainer(method, context, config)
        baseline_values = attribution.baseline_values
        for index, scores in enumerate(attribution.scores):
            key = {"method": method, "target": target_names[index]}
            yield "attributions", key | words | {"score": scores, "part": context.text.parts}
            completeness = {
                "start": [np.nan if baseline_values is None else baseline_values[index]],
                "value": input_values[index],
                "total": scores.sum(),
            }
            yield "checks", key | completeness | compute_faithfulness(context, scores[None], index)
            if attribution.layer_scores is not None:
                yield "layers", key | _flatten_layer_scores(attribution.layer_scores[index])

    random_scores = sample_random_scores(context.word_count)
    for index, target_name in enumerate(target_names):
        columns = {"method": RANDOM_METHOD, "target": target_name, "value": [input_values[index]]}
        yield "checks", columns | compute_faithfulness(context, random_scores, index)


def drop_failing_methods(
    context: ExplanationContext, config: ExplanationConfig
) -> ExplanationConfig:
    """Return `config` without the methods for which the model lacks gradients or attention."""
    methods = []
    for method in config.methods:
        try:
            _run_explainer(method, context, config)
            methods.append(method)
        except Exception as error:  # a family's own code can raise any type
            cause = f"{type(error).__name__}: {error}".splitlines()[0]
            log.warning("Skipped the method %s, which fails on this model (%s)", method, cause)
    if not methods:
        raise UserError("No method of `explain.methods` works on this model. Use lime or shap.")
    return config.model_copy(update={"methods": methods})


def _run_explainer(
    method: str, context: ExplanationContext, config: ExplanationConfig
) -> Attribution:
    explainer = EXPLAINERS[method]
    arguments = [getattr(config, key) for key in explainer.config_keys]
    attribution: Attribution = pkgutil.resolve_name(explainer.compute)(context, *arguments)
    return attribution


def _flatten_layer_scores(scores: np.ndarray) -> dict[str, np.ndarray]:
    """Convert (layers, heads, words + 1) scores to columns of the `layers` table."""
    layer, head, word = np.indices(scores.shape).reshape(3, -1)
    position = np.where(word == scores.shape[2] - 1, SPECIAL_TOKEN_INDEX, word)
    return {"layer": layer + 1, "head": head + 1, "position": position, "score": scores.ravel()}
