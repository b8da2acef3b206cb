"""CPU dropout whose masks are slices, at random offsets, of one precomputed Bernoulli sequence.

On a CPU, drawing a mask costs more than the arithmetic around it. docs/performance.md has the gain,
from benchmarks/workarounds.py. Trained weights depend on these masks: a change to them must raise
the version of the `fine_tune` stage.
"""

from functools import lru_cache

import numpy as np
import torch

MIN_SEQUENCE_LENGTH = 2**22


def apply_dropout(values: torch.Tensor, probability: float) -> torch.Tensor:
    if not 0 < probability < 1 or values.device.type != "cpu":
        return torch.nn.functional.dropout(values, probability)
    element_count = values.numel()
    # A power of two, and more than twice the mask.
    length = max(MIN_SEQUENCE_LENGTH, 2 << element_count.bit_length())
    sequence = _build_mask_sequence(probability, values.dtype, length)
    start = int(torch.randint(length - element_count, ()))  # torch's seed determines every mask
    return values * sequence[start : start + element_count].view(values.shape)


@lru_cache(maxsize=8)
def _build_mask_sequence(probability: float, dtype: torch.dtype, length: int) -> torch.Tensor:
    # bfloat16 rounds the scale. The keep probability follows it, so that the mean stays 1.
    scale = torch.tensor(1 / (1 - probability), dtype=dtype)
    is_kept = np.random.default_rng(0).random(length, np.float32) < 1 / scale.item()
    return torch.from_numpy(is_kept) * scale


class PrecomputedDropout(torch.nn.Dropout):
    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return apply_dropout(values, self.p) if self.training else values


def use_precomputed_dropout(model: torch.nn.Module) -> None:
    """Replace the model's dropout modules with `PrecomputedDropout`, in place."""
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is torch.nn.Dropout:
                setattr(parent, name, PrecomputedDropout(child.p).train(child.training))
