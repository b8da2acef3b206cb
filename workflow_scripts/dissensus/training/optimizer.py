"""AdamW's automatic learning rate, layer-wise learning-rate decay, and gradient clipping."""

from collections import defaultdict
from typing import Any

import torch

from dissensus.config import TrainingConfig
from dissensus.models.classifier import ModelSize, TrainableClassifier

# The automatic rate is inversely proportional to width times layers. The reference is MiniLM.
REFERENCE_LEARNING_RATE, REFERENCE_SIZE = 2e-4, 384 * 6
MAX_LEARNING_RATE = 4e-4


def resolve_learning_rates(config: TrainingConfig, model_config: ModelSize) -> TrainingConfig:
    """Return `config` with a number for each `auto` rate.

    With an explicit `learning_rate`, the automatic `embedding_rate` and `head_rate` are 1.
    """
    rates = {"embedding_rate": 1.0, "head_rate": 1.0}
    if config.learning_rate == "auto":
        size = model_config.hidden_size * model_config.num_hidden_layers
        rate = min(REFERENCE_LEARNING_RATE * REFERENCE_SIZE / size, MAX_LEARNING_RATE)
        rates = {"learning_rate": float(f"{rate:.2g}"), "embedding_rate": 0.25, "head_rate": 5.0}
    return config.model_copy(
        update={key: rate for key, rate in rates.items() if getattr(config, key) == "auto"}
    )


def build_parameter_groups(
    classifier: TrainableClassifier, config: TrainingConfig
) -> list[dict[str, Any]]:
    """Group the parameters by peak learning rate and weight decay, keeping the model's order.

    The rate's factor rises geometrically from `embedding_rate` to 1 in the top layer, and is
    `head_rate` in the head.
    """
    config = resolve_learning_rates(config, classifier.size)
    depths = classifier.get_parameter_depths()
    groups = defaultdict(list)
    for parameter in classifier.module.parameters():
        if parameter in depths:
            factor = float(config.embedding_rate) ** (1 - depths[parameter])
        else:
            factor = float(config.head_rate)
        # As in BERT's recipe, biases and normalization gains do not decay.
        weight_decay = config.weight_decay if parameter.ndim > 1 else 0.0
        groups[float(config.learning_rate) * factor, weight_decay].append(parameter)
    return [
        {"params": parameters, "lr": rate, "weight_decay": weight_decay}
        for (rate, weight_decay), parameters in groups.items()
    ]


def compute_gradient_divisor(norm: torch.Tensor, max_norm: float) -> torch.Tensor:
    """Return the divisor that clips a gradient of the given `norm` to `max_norm`."""
    return (norm / max_norm).clamp(min=1)


def apply_clipped_update(optimizer: torch.optim.AdamW, max_norm: float) -> None:
    """Step a fused `optimizer`, with the gradients clipped to a total norm of `max_norm`."""
    parameters = (parameter for group in optimizer.param_groups for parameter in group["params"])
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
    # The fused kernel divides each gradient by this attribute, which torch defines for GradScaler.
    # That saves the pass that `clip_grad_norm_` makes over the gradients. docs/performance.md has
    # the gain, from benchmarks/workarounds.py.
    vars(optimizer)["grad_scale"] = compute_gradient_divisor(norm, max_norm)
    optimizer.step()


def get_decay_factor(optimizer: torch.optim.Optimizer, parameter: torch.Tensor) -> float:
    """Return the factor by which weight decay multiplies `parameter` at the current rate."""
    for group in optimizer.param_groups:
        if any(candidate is parameter for candidate in group["params"]):
            return float(1 - group["lr"] * group["weight_decay"])
    raise ValueError("`parameter` is in none of the optimizer's groups.")
