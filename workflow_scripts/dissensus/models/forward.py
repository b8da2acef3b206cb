"""The forward pass of any supported transformers model, in micro-batches that fit in memory."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from dissensus.models.inputs import Tokens
from dissensus.models.packing import can_pack, compute_packed_logits, pack_batch

log = logging.getLogger(__name__)

# Tokens in one forward pass. A CPU gains nothing from more.
TOKEN_BUDGET = {"cpu": 2048, "cuda": 8192}
# Beyond this input length, the attention scores dominate memory, which then grows quadratically.
QUADRATIC_MEMORY_LENGTH = 256


def supports_bf16(model: PreTrainedModel) -> bool:
    # DeBERTa v1 masks its attention scores with float32's minimum, which overflows.
    return bool(model.config.model_type != "deberta")


def compute_logits(
    model: PreTrainedModel, inputs: Sequence[Tokens], bf16: bool = False
) -> torch.Tensor:
    """Return (items, labels) logits in float32, from a packed pass if the model supports one."""
    with torch.autocast(model.device.type, torch.bfloat16, enabled=bf16 and supports_bf16(model)):
        if can_pack(model.config):
            batch = pack_batch(inputs, model.config, model.device, bf16)
            return compute_packed_logits(model, batch).float()
        return _compute_padded_logits(model, inputs).float()


def _compute_padded_logits(model: PreTrainedModel, inputs: Sequence[Tokens]) -> torch.Tensor:
    def pad_rows(rows: Iterator[np.ndarray], value: int) -> torch.Tensor:
        tensors = [torch.from_numpy(row).long() for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_value=value).to(model.device)

    batch = {
        "input_ids": pad_rows((tokens.ids for tokens in inputs), model.config.pad_token_id),
        "attention_mask": pad_rows((np.ones(len(tokens)) for tokens in inputs), 0),
    }
    if any(tokens.types.any() for tokens in inputs):
        batch["token_type_ids"] = pad_rows((tokens.types for tokens in inputs), 0)
    logits: torch.Tensor = model(**batch).logits
    return logits


def iter_micro_batches(
    model: PreTrainedModel,
    inputs: Sequence[Tokens],
    indices: Iterable[int],
    linear_memory: bool = False,
) -> Iterator[list[int]]:
    """Split `indices` into groups within the token budget, the longest inputs first.

    With `linear_memory`, attention stores no scores, so that a long item costs only its length.
    """
    token_budget, is_padded = TOKEN_BUDGET[model.device.type], not can_pack(model.config)
    micro_batch: list[int] = []
    total_cost = 0.0
    for index in sorted(indices, key=lambda i: -len(inputs[i])):
        length = len(inputs[index])
        if is_padded and micro_batch:
            length = len(inputs[micro_batch[0]])
        cost = length if linear_memory else length * max(1, length / QUADRATIC_MEMORY_LENGTH)
        if micro_batch and total_cost + cost > token_budget:
            yield micro_batch
            micro_batch, total_cost = [], 0.0
        micro_batch.append(index)
        total_cost += cost
    if micro_batch:
        yield micro_batch


def halve_token_budget(device: torch.device) -> bool:
    """Halve the budget for this process. Return False if every micro-batch is one item already."""
    if TOKEN_BUDGET[device.type] < 4:
        return False
    TOKEN_BUDGET[device.type] //= 2
    log.info("Out of memory; continuing with %d tokens per pass", TOKEN_BUDGET[device.type])
    return True


@torch.no_grad()
def iter_inference_logits(
    model: PreTrainedModel, inputs: Sequence[Tokens], bf16: bool = False
) -> Iterator[tuple[list[int], torch.Tensor]]:
    """Yield each micro-batch's indices into `inputs` and its (items, labels) logits.

    The model is set to evaluation mode. An out-of-memory error halves the token budget.
    """
    model.eval()
    pending = deque(iter_micro_batches(model, inputs, range(len(inputs))))
    while pending:
        try:
            logits = compute_logits(model, [inputs[i] for i in pending[0]], bf16)
        except torch.OutOfMemoryError:
            if not halve_token_budget(model.device):
                raise
            pending = deque(iter_micro_batches(model, inputs, chain.from_iterable(pending)))
            continue
        yield pending.popleft(), logits
