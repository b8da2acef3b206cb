"""SHAP's partition explainer, over the hierarchy of phrases that its text masker builds."""

import numpy as np
from shap import PartitionExplainer, maskers

from dissensus.explain.context import Attribution, ExplanationContext

BATCH_SIZE = 32  # evaluations between two choices of the phrases to split next


def compute_shap(context: ExplanationContext, max_evaluations: int) -> Attribution:
    """Compute Owen values, which sum to each target's change from the input with no words."""
    empty_mask, full_mask = np.zeros((1, context.word_count)), np.ones((1, context.word_count))
    baseline_values, input_values = context.evaluate_masks(np.vstack([empty_mask, full_mask]))
    if context.word_count == 1:
        return Attribution((input_values - baseline_values)[:, None], baseline_values)

    # The explainer's features are the mask's entries, so it never splits or joins a string.
    masker = maskers.Partition(empty_mask, clustering=cluster_words(context.text.words))

    def explain_target(target_index: int) -> np.ndarray:
        np.random.seed(0)  # shap breaks ties with numpy's global generator
        explainer = PartitionExplainer(
            lambda masks: context.evaluate_masks(masks)[:, target_index], masker
        )
        result = explainer(full_mask, max_evals=max_evaluations, batch_size=BATCH_SIZE, silent=True)
        return np.asarray(result.values[0])

    # One explainer per target, since the target determines which phrases are split.
    scores = [explain_target(index) for index in range(len(baseline_values))]
    return Attribution(np.array(scores), baseline_values)


def cluster_words(words: list[str]) -> np.ndarray:
    """Return the linkage matrix that shap's text masker builds, with one leaf per word."""
    leaves = ("".join(word.split()) or "_" for word in words)
    return np.asarray(maskers.Text(r"\s+").clustering(" ".join(leaves)))
