"""The scores of an epoch, and the selection of the best epoch."""

import math

import numpy as np

from dissensus.config import TrainingConfig
from dissensus.errors import UserError
from dissensus.tasks import TaskSpec

TEMPERATURES = np.geomspace(1, 20, 100)


def check_loss_is_finite(loss: float, config: TrainingConfig) -> None:
    if not math.isfinite(loss):
        raise UserError(
            "Training diverged: the loss is no longer a finite number. Lower `learning_rate` "
            f"(now {config.learning_rate}). If it is low already, set `precision: fp32`."
        )


def compute_dev_scores(
    task: TaskSpec,
    targets: np.ndarray,
    probabilities: np.ndarray,
    config: TrainingConfig,
    calibrate: bool,
) -> dict[str, float]:
    """Score (items, classes) `probabilities` against `targets`.

    The keys are `dev_cross_entropy`; with `calibrate`, `dev_calibrated_cross_entropy`; and with
    `best_by: macro_f1`, `dev_macro_f1` if any item has a hard label.
    """
    probabilities = probabilities.clip(1e-12)

    def compute_mean_loss(temperature: float) -> float:
        scaled = task.apply_temperature(probabilities, temperature)
        return float(task.compute_cross_entropy(targets, scaled).mean())

    scores = {"dev_cross_entropy": compute_mean_loss(1)}
    check_loss_is_finite(scores["dev_cross_entropy"], config)
    if calibrate:
        scores["dev_calibrated_cross_entropy"] = min(map(compute_mean_loss, TEMPERATURES))
    labels, has_label = task.compute_hard_labels(task.build_counts(targets, np.ones(len(targets))))
    if config.best_by == "macro_f1" and has_label.any():
        from sklearn.metrics import f1_score  # slow to import, and seldom needed

        macro_f1 = f1_score(
            task.encode_labels(labels[has_label]),
            task.encode_labels(task.decode_labels(probabilities[has_label])),
            average="macro",
            zero_division=0,
        )
        scores["dev_macro_f1"] = float(macro_f1)
    return scores


def get_selection_loss(epoch_scores: dict[str, float]) -> float:
    """Return the value that the best epoch minimizes."""
    if "dev_macro_f1" in epoch_scores:
        return -epoch_scores["dev_macro_f1"]
    for key in ("dev_calibrated_cross_entropy", "dev_cross_entropy"):
        if key in epoch_scores:
            return epoch_scores[key]
    return -epoch_scores["epoch"]  # without dev votes, the last epoch is the best
