"""The training loop that every mode shares."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from transformers import get_linear_schedule_with_warmup

from dissensus.config import TrainingConfig
from dissensus.models.classifier import TrainableClassifier
from dissensus.models.devices import has_bf16
from dissensus.models.forward import halve_token_budget
from dissensus.models.inputs import Tokens
from dissensus.training.annotator_offsets import fit_annotator_offsets
from dissensus.training.checkpoints import CheckpointStore
from dissensus.training.eager_step import EagerStep
from dissensus.training.optimizer import get_decay_factor
from dissensus.training.progress import Progress
from dissensus.training.state import (
    TrainerState,
    build_checkpoint,
    copy_weights,
    restore_checkpoint,
)
from dissensus.training.static_step import StaticStep, can_use_static_step
from dissensus.training.step import TrainingStep
from dissensus.training.targets import TrainingTask
from dissensus.training.validation import check_loss_is_finite, compute_dev_scores


@dataclass(frozen=True)
class TrainingResult:
    """The fields are keys of `fits` in run.json."""

    curve: list[dict[str, float]]  # each epoch's scores
    best_epoch: int
    steps: int
    ended_in_warmup: bool


def count_planned_steps(training_task: TrainingTask, config: TrainingConfig) -> int:
    return config.epochs * math.ceil(len(training_task.train.rows) / config.batch_size)


def uses_bf16(config: TrainingConfig, device: torch.device) -> bool:
    return config.precision == "auto" and has_bf16(device)


def select_step_class(classifier: TrainableClassifier, bf16: bool) -> Callable[..., TrainingStep]:
    return StaticStep if can_use_static_step(classifier, bf16) else EagerStep


def get_checkpoint_name(training_task: TrainingTask) -> str:
    return f"{training_task.name}.training"


def train_classifier(
    classifier: TrainableClassifier,
    inputs: Sequence[Tokens],
    training_task: TrainingTask,
    config: TrainingConfig,
    seed: int,
    progress: Progress,
    checkpoints: CheckpointStore | None = None,
) -> TrainingResult:
    """Fine-tune `classifier` in place, and leave it at its best epoch on dev.

    `inputs` has one entry per row of the items table.
    """
    torch.manual_seed(seed)
    shuffle_rng = np.random.default_rng(seed)
    module, device = classifier.module, classifier.device
    bf16 = uses_bf16(config, device)
    train = training_task.train.expand_options(classifier.task)
    dev, head_votes = training_task.dev, training_task.head_votes
    train_inputs = [inputs[row] for row in train.rows]
    dev_inputs = [inputs[row] for row in dev.rows] if dev else []
    total_steps = count_planned_steps(training_task, config)
    warmup_steps = math.ceil(config.warmup * total_steps if config.warmup < 1 else config.warmup)
    log_prefix = f"{training_task.member}, " if training_task.member else ""
    checkpoint_name = get_checkpoint_name(training_task)

    classifier.use_fast_layers()
    step_class = select_step_class(classifier, bf16)
    with (
        classifier.use_annotator_heads(head_votes.annotators) if head_votes else nullcontext(),
        classifier.use_compact_embedding(train_inputs + dev_inputs) as embedding,
        closing(step_class(classifier, train_inputs, train, config, bf16)) as step,
    ):
        optimizer, state = step.optimizer, TrainerState()
        scheduler = get_linear_schedule_with_warmup(optimizer, warmup_steps, total_steps)
        components = {"module": module, "optimizer": optimizer, "scheduler": scheduler}
        checkpoint = checkpoints.load_state(checkpoint_name) if checkpoints else None
        # A job can resume on another kind of GPU, whose step has a different optimizer state.
        if checkpoint and checkpoint["optimizer"].keys() == optimizer.state_dict().keys():
            state = restore_checkpoint(checkpoint, components, device)
            position = f"{log_prefix}step {state.step_count} of {total_steps}"
            progress.record_resume(state.step_count, position)
        del checkpoint

        for epoch in range(1, config.epochs + 1):
            order = shuffle_rng.permutation(len(train_inputs))  # for finished epochs too
            if epoch <= len(state.curve):
                continue
            module.train()
            finished_steps = state.step_count - (epoch - 1) * total_steps // config.epochs
            for start in range(finished_steps * config.batch_size, len(order), config.batch_size):
                batch = order[start : start + config.batch_size]
                state.epoch_loss += _compute_gradients_with_retry(step, batch, device)
                step.update_weights()
                embedding.cumulative_decay *= get_decay_factor(
                    optimizer, embedding.used_rows.weight
                )
                scheduler.step()
                state.step_count += 1
                if progress.count_step():
                    mean_loss = float(state.epoch_loss) / (start + len(batch))
                    check_loss_is_finite(mean_loss, config)
                    progress.log_progress(f"{log_prefix}epoch {epoch}: loss {mean_loss:.3f}")
                if checkpoints and checkpoints.is_save_due():
                    checkpoints.save_state(
                        checkpoint_name, build_checkpoint(state, components, device)
                    )

            scores = {"train_loss": float(state.epoch_loss) / len(order)}
            check_loss_is_finite(scores["train_loss"], config)
            if dev:
                probabilities = classifier.predict_probabilities(dev_inputs, bf16)
                calibrate = training_task.calibrate_dev_loss
                scores |= compute_dev_scores(
                    classifier.task, dev.distributions, probabilities, config, calibrate
                )
            state.curve.append({"epoch": epoch, **scores})
            state.epoch_loss = 0.0
            progress.log_progress(f"{log_prefix}epoch {epoch}: {_format_scores(scores)}")

            if state.best_epoch == epoch:
                may_need_restoring = dev is not None and epoch < config.epochs
                state.best_weights = copy_weights(classifier) if may_need_restoring else None
            elif epoch - state.best_epoch >= config.patience:
                break

        progress.skip_steps(total_steps - state.step_count)
        if state.best_weights:
            module.load_state_dict(state.best_weights)
    if head_votes:
        fit_annotator_offsets(classifier, inputs, head_votes, bf16)
    ended_in_warmup = state.step_count <= warmup_steps
    return TrainingResult(state.curve, state.best_epoch, state.step_count, ended_in_warmup)


def _compute_gradients_with_retry(
    step: TrainingStep, batch: np.ndarray, device: torch.device
) -> torch.Tensor:
    """Call `step.compute_gradients`, halving the token budget after each out-of-memory error."""
    while True:
        try:
            return step.compute_gradients(batch)
        except torch.OutOfMemoryError:
            if not halve_token_budget(device):
                raise
        # Outside the handler, whose traceback keeps the failed pass's activations alive.
        step.discard_gradients()


def _format_scores(scores: dict[str, float]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in scores.items())
