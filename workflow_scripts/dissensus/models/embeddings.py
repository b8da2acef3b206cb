"""Optimizing only the embedding rows that a corpus uses.

The table is most of a small or multilingual model, and a corpus uses a fraction of it. AdamW only
decays a row that never has a gradient, and that decay can be applied once at the end.
"""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from transformers import PreTrainedModel

from dissensus.models.inputs import Tokens


class CompactEmbedding(torch.nn.Module):
    """An embedding with only the rows of `token_ids`, which still takes the original ids."""

    row_indices: torch.Tensor  # (vocabulary,): each token's row in `used_rows`
    # The product of the weight-decay factors so far. As a buffer, it is part of a checkpoint.
    cumulative_decay: torch.Tensor

    def __init__(self, original: torch.nn.Embedding, token_ids: torch.Tensor) -> None:
        super().__init__()
        table = original.weight
        # A copy keeps the original's class, since some families scale their embeddings.
        compact_table = torch.nn.Parameter(table.detach()[token_ids])
        self.used_rows = copy.deepcopy(original, {id(table): compact_table})
        self.used_rows.padding_idx = None
        # Any other token points past the end, and raises instead of reading a wrong row.
        row_indices = torch.full((len(table),), len(token_ids), device=table.device)
        row_indices[token_ids] = torch.arange(len(token_ids), device=table.device)
        self.register_buffer("row_indices", row_indices, persistent=False)
        self.register_buffer("cumulative_decay", torch.ones((), dtype=torch.float64))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        embeddings: torch.Tensor = self.used_rows(self.row_indices[ids])
        return embeddings


@contextmanager
def use_compact_embedding(
    model: PreTrainedModel, inputs: Iterable[Tokens]
) -> Iterator[CompactEmbedding]:
    """Restrict the model to the tokens of `inputs`. On exit, update and restore its full table."""
    original = model.get_input_embeddings()
    ids = np.concatenate([[model.config.pad_token_id], *(tokens.ids for tokens in inputs)])
    token_ids = torch.from_numpy(np.flatnonzero(np.bincount(ids))).to(model.device)
    compact = CompactEmbedding(original, token_ids)
    model.set_input_embeddings(compact)
    try:
        yield compact
    finally:
        with torch.no_grad():
            original.weight.mul_(compact.cumulative_decay.item())
            original.weight[token_ids] = compact.used_rows.weight
        model.set_input_embeddings(original)
