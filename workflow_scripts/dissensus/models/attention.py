"""Attention within each sequence of a packed row, registered as a transformers back end."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PretrainedConfig

from dissensus.models.dropout import apply_dropout

# Not cuDNN's kernel, which builds a plan for every new shape.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# Beyond this many queries a CPU uses the fused kernel, which stores no scores but has no dropout.
MAX_UNFUSED_QUERY_COUNT = 256
IMPLEMENTATION_NAME = "dissensus_packed"


@dataclass(frozen=True)
class SequenceOffsets:
    """The boundaries of the sequences in a packed row. Every token belongs to a sequence."""

    offsets: torch.Tensor  # (sequences + 1,), int32
    max_length: int  # an upper bound on the sequences' lengths


# A list holds an additive (block, block) mask for each consecutive block of the row.
type AttentionLayout = SequenceOffsets | list[torch.Tensor]


def compute_attention(
    query: torch.Tensor,  # (heads, tokens, head width), as are key, value and the result
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor,
    scale: float,
    dropout: float,
) -> torch.Tensor:
    """Compute scaled dot-product attention under the additive (queries, keys) `mask`."""
    if not query.is_cpu or (dropout == 0 and query.shape[1] > MAX_UNFUSED_QUERY_COUNT):
        with sdpa_kernel(KERNELS):
            return scaled_dot_product_attention(
                query[None], key[None], value[None], mask.to(query.dtype), dropout, scale=scale
            )[0]
    # On small products of varying shapes, float32 is faster than bfloat16.
    with torch.autocast("cpu", enabled=False):
        scores = torch.baddbmm(mask, query.float(), key.float().mT, alpha=scale)
        return torch.bmm(apply_dropout(scores.softmax(-1), dropout), value.float())


@cache
def supports_flash_attention(device: torch.device, head_width: int) -> bool:
    """Return whether FlashAttention runs forward and backward in bfloat16 on `device`."""
    return (
        device.type == "cuda"
        and torch.version.hip is None
        and torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and head_width % 8 == 0
        and head_width <= 192  # wider heads have no backward kernel on some consumer GPUs
    )


def compute_attention_by_offsets(
    query: torch.Tensor,  # (tokens, heads, head width), as are key, value and the result
    key: torch.Tensor,
    value: torch.Tensor,
    query_layout: SequenceOffsets,
    key_layout: SequenceOffsets,
    scale: float,
    dropout: float,
    causal: bool = False,
    window: int | None = None,
) -> torch.Tensor:
    """Attend within each sequence. `causal` and `window` require the two layouts to be equal."""
    if value.dtype == torch.bfloat16 and supports_flash_attention(value.device, value.shape[2]):
        # The operator behind torch's `varlen_attn`, which does not expose its dropout.
        attended: torch.Tensor = torch.ops.aten._flash_attention_forward(
            query.to(value.dtype),
            key.to(value.dtype),
            value,
            query_layout.offsets,
            key_layout.offsets,
            query_layout.max_length,
            key_layout.max_length,
            dropout,
            causal,
            False,
            scale=scale,
            window_size_left=window - 1 if window else None,
            window_size_right=window - 1 if window else None,
        )[0]
        return attended
    query_ids, key_ids = (
        torch.bucketize(torch.arange(len(part), device=part.device), layout.offsets, right=True)
        for part, layout in ((query, query_layout), (key, key_layout))
    )
    mask = _restrict_mask(build_sequence_mask(query_ids, key_ids), causal, window)
    query, key, value = (part.transpose(0, 1) for part in (query, key, value))
    attended = compute_attention(query, key, value, mask, scale, dropout)
    return _cast_contiguous(attended.transpose(0, 1), value.dtype)


def build_sequence_mask(query_ids: torch.Tensor, key_ids: torch.Tensor) -> torch.Tensor:
    """Return the additive (queries, keys) mask that allows pairs with equal sequence ids."""
    return torch.where(query_ids[:, None] == key_ids, 0.0, -torch.inf)


def _compute_packed_attention(
    module: Any,
    query: torch.Tensor,  # (1, heads, tokens, head width), as are key and value
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    layout: AttentionLayout,
    scaling: float,
    dropout: float,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    group_size = query.shape[1] // key.shape[1]
    if group_size > 1:  # grouped-query attention
        key, value = (part.repeat_interleave(group_size, dim=1) for part in (key, value))
    if isinstance(layout, SequenceOffsets):
        query, key, value = (part.squeeze(0).transpose(0, 1) for part in (query, key, value))
        return compute_attention_by_offsets(
            query, key, value, layout, layout, scaling, dropout, module.is_causal, sliding_window
        )[None], None
    block_sizes = [len(mask) for mask in layout]
    dtype = torch.float32 if query.is_cpu else value.dtype  # converted once, and not by each block
    blocks = (
        _cast_contiguous(part.squeeze(0), dtype).split(block_sizes, dim=1)
        for part in (query, key, value)
    )
    masks = (_restrict_mask(mask, module.is_causal, sliding_window) for mask in layout)
    attended = [
        compute_attention(queries, keys, values, mask, scaling, dropout)
        for queries, keys, values, mask in zip(*blocks, masks, strict=True)
    ]
    return _cast_contiguous(torch.cat(attended, dim=1).transpose(0, 1), value.dtype)[None], None


def _cast_contiguous(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return values.to(dtype, memory_format=torch.contiguous_format)


def _restrict_mask(mask: torch.Tensor, causal: bool, window: int | None) -> torch.Tensor:
    """Also mask later keys if `causal`, and keys at a distance of `window` or more."""
    if causal:
        mask = mask + torch.full_like(mask, -torch.inf).triu(1)
    if window and window < len(mask):
        beyond_window = torch.full_like(mask, -torch.inf).triu(window)
        mask = mask + beyond_window + beyond_window.T
    return mask


AttentionInterface.register(IMPLEMENTATION_NAME, _compute_packed_attention)


@contextmanager
def use_packed_attention(config: PretrainedConfig) -> Iterator[None]:
    """Select packed attention inside the block, so that padded calls still work outside it."""
    previous_implementation = config._attn_implementation
    config._attn_implementation = IMPLEMENTATION_NAME
    try:
        yield
    finally:
        config._attn_implementation = previous_implementation
