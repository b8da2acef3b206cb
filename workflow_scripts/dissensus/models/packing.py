"""The padding-free forward pass: a batch's tokens in one row, with attention within each item.

The model is the stock one. Only its attention function is replaced.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from transformers import PretrainedConfig, PreTrainedModel

from dissensus.models.attention import (
    AttentionLayout,
    SequenceOffsets,
    build_sequence_mask,
    compute_attention,
    compute_attention_by_offsets,
    supports_flash_attention,
    use_packed_attention,
)
from dissensus.models.devices import uses_experimental_cuda
from dissensus.models.inputs import Tokens, get_first_position_id
from dissensus.models.linear import ROW_MULTIPLE

# These families have the same layer structure, and their heads read only the first token.
BERT_LIKE = ("bert", "roberta", "xlm-roberta")
PACKABLE_FAMILIES = (*BERT_LIKE, "distilbert", "modernbert", "gpt2", "llama")

# Short items share an attention block, which computes masked scores but saves kernel calls.
BLOCK_TOKENS = {"cpu": 96, "cuda": 1024}


@dataclass(frozen=True)
class PackedBatch:
    ids: torch.Tensor  # (1, tokens), as are types and positions
    types: torch.Tensor
    positions: torch.Tensor
    start_offsets: torch.Tensor  # (items,): the index of each item's first token
    max_length: int
    sequence_ids: torch.Tensor  # (tokens,): the index of each token's sequence in the row
    layout: AttentionLayout


@dataclass(frozen=True)
class PackedShape:
    """All that determines the tensor shapes and kernel arguments of a packed forward pass."""

    token_count: int  # including filler
    item_count: int
    sequence_count: int  # the items, followed by filler sequences
    max_length: int

    @property
    def index_sizes(self) -> list[int]:
        """The sizes of the parts that `build_indices` concatenates."""
        return [self.token_count] * 4 + [self.sequence_count + 1]


def can_pack(config: PretrainedConfig) -> bool:
    return config.model_type in PACKABLE_FAMILIES and not getattr(config, "is_decoder", False)


def can_use_flash_attention(config: PretrainedConfig, device: torch.device) -> bool:
    if not (can_pack(config) and uses_experimental_cuda(device)):
        return False
    default_width = config.hidden_size // config.num_attention_heads
    return supports_flash_attention(device, getattr(config, "head_dim", None) or default_width)


def pack_batch(
    inputs: Sequence[Tokens], config: PretrainedConfig, device: torch.device, bf16: bool = False
) -> PackedBatch:
    """Pack `inputs` into a row of the next multiple of `ROW_MULTIPLE` tokens."""
    order = sorted(range(len(inputs)), key=lambda i: -len(inputs[i]))
    filler_lengths = [1] * (-sum(map(len, inputs)) % ROW_MULTIPLE)
    lengths = [len(inputs[i]) for i in order] + filler_lengths
    indices = build_indices([inputs[i] for i in order], filler_lengths, config)
    shape = PackedShape(sum(lengths), len(inputs), len(lengths), lengths[0])
    # One transfer takes the indices and the permutation that undoes the sort.
    host_indices = torch.from_numpy(np.r_[indices, np.argsort(order)])
    device_indices = host_indices.to(device, non_blocking=True)
    batch = view_indices(device_indices[: len(indices)], shape)
    batch = replace(batch, start_offsets=batch.start_offsets[device_indices[len(indices) :]])
    if bf16 and can_use_flash_attention(config, device):
        return batch
    blocks = batch.sequence_ids.split(_compute_block_sizes(lengths, BLOCK_TOKENS[device.type]))
    return replace(batch, layout=[build_sequence_mask(block, block) for block in blocks])


def build_indices(
    inputs: Sequence[Tokens], filler_lengths: list[int], config: PretrainedConfig
) -> np.ndarray:
    """Concatenate a row's token ids, types, positions, sequence ids and sequence offsets.

    `inputs` are followed by sequences of padding tokens with the lengths in `filler_lengths`.
    """
    lengths = np.array([*map(len, inputs), *filler_lengths])
    offsets = np.concatenate([[0], lengths.cumsum()])
    filler = np.zeros(sum(filler_lengths), np.int64)
    positions = np.arange(offsets[-1]) - offsets[:-1].repeat(lengths)
    positions[offsets[len(inputs)] :] = 0  # a filler may be longer than the position table
    parts = [
        *(tokens.ids for tokens in inputs),
        filler + config.pad_token_id,
        *(tokens.types for tokens in inputs),
        filler,
        positions + get_first_position_id(config),
        np.arange(len(lengths)).repeat(lengths),
        offsets,
    ]
    return np.concatenate(parts, dtype=np.int64)


def view_indices(indices: torch.Tensor, shape: PackedShape) -> PackedBatch:
    """Split the result of `build_indices`, without reading any value on the host."""
    ids, types, positions, sequence_ids, offsets = indices.split(shape.index_sizes)
    return PackedBatch(
        ids[None],
        types[None],
        positions[None],
        start_offsets=offsets[: shape.item_count],
        max_length=shape.max_length,
        sequence_ids=sequence_ids,
        layout=SequenceOffsets(offsets.int(), shape.max_length),
    )


def _compute_block_sizes(lengths: list[int], max_size: int) -> list[int]:
    """Group consecutive sequences into blocks of at most `max_size` tokens, or of one sequence."""
    sizes: list[int] = []
    for length in lengths:
        if sizes and sizes[-1] + length <= max_size:
            sizes[-1] += length
        else:
            sizes.append(length)
    return sizes


def compute_packed_logits(model: PreTrainedModel, batch: PackedBatch) -> torch.Tensor:
    """Return (items, labels) logits, in the order of the `inputs` that were packed."""
    with use_packed_attention(model.config):
        if model.config.model_type in BERT_LIKE:
            return _compute_bert_logits(model, batch)
        return _compute_logits_with_stock_head(model, batch)


def _compute_logits_with_stock_head(model: PreTrainedModel, batch: PackedBatch) -> torch.Tensor:
    """Call the classifier on a padded batch, while hooks run its base model on the packed row."""
    starts, sequence_ids = batch.start_offsets[:, None], batch.sequence_ids
    positions = torch.arange(batch.max_length, device=model.device)
    token_indices = (starts + positions) % len(sequence_ids)  # (items, max_length)
    attention_mask = sequence_ids[token_indices] == sequence_ids[starts]
    packed_arguments = {
        "input_ids": batch.ids,
        "position_ids": batch.positions,
        "layout": batch.layout,
        # Without a mask, GPT-2 looks for padding in the ids, which waits for the device.
        "attention_mask": torch.ones_like(batch.ids),
    }

    def pad_output(_: object, __: object, output: Any) -> None:
        output["last_hidden_state"] = output["last_hidden_state"][0, token_indices]

    base_model = model.base_model
    with (
        base_model.register_forward_pre_hook(lambda *_: ((), packed_arguments), with_kwargs=True),
        base_model.register_forward_hook(pad_output),
    ):
        ids = torch.where(attention_mask, batch.ids[0, token_indices], model.config.pad_token_id)
        logits: torch.Tensor = model(input_ids=ids, attention_mask=attention_mask).logits
    return logits


def _compute_bert_logits(model: PreTrainedModel, batch: PackedBatch) -> torch.Tensor:
    """Run a BERT-like model, computing its last layer only for each item's first token."""
    encoder = model.base_model
    hidden = encoder.embeddings(  # (1, tokens, width)
        input_ids=batch.ids, token_type_ids=batch.types, position_ids=batch.positions
    )
    if model.training and hidden.is_cpu and torch.is_autocast_enabled("cpu"):
        # Otherwise each layer casts its input three times. The rounding is far below dropout noise.
        hidden = hidden.bfloat16()
    *lower_layers, last_layer = encoder.encoder.layer
    for layer in lower_layers:
        hidden = layer(hidden, layout=batch.layout)
    first_states = _run_layer_on_first_tokens(last_layer, hidden.squeeze(0), batch).unsqueeze(1)
    if model.config.model_type == "bert":
        first_states = model.dropout(encoder.pooler(first_states))
    logits: torch.Tensor = model.classifier(first_states)
    return logits


