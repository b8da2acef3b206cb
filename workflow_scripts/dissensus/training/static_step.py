"""The training step with static shapes, which a GPU replays as one CUDA graph per shape.

An eager step on short texts is bound by kernel launches. Here the host packs a batch, copies it to
a fixed buffer and launches a graph and the optimiser, without waiting for the device. On a CPU the
same code runs without capture, which only the tests use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from dissensus.config import TrainingConfig
from dissensus.models.classifier import TrainableClassifier
from dissensus.models.forward import TOKEN_BUDGET, iter_micro_batches
from dissensus.models.heads import reshape_logits_by_head
from dissensus.models.inputs import Tokens
from dissensus.models.packing import (
    PackedShape,
    build_indices,
    can_use_flash_attention,
    compute_packed_logits,
    view_indices,
)
from dissensus.models.transformer import TransformerClassifier
from dissensus.training.flat_adamw import FlatAdamW
from dissensus.training.graphs import GraphCache
from dissensus.training.optimizer import build_parameter_groups
from dissensus.training.targets import Targets
from dissensus.training.working_model import WorkingModel

TOKEN_MULTIPLE = 128


@dataclass(frozen=True)
class GraphKey:
    token_count: int
    accumulate: bool  # whether to add to the stored gradient and loss, or to overwrite them


def can_use_static_step(classifier: TrainableClassifier, bf16: bool) -> bool:
    if not (bf16 and isinstance(classifier, TransformerClassifier)):
        return False
    # Without FlashAttention, the step's attention is quadratic in the batch's tokens.
    return can_use_flash_attention(classifier.module.config, classifier.device)


class StaticStep:
    """Implements `TrainingStep` for the transformers models that can be packed.

    The task's loss must be linear in the targets, which carry each slot's weight.
    """

    def __init__(
        self,
        classifier: TransformerClassifier,
        inputs: Sequence[Tokens],
        targets: Targets,
        config: TrainingConfig,
        bf16: bool,
    ) -> None:
        self.model, self.task, self.device = classifier.module, classifier.task, classifier.device
        self.inputs, self.targets = inputs, targets
        dtype = torch.bfloat16 if bf16 else torch.float32
        groups = build_parameter_groups(classifier, config)
        self.optimizer = FlatAdamW(groups, dtype, config.max_grad_norm)
        self.working_model = WorkingModel(self.model, self.optimizer)
        self.graphs = GraphCache(self.device)

        longest_lengths = sorted(map(len, inputs))[-config.batch_size :]
        self.slot_count, self.max_length = len(longest_lengths), longest_lengths[-1]
        self.max_batch_tokens = sum(longest_lengths)
        # The graphs read and write these buffers, whose addresses must not change.
        largest_shape = self._get_shape(_round_up_token_count(self.max_batch_tokens + 1))
        self.indices = torch.zeros(
            sum(largest_shape.index_sizes), dtype=torch.int64, device=self.device
        )
        target_count = targets.distributions.shape[1]
        self.weighted_targets = torch.zeros(self.slot_count, target_count, device=self.device)
        self.mean_loss = torch.zeros((), device=self.device)

    def compute_gradients(self, batch: np.ndarray) -> torch.Tensor:
        if not self.graphs.is_warm:
            self._prepare_graphs()
        micro_batches = iter_micro_batches(self.model, self.inputs, batch, linear_memory=True)
        for number, indices in enumerate(micro_batches):
            key = GraphKey(self._load_micro_batch(indices, len(batch)), accumulate=number > 0)
            self.graphs.run_graph(key, partial(self._run_forward_backward, key))
        return self.mean_loss * len(batch)

    def update_weights(self) -> None:
        self.optimizer.step()

    def discard_gradients(self) -> None:
        self.graphs.delete_graphs()

    def close(self) -> None:
        self.graphs.delete_graphs()
        del self.working_model
        self.optimizer.release_buffers()

    def _prepare_graphs(self) -> None:
        key = GraphKey(self._load_micro_batch([0], batch_size=1), accumulate=False)
        self.graphs.run_warm_up(partial(self._run_forward_backward, key))
        # Smaller graphs reuse the memory of a larger one, but not the other way round.
        token_count = min(self.max_batch_tokens, TOKEN_BUDGET[self.device.type])
        key = GraphKey(_round_up_token_count(token_count + 1), accumulate=False)
        self.graphs.capture_graph(key, partial(self._run_forward_backward, key))

    def _get_shape(self, token_count: int) -> PackedShape:
        max_length = min(max(self.max_length, TOKEN_MULTIPLE), token_count)
        return PackedShape(token_count, self.slot_count, self.slot_count + 1, max_length)

    def _load_micro_batch(self, indices: list[int], batch_size: int) -> int:
        """Copy the items at `indices` to the buffers, and return the row's token count.

        Each unused slot holds one padding token and a zero target. A last sequence fills the row.
        """
        inputs = [self.inputs[i] for i in indices]
        unused_count = self.slot_count - len(inputs)
        used_tokens = sum(map(len, inputs)) + unused_count
        token_count = _round_up_token_count(used_tokens + 1)
        filler_lengths = [1] * unused_count + [token_count - used_tokens]
        row = build_indices(inputs, filler_lengths, self.model.config)
        self.indices[: len(row)].copy_(torch.from_numpy(row), non_blocking=True)
        targets = np.zeros(self.weighted_targets.shape, np.float32)
        targets[: len(inputs)] = self.targets.get_batch(indices) / batch_size
        self.weighted_targets.copy_(torch.from_numpy(targets), non_blocking=True)
        return token_count

    def _run_forward_backward(self, key: GraphKey) -> None:
        shape, model = self._get_shape(key.token_count), self.working_model.module
        batch = view_indices(self.indices[: sum(shape.index_sizes)], shape)
        logits = reshape_logits_by_head(compute_packed_logits(model, batch).float(), model.config)
        loss = self.task.compute_loss(logits, self.weighted_targets.view(*logits.shape[:2], -1))
        self.working_model.store_gradients(loss, key.accumulate)
        self.mean_loss.copy_(loss.detach() + self.mean_loss if key.accumulate else loss.detach())


def _round_up_token_count(token_count: int) -> int:
    return token_count + -token_count % TOKEN_MULTIPLE
