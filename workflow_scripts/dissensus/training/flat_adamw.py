"""AdamW over flat buffers, with float32 master weights and a working copy in another dtype.

torch's fused AdamW launches a kernel for each parameter group, and layer-wise learning-rate decay
makes two groups per layer. Here one kernel clips, updates and casts all parameters.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from dissensus.training.optimizer import compute_gradient_divisor

log = logging.getLogger(__name__)

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8  # torch's defaults, which the eager step uses
BLOCK_SIZE = 1024  # elements in a row of the buffers, which all belong to one parameter group
ALIGNMENT = 8  # elements; cuBLAS's fast kernels need addresses that are multiples of 16 bytes


@dataclass(frozen=True)
class FlatBuffers:
    weights: torch.Tensor  # (blocks, BLOCK_SIZE) in float32, as are the moments
    first_moments: torch.Tensor
    second_moments: torch.Tensor
    working_weights: torch.Tensor  # (blocks, BLOCK_SIZE) in the working dtype, as are the gradients
    gradients: torch.Tensor
    group_indices: torch.Tensor  # (blocks,)


type UpdateFunction = Callable[[FlatBuffers, torch.Tensor, torch.Tensor], None]


class FlatAdamW(torch.optim.Optimizer):
    """Until `release_buffers`, the parameters are views of `buffers.weights`.

    Gradients are read from `buffers.gradients`, and not from the parameters.
    """

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype, max_norm: float) -> None:
        super().__init__(groups, defaults={})
        self.max_norm, self.step_count = max_norm, 0
        self.offsets, block_counts = _assign_offsets(groups)
        device = groups[0]["params"][0].device
        weights = torch.zeros(sum(block_counts), BLOCK_SIZE, device=device)
        for parameter in self.offsets:
            parameter.data = self.view_parameter(weights, parameter).copy_(parameter.data)
        self.buffers = FlatBuffers(
            weights,
            first_moments=torch.zeros_like(weights),
            second_moments=torch.zeros_like(weights),
            working_weights=weights.to(dtype, copy=True),
            gradients=torch.zeros_like(weights, dtype=dtype),
            group_indices=torch.from_numpy(np.arange(len(groups)).repeat(block_counts)).to(device),
        )
        self.update_buffers = select_update_function(device)

    def view_parameter(self, buffer: torch.Tensor, *parameters: torch.Tensor) -> torch.Tensor:
        """Return the part of `buffer` for one parameter, or for adjacent ones joined on axis 0."""
        start = end = self.offsets[parameters[0]]
        for parameter in parameters:
            if self.offsets[parameter] != end:
                raise ValueError(f"Expected offset {end}, got {self.offsets[parameter]}.")
            end += parameter.numel()
        return buffer.view(-1)[start:end].view(-1, *parameters[0].shape[1:])

    def step(self) -> None:  # type: ignore[override]
        self.step_count += 1
        correction1, correction2 = 1 - BETA1**self.step_count, 1 - BETA2**self.step_count
        correction2_root = math.sqrt(correction2)
        rows = [
            (
                1 - group["lr"] * group["weight_decay"],
                group["lr"] * correction2_root / correction1,
                EPSILON * correction2_root,
            )
            for group in self.param_groups
        ]
        gradients = self.buffers.gradients
        coefficients = torch.from_numpy(np.array(rows, np.float32))
        norm = torch.linalg.vector_norm(gradients, dtype=torch.float32)
        self.update_buffers(
            self.buffers,
            coefficients.to(gradients.device, non_blocking=True),
            compute_gradient_divisor(norm, self.max_norm),
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "step_count": self.step_count,
            "learning_rates": [group["lr"] for group in self.param_groups],
            "first_moments": self.buffers.first_moments,
            "second_moments": self.buffers.second_moments,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the state. Load the model first, since this refreshes the working weights."""
        self.step_count = state_dict["step_count"]
        for group, rate in zip(self.param_groups, state_dict["learning_rates"], strict=True):
            group["lr"] = rate
        self.buffers.first_moments.copy_(state_dict["first_moments"])
        self.buffers.second_moments.copy_(state_dict["second_moments"])
        self.buffers.working_weights.copy_(self.buffers.weights)

    def release_buffers(self) -> None:
        """Give each parameter its own storage again, which `save_pretrained` requires."""
        del self.buffers
        for parameter in self.offsets:
            parameter.data = parameter.data.clone()


def _assign_offsets(groups: list[dict[str, Any]]) -> tuple[dict[torch.Tensor, int], list[int]]:
    """Return each parameter's offset in the buffers, and each group's number of blocks."""
    offsets: dict[torch.Tensor, int] = {}
    block_counts: list[int] = []
    for group in groups:
        start = offset = sum(block_counts) * BLOCK_SIZE
        for parameter in group["params"]:
            offsets[parameter] = offset
            offset += math.ceil(parameter.numel() / ALIGNMENT) * ALIGNMENT
        block_counts.append(math.ceil((offset - start) / BLOCK_SIZE))
    return offsets, block_counts


def update_with_torch(
    buffers: FlatBuffers, coefficients: torch.Tensor, gradient_divisor: torch.Tensor
) -> None:
    """Apply one update. `coefficients` is (groups, 3): decay factor, step size and epsilon."""
    decay, step_size, epsilon = coefficients[buffers.group_indices].split(1, dim=1)
    gradients = buffers.gradients.to(torch.float32, copy=True).div_(gradient_divisor)
    buffers.first_moments.lerp_(gradients, 1 - BETA1)
    buffers.second_moments.lerp_(gradients.square_(), 1 - BETA2)
    denominators = torch.sqrt(buffers.second_moments, out=gradients).add_(epsilon)
    updates = torch.div(buffers.first_moments, denominators, out=denominators)
    buffers.weights.mul_(decay).addcmul_(updates, step_size, value=-1)
    buffers.working_weights.copy_(buffers.weights)


def update_with_triton(
    buffers: FlatBuffers, coefficients: torch.Tensor, gradient_divisor: torch.Tensor
) -> None:
    """Do the same as `update_with_torch`, in one pass over the buffers."""
    from dissensus.training.adamw_kernel import update_block  # only GPU builds of torch have Triton

    with torch.cuda.device_of(buffers.weights):
        update_block[(len(buffers.weights),)](
            *vars(buffers).values(),
            coefficients,
            gradient_divisor,
            BETA1,
            BETA2,
            BLOCK_SIZE,
            enable_fp_fusion=True,  # Triton's default varies by version
        )


@cache
def select_update_function(device: torch.device) -> UpdateFunction:
    """Return `update_with_triton` if it compiles for `device`, or else `update_with_torch`."""
    if device.type != "cuda":
        return update_with_torch
    weights, zero = torch.ones(1, BLOCK_SIZE, device=device), torch.zeros(1, device=device)
    working = weights.bfloat16()
    buffers = FlatBuffers(weights, weights, weights, working, working, zero.long())
    try:
        update_with_triton(buffers, weights, weights)
    except Exception as error:  # Triton needs a C compiler, Python's headers and a writable cache
        log.warning("Using a slower AdamW update, because Triton failed: %s", error)
        return update_with_torch
    return update_with_triton
