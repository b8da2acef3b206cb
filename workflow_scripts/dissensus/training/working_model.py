"""The copy of a model that the static step runs, with weights and gradients in flat buffers.

Its weights are already in the working dtype, so that no step casts them. Its linear layers write
their gradients straight to the optimiser's buffer.
"""

import copy
from contextlib import nullcontext
from typing import Any

import torch
from transformers import PreTrainedModel

from dissensus.models.attention import SequenceOffsets, compute_attention_by_offsets
from dissensus.models.packing import BERT_LIKE
from dissensus.training.flat_adamw import ALIGNMENT, FlatAdamW
from dissensus.training.graphs import get_stream


class WorkingModel:
    def __init__(self, model: PreTrainedModel, optimizer: FlatAdamW) -> None:
        self.optimizer, self.writer = optimizer, GradientWriter(model.device)
        # The gradient buffer of each of the copy's parameters.
        self.gradients: dict[torch.Tensor, torch.Tensor] = {}
        # `deepcopy` takes these in place of the objects with the same ids.
        replacements: dict[int, object] = {}
        if model.config.model_type in BERT_LIKE and model.config.hidden_size % ALIGNMENT == 0:
            # The last layer computes queries only for first tokens, and so stays unfused.
            for layer in model.base_model.encoder.layer[:-1]:
                attention = layer.attention.self
                projection = self._build_linear(attention.query, attention.key, attention.value)
                replacements[id(attention)] = FusedSelfAttention(attention, projection)
        self._collect_replacements(model, replacements)
        self.module = copy.deepcopy(model, replacements).train()

    def store_gradients(self, loss: torch.Tensor, accumulate: bool) -> None:
        """Write the gradient of `loss` to the optimiser's buffer, or add it if `accumulate`."""
        self.writer.accumulate = accumulate
        try:
            # The linear layers store their own, and return None.
            results = torch.autograd.grad(loss, list(self.gradients), allow_unused=True)
        finally:
            self.writer.join_stream()
        pairs = zip(self.gradients.values(), results, strict=True)
        buffers, gradients = zip(*(pair for pair in pairs if pair[1] is not None), strict=True)
        (torch._foreach_add_ if accumulate else torch._foreach_copy_)(buffers, gradients)

    def _collect_replacements(
        self, module: torch.nn.Module, replacements: dict[int, object]
    ) -> None:
        if id(module) in replacements:
            return
        if isinstance(module, torch.nn.Linear):
            replacements[id(module)] = self._build_linear(module)
            return
        for parameter in module.parameters(recurse=False):
            replacements[id(parameter)] = self._build_parameter(parameter)
        for child in module.children():
            self._collect_replacements(child, replacements)

    def _build_parameter(self, *originals: torch.Tensor) -> torch.nn.Parameter:
        view, buffers = self.optimizer.view_parameter, self.optimizer.buffers
        parameter = torch.nn.Parameter(view(buffers.working_weights, *originals))
        self.gradients[parameter] = view(buffers.gradients, *originals)
        return parameter

    def _build_linear(self, *layers: torch.nn.Linear) -> "BufferedLinear":
        """Return a layer whose output is the concatenation of those of `layers`."""
        parameters = zip(*(layer.parameters() for layer in layers), strict=True)
        joined = [self._build_parameter(*originals) for originals in parameters]
        return BufferedLinear(joined, [self.gradients[p] for p in joined], self.writer)


class GradientWriter:
    """Computes linear layers' parameter gradients, on a second stream if the device has streams.

    The rest of the backward pass does not depend on them, and a short batch cannot fill a GPU.
    """

    def __init__(self, device: torch.device) -> None:
        self.stream = get_stream(device, "gradients") if device.type == "cuda" else None
        self.accumulate = False
        # Referenced until the streams join, or the allocator would reuse their memory too early.
        self.operands: list[torch.Tensor] = []

    def write_gradients(
        self, inputs: torch.Tensor, output_gradient: torch.Tensor, buffers: list[torch.Tensor]
    ) -> None:
        """Take two (tokens, width) matrices, and fill the buffers of the weight and any bias."""
        if self.stream:
            self.operands += [inputs, output_gradient]
            self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream) if self.stream else nullcontext():
            buffers[0].addmm_(output_gradient.T, inputs, beta=int(self.accumulate))
            for bias_buffer in buffers[1:]:
                if self.accumulate:
                    bias_buffer.add_(output_gradient.sum(dim=0))
                else:
                    torch.sum(output_gradient, dim=0, out=bias_buffer)

    def join_stream(self) -> None:
        if self.stream and self.operands:
            torch.cuda.current_stream().wait_stream(self.stream)
            self.operands.clear()


class BufferedLinear(torch.nn.Module):
    """A linear layer whose backward pass writes to `buffers`. A forward pass may call it once."""

    def __init__(
        self,
        parameters: list[torch.nn.Parameter],  # the weight and any bias, as for `buffers`
        buffers: list[torch.Tensor],
        writer: GradientWriter,
    ) -> None:
        super().__init__()
        self.weight = parameters[0]
        self.bias = parameters[1] if len(parameters) > 1 else None
        self.gradient_buffers, self.writer = buffers, writer

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = _BufferedProduct.apply(inputs.flatten(0, -2), self.weight, self.bias, self)
        return torch.unflatten(rows, 0, inputs.shape[:-1])


class _BufferedProduct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: torch.Tensor,
        weight: torch.Tensor,
        bias: torch.Tensor | None,
        layer: BufferedLinear,
    ) -> torch.Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.layer = layer
        return torch.nn.functional.linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, output_gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        ctx.layer.writer.write_gradients(inputs, output_gradient, ctx.layer.gradient_buffers)
        return output_gradient @ weight, None, None, None


class FusedSelfAttention(torch.nn.Module):
    """BERT's self-attention, with one matrix product for queries, keys and values."""

    def __init__(self, attention: Any, projection: BufferedLinear) -> None:
        super().__init__()
        self.projection, self.head_count = projection, attention.num_attention_heads
        self.scale, self.dropout = attention.scaling, attention.dropout.p

    def forward(
        self, hidden: torch.Tensor, *, layout: SequenceOffsets, **_: Any
    ) -> tuple[torch.Tensor, None]:
        projected = self.projection(hidden.squeeze(0))
        query, key, value = projected.unflatten(1, (3, self.head_count, -1)).unbind(1)
        attended = compute_attention_by_offsets(
            query, key, value, layout, layout, self.scale, self.dropout
        )
        return attended.flatten(1)[None], None
