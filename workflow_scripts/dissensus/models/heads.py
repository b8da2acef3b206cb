"""The classification head of a transformers model, and its variant with a head per annotator.

That variant is saved as a stock classifier whose labels are annotators × classes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MASKED_LM_MAPPING,
    PretrainedConfig,
    PreTrainedModel,
)


def get_annotator_names(config: PretrainedConfig) -> list[str]:
    """Return the annotator of each head, or an empty list for a model with one head."""
    return getattr(config, "annotators", [])


def reshape_logits_by_head(logits: torch.Tensor, config: PretrainedConfig) -> torch.Tensor:
    """Reshape (items, labels) logits to (items, heads, classes)."""
    return torch.unflatten(logits, 1, (len(get_annotator_names(config)) or 1, -1))


def set_label_names(config: PretrainedConfig, class_names: Sequence[str]) -> None:
    labels = list(class_names)
    if annotators := get_annotator_names(config):
        labels = [f"{annotator}: {name}" for annotator in annotators for name in class_names]
    config.id2label = dict(enumerate(labels))
    config.label2id = {name: index for index, name in enumerate(labels)}


def get_head_layers(model: PreTrainedModel) -> dict[str, torch.nn.Linear]:
    """Return the linear layers above the encoder by name. The last computes the logits."""
    encoder_modules = set(model.base_model.modules())
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear) and module not in encoder_modules
    }


def reset_head(model: PreTrainedModel) -> None:
    """Reinitialize the head from torch's global generator, with transformers' distribution."""
    for layer in get_head_layers(model).values():
        torch.nn.init.normal_(layer.weight, std=getattr(model.config, "initializer_range", 0.02))
        if layer.bias is not None:
            torch.nn.init.zeros_(layer.bias)


def get_pooled_token_slice(config: PretrainedConfig) -> slice:
    """Return the slice of an input's tokens whose mean hidden state the head reads."""
    if is_decoder(config):
        return slice(-1, None)
    return slice(None) if getattr(config, "classifier_pooling", None) == "mean" else slice(1)


def is_decoder(config: PretrainedConfig) -> bool:
    """Return whether the model's family has a causal language model and no masked one."""
    family = type(config)
    return family in MODEL_FOR_CAUSAL_LM_MAPPING and family not in MODEL_FOR_MASKED_LM_MAPPING


class AnnotatorHeads(torch.nn.Module):
    """A shared output layer plus an offset layer per annotator, initialized to zero.

    Every vote trains the shared layer, so an annotator with few votes stays close to the others.
    """

    def __init__(self, shared: torch.nn.Linear, head_count: int) -> None:
        super().__init__()
        self.shared, self.head_count = shared, head_count
        self.offsets = torch.nn.Linear(
            shared.in_features,
            head_count * shared.out_features,
            bias=shared.bias is not None,
            device=shared.weight.device,
        )
        for parameter in self.offsets.parameters():
            torch.nn.init.zeros_(parameter)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.shared(hidden).tile(self.head_count) + self.offsets(hidden)
        return logits

    @torch.no_grad()
    def merge_layers(self) -> torch.nn.Linear:
        """Add the shared layer to `offsets` in place, and return that equivalent single layer."""
        for offset, shared in zip(self.offsets.parameters(), self.shared.parameters(), strict=True):
            offset.add_(torch.cat([shared] * self.head_count))
        return self.offsets


@contextmanager
def use_annotator_heads(model: PreTrainedModel, annotators: Sequence[str]) -> Iterator[None]:
    """Replace a one-head model's output layer with `AnnotatorHeads`, and merge them on exit."""
    name, output_layer = get_head_layers(model).popitem()
    heads = AnnotatorHeads(output_layer, len(annotators))
    model.set_submodule(name, heads)
    model.config.annotators = list(annotators)
    set_label_names(model.config, list(model.config.id2label.values()))
    yield
    model.set_submodule(name, heads.merge_layers())
