"""A run's rows of reliability.csv and review.csv, which evaluate its uncertainty."""

import numpy as np

from dissensus.scoring.acceptance import compute_label_confidence
from dissensus.scoring.breakdown import Rows
from dissensus.scoring.metrics import METRICS
from dissensus.scoring.runs import RunPredictions

BIN_COUNT = 10
REVIEW_FRACTIONS = (0.05, 0.1, 0.2, 0.3, 0.5)


def iter_reliability_rows(run: RunPredictions) -> Rows:
    """Yield the mean predicted and observed test value in each bin of the predicted value."""
    counts = run.held_out.get_counts("test")
    soft_labels, calibrated = (
        run.task.compute_soft_labels(counts),
        run.calibrate_probabilities("test"),
    )
    has_multiple_votes = run.task.count_votes(counts) > 1
    quantities = {
        "raw": (run.raw["test"], soft_labels),
        "calibrated": (calibrated, soft_labels),
        "split": (
            run.predict_disagreement("test")[has_multiple_votes],
            run.task.compute_observed_disagreement(counts)[has_multiple_votes],
        ),
    }
    if METRICS["wasserstein"].applies_to(run.task):
        quantities["cumulative"] = calibrated.cumsum(1)[:, :-1], soft_labels.cumsum(1)[:, :-1]
    for quantity, (predicted, observed) in quantities.items():
        bin_indices = np.minimum(predicted * BIN_COUNT, BIN_COUNT - 1).astype(int)
        for bin_index in np.unique(bin_indices):
            in_bin = bin_indices == bin_index
            yield {
                "of": quantity,
                "bin": bin_index,
                "count": in_bin.sum(),
                "expected": predicted[in_bin].mean(),
                "observed": observed[in_bin].mean(),
            }


def iter_review_rows(run: RunPredictions) -> Rows:
    """Yield the recall of errors and of split votes in the test items that are reviewed.

    Errors are sought in ascending order of confidence, and split votes in descending order of
    predicted disagreement.
    """
    task, counts, labels = run.task, run.held_out.get_counts("test"), run.calibrate_labels("test")
    hard_labels, has_label = task.compute_hard_labels(counts)
    is_error = has_label & task.view_labels(labels != hard_labels).any(axis=-1)
    confidences = compute_label_confidence(task, run.calibrate_probabilities("test"), labels)
    is_split = task.compute_observed_disagreement(counts) > 0
    ranked_masks = {
        "errors": is_error[np.argsort(confidences, kind="stable")],
        "splits": is_split[np.argsort(-run.predict_disagreement("test"), kind="stable")],
    }
    for fraction in REVIEW_FRACTIONS:
        review_count = int(np.ceil(round(fraction * len(counts), 9)))
        for target, mask in ranked_masks.items():
            yield {
                "share": fraction,
                "of": target,
                "items": mask.sum(),
                "caught": mask[:review_count].sum() / mask.sum() if mask.any() else np.nan,
                "at_random": review_count / len(counts),
            }