def _run_layer_on_first_tokens(
    layer: Any, hidden: torch.Tensor, batch: PackedBatch
) -> torch.Tensor:
    """Return the (items, width) output of `layer` at the first tokens of (tokens, width) input."""
    attention, layout = layer.attention.self, batch.layout
    # By offsets, filler sequences need a query too, or their keys' gradients stay uninitialised.
    starts = layout.offsets[:-1] if isinstance(layout, SequenceOffsets) else batch.start_offsets
    first_states = hidden.index_select(0, starts)
    query, key, value = (
        projected.unflatten(1, (attention.num_attention_heads, -1))
        for projected in (
            attention.query(first_states),
            attention.key(hidden),
            attention.value(hidden),
        )
    )
    dropout = attention.dropout.p if attention.training else 0.0
    if isinstance(layout, SequenceOffsets):
        offsets = torch.arange(len(starts) + 1, dtype=torch.int32, device=hidden.device)
        query_layout = SequenceOffsets(offsets, max_length=1)
        attended = compute_attention_by_offsets(
            query, key, value, query_layout, layout, attention.scaling, dropout
        )
    else:
        mask = build_sequence_mask(batch.sequence_ids[starts], batch.sequence_ids)
        query, key, value = (part.transpose(0, 1) for part in (query, key, value))
        attended = compute_attention(query, key, value, mask, attention.scaling, dropout)
        attended = attended.transpose(0, 1)
    attention_output = layer.attention.output(attended.flatten(1), first_states)
    output: torch.Tensor = layer.feed_forward_chunk(attention_output)
    if isinstance(layout, SequenceOffsets):
        return output.index_select(0, batch.sequence_ids[batch.start_offsets])
    return output
