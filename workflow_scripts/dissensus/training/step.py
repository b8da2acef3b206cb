"""The interface between the training loop and a training step."""

from typing import Protocol

import numpy as np
import torch


class TrainingStep(Protocol):
    """Trains a model in place. Between calls, the model holds the current float32 weights."""

    @property
    def optimizer(self) -> torch.optim.Optimizer:
        """The optimiser, for the learning-rate schedule and for checkpoints."""

    def compute_gradients(self, batch: np.ndarray) -> torch.Tensor:
        """Store the mean gradient of the items with indices `batch`; return their summed loss."""

    def update_weights(self) -> None:
        """Clip the stored gradient and apply it."""

    def discard_gradients(self) -> None:
        """Discard partial gradients and cached memory after `compute_gradients` has failed."""

    def close(self) -> None:
        """Release the step's memory, and leave the model independent of it."""
