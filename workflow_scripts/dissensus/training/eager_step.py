"""The training step for any classifier and device: dynamic shapes, autocast and torch's AdamW."""

from collections.abc import Sequence

import numpy as np
import torch

from dissensus.config import TrainingConfig
from dissensus.models.classifier import TrainableClassifier
from dissensus.models.inputs import Tokens
from dissensus.training.optimizer import apply_clipped_update, build_parameter_groups
from dissensus.training.targets import Targets


class EagerStep:
    """Implements `TrainingStep`."""

    def __init__(
        self,
        classifier: TrainableClassifier,
        inputs: Sequence[Tokens],
        targets: Targets,
        config: TrainingConfig,
        bf16: bool,
    ) -> None:
        self.classifier, self.inputs, self.targets, self.bf16 = classifier, inputs, targets, bf16
        self.max_grad_norm = config.max_grad_norm
        self.optimizer = torch.optim.AdamW(build_parameter_groups(classifier, config), fused=True)

    def compute_gradients(self, batch: np.ndarray) -> torch.Tensor:
        micro_batches = self.classifier.iter_micro_batches(self.inputs, batch)
        losses = [self._accumulate_gradients(indices, len(batch)) for indices in micro_batches]
        return torch.stack(losses).sum()

    def _accumulate_gradients(self, indices: list[int], batch_size: int) -> torch.Tensor:
        logits = self.classifier.compute_logits([self.inputs[i] for i in indices], self.bf16)
        targets = torch.from_numpy(self.targets.get_batch(indices)).view(*logits.shape[:2], -1)
        loss = self.classifier.task.compute_loss(
            logits, targets.to(logits.device, non_blocking=True)
        )
        (loss / batch_size).backward()
        return loss.detach()

    def update_weights(self) -> None:
        apply_clipped_update(self.optimizer, self.max_grad_norm)
        self.optimizer.zero_grad()

    def discard_gradients(self) -> None:
        self.optimizer.zero_grad()

    def close(self) -> None:
        self.optimizer.state.clear()
