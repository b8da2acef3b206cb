"""The state of the training loop, and its conversion to and from a checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from dissensus.models.classifier import TrainableClassifier
from dissensus.models.devices import uses_experimental_cuda
from dissensus.training.validation import get_selection_loss

# The module, optimizer and scheduler by name. Each has `state_dict` and `load_state_dict`.
type Components = Mapping[str, Any]


@dataclass
class TrainerState:
    """What resuming needs, apart from the components and the random generators."""

    step_count: int = 0
    epoch_loss: float | torch.Tensor = 0.0  # summed on the device, so that no step waits for it
    curve: list[dict[str, float]] = field(default_factory=list)  # each finished epoch's scores
    best_weights: dict[str, torch.Tensor] | None = None  # None if they are the final weights

    @property
    def best_epoch(self) -> int:
        return int(min(self.curve, key=get_selection_loss)["epoch"])


def build_checkpoint(
    state: TrainerState, components: Components, device: torch.device
) -> dict[str, Any]:
    return {
        "state": vars(state) | {"epoch_loss": float(state.epoch_loss)},
        "cpu_rng_state": torch.get_rng_state(),
        "cuda_rng_state": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        **{name: component.state_dict() for name, component in components.items()},
    }


def restore_checkpoint(
    checkpoint: dict[str, Any], components: Components, device: torch.device
) -> TrainerState:
    """Load `checkpoint` into `components` in their order, and into the random generators."""
    for name, component in components.items():
        component.load_state_dict(checkpoint[name])
    torch.set_rng_state(checkpoint["cpu_rng_state"])
    if device.type == "cuda":
        torch.cuda.set_rng_state(checkpoint["cuda_rng_state"], device)
    return TrainerState(**checkpoint["state"])


def copy_weights(classifier: TrainableClassifier) -> dict[str, torch.Tensor]:
    """Copy the weights, to the CPU unless they may stay in a quarter of a GPU's free memory."""
    weights, device = classifier.module.state_dict(), classifier.device
    byte_count = sum(tensor.nbytes for tensor in weights.values())
    if not uses_experimental_cuda(device) or 4 * byte_count > torch.cuda.mem_get_info(device)[0]:
        device = torch.device("cpu")
    return {name: tensor.to(device, copy=True) for name, tensor in weights.items()}
