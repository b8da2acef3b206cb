"""An example explainer: the change in each target when one word is deleted."""

import numpy as np

from dissensus.explain.context import Attribution


def compute_occlusion(context):
    full_values = context.evaluate_masks(np.ones((1, context.word_count), bool))
    occluded_values = context.evaluate_masks(~np.eye(context.word_count, dtype=bool))
    return Attribution((full_values - occluded_values).T)
