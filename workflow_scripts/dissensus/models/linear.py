"""float32 linear layers through oneDNN, on the CPUs where torch's default back end is slow.

torch multiplies float32 with MKL, which uses its AVX-512 kernels only on Intel CPUs. oneDNN, which
torch already uses for bfloat16, selects kernels by instruction set. Its float32 operator is
private. docs/performance.md has the gain, from benchmarks/workarounds.py.
"""

from functools import cache
from typing import Any

import torch

# oneDNN compiles and caches a kernel for every row count.
ROW_MULTIPLE = 16
MIN_ROW_COUNT = 128  # a smaller product does not amortize the compilation


@cache
def is_onednn_faster() -> bool:
    capabilities = torch.cpu.get_capabilities()
    is_amd = str(capabilities.get("cpu_name")).startswith("AMD")
    return is_amd and bool(capabilities.get("avx512_f")) and torch.backends.mkldnn.is_available()


def use_faster_linears(model: torch.nn.Module) -> None:
    """Convert the model's linear layers to `OneDnnLinear` in place, if that is faster here."""
    if is_onednn_faster():
        for module in model.modules():
            if type(module) is torch.nn.Linear:
                module.__class__ = OneDnnLinear


class OneDnnLinear(torch.nn.Linear):
    def forward(self, values: torch.Tensor) -> torch.Tensor:
        is_float32 = values.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if not (values.is_cpu and is_float32 and values.shape[:-1].numel() >= MIN_ROW_COUNT):
            return super().forward(values)
        rows = values.flatten(0, -2).contiguous()  # oneDNN is slow on strided input
        row_count = len(rows)
        if padding_count := -row_count % ROW_MULTIPLE:
            rows = torch.cat([rows, rows.new_zeros(padding_count, self.in_features)])
        output = _OneDnnProduct.apply(rows, self.weight, self.bias)
        return torch.unflatten(output[:row_count], 0, values.shape[:-1])


class _OneDnnProduct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None
    ) -> torch.Tensor:
        ctx.save_for_backward(values if weight.requires_grad else None, weight)
        return _call_onednn_linear(values, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        values, weight = ctx.saved_tensors
        needs_values_gradient, needs_weight_gradient, needs_bias_gradient = ctx.needs_input_grad
        return (
            _call_onednn_linear(gradient, weight.T) if needs_values_gradient else None,
            _call_onednn_linear(gradient.T, values.T) if needs_weight_gradient else None,
            gradient.sum(dim=0) if needs_bias_gradient else None,
        )


def _call_onednn_linear(
    values: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
) -> torch.Tensor:
    # The operator that torch.compile emits. It has no autograd formula.
    output: torch.Tensor = torch.ops.mkldnn._linear_pointwise(values, weight, bias, "none", [], "")
    return output
