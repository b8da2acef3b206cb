# mypy: disable-error-code="no-untyped-def, untyped-decorator"
"""The Triton kernel of `FlatAdamW`. Triton reads annotations, so the pointers have none."""

import triton
import triton.language as tl


@triton.jit
def update_block(
    weights,
    first_moments,
    second_moments,
    working_weights,
    gradients,
    group_indices,
    coefficients,
    gradient_divisor,
    beta1: tl.constexpr,
    beta2: tl.constexpr,
    block_size: tl.constexpr,
):
    """Update one row of `FlatBuffers`, whose fields are the first six arguments."""
    block = tl.program_id(0).to(tl.int64)
    offsets = block * block_size + tl.arange(0, block_size)
    row = coefficients + 3 * tl.load(group_indices + block)
    decay, step_size, epsilon = tl.load(row), tl.load(row + 1), tl.load(row + 2)

    gradient = tl.load(gradients + offsets).to(tl.float32) / tl.load(gradient_divisor)
    first = tl.load(first_moments + offsets)
    second = tl.load(second_moments + offsets)
    weight = tl.load(weights + offsets)
    first += (1 - beta1) * (gradient - first)
    second += (1 - beta2) * (gradient * gradient - second)
    weight = decay * weight - step_size * first / (tl.sqrt(second) + epsilon)

    tl.store(first_moments + offsets, first)
    tl.store(second_moments + offsets, second)
    tl.store(weights + offsets, weight)
    tl.store(working_weights + offsets, weight.to(working_weights.dtype.element_ty))
