"""The `Classifier` for a transformers model with a sequence-classification head."""

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from dissensus.models import forward, heads
from dissensus.models.classifier import ModelSize
from dissensus.models.dropout import use_precomputed_dropout
from dissensus.models.embeddings import CompactEmbedding, use_compact_embedding
from dissensus.models.families import PRETRAINED_HEAD_KEY
from dissensus.models.inputs import Tokens, encode_items, get_max_input_length
from dissensus.models.linear import use_faster_linears
from dissensus.models.pretrained import load_sequence_classifier
from dissensus.models.tokenizer_files import load_tokenizer, save_tokenizer
from dissensus.tasks import TaskSpec


class TransformerClassifier:
    """Implements `TrainableClassifier` and `InspectableClassifier`."""

    def __init__(self, module: PreTrainedModel, task: TaskSpec, directory: Path) -> None:
        self.module, self.task, self._directory = module, task, directory

    @classmethod
    def load_trainable(cls, directory: Path, task: TaskSpec, max_length: int) -> Self:
        """Load a pretrained model on the CPU, for inputs of at most `max_length` tokens."""
        classifier = cls(load_sequence_classifier(directory, task), task, directory)
        # Saved with the tokenizer, so that plain transformers truncates at the same length.
        max_length = get_max_input_length(classifier.module.config, max_length)
        classifier.tokenizer.model_max_length = max_length
        return classifier

    @classmethod
    def load_frozen(cls, directory: Path, task: TaskSpec, device: torch.device) -> Self:
        """Load a model in evaluation mode, with parameters that need no gradients."""
        module = load_sequence_classifier(directory, task).to(device).eval().requires_grad_(False)
        use_faster_linears(module)
        return cls(module, task, directory)

    @property
    def size(self) -> ModelSize:
        config: ModelSize = self.module.config
        return config

    @property
    def device(self) -> torch.device:
        return torch.device(self.module.device)

    @property
    def supports_bf16(self) -> bool:
        return forward.supports_bf16(self.module)

    @cached_property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        # Lazily, since the members of an ensemble need only one between them.
        return load_tokenizer(self._directory)

    def tokenize_items(self, items: pd.DataFrame) -> list[Tokens]:
        return encode_items(self.tokenizer, items, self.tokenizer.model_max_length)

    def compute_logits(self, inputs: Sequence[Tokens], bf16: bool = False) -> torch.Tensor:
        logits = forward.compute_logits(self.module, inputs, bf16)
        return heads.reshape_logits_by_head(logits, self.module.config)

    def predict_probabilities(self, inputs: Sequence[Tokens], bf16: bool = False) -> np.ndarray:
        if len(inputs) == 0:
            return np.empty((0, len(self.task.class_names)))
        order: list[int] = []
        means = []
        for indices, probabilities in self.iter_head_probabilities(inputs, bf16):
            order += indices
            means.append(probabilities.mean(dim=1))
        # One transfer at the end, since each would wait for the device.
        return torch.cat(means).cpu().numpy()[np.argsort(order)]

    def save_pretrained(self, directory: Path) -> None:
        self.module.save_pretrained(directory)
        save_tokenizer(self.tokenizer, self._directory, directory)

    def clone(self) -> Self:
        classifier = copy.copy(self)
        classifier.module = copy.deepcopy(self.module)
        return classifier

    def reset_head(self) -> None:
        if not getattr(self.module.config, PRETRAINED_HEAD_KEY, False):
            return heads.reset_head(self.module)
        pretrained_state = copy.deepcopy(self.module.head.state_dict())
        heads.reset_head(self.module)
        self.module.head.load_state_dict(pretrained_state)

    def set_output_bias(self, bias: np.ndarray) -> None:
        _, output_layer = heads.get_head_layers(self.module).popitem()
        if output_layer.bias is not None:
            output_layer.bias.detach().copy_(torch.from_numpy(bias))

    def get_parameter_depths(self) -> dict[torch.Tensor, float]:
        layer_numbers: dict[torch.Tensor, int] = {}
        layer_number = 0  # a parameter outside the numbered layers joins the preceding one
        for name, parameter in self.module.base_model.named_parameters():
            if match := re.search(r"\.(\d+)\.", name):
                layer_number = int(match[1]) + 1
            if not name.startswith("pooler"):
                layer_numbers[parameter] = layer_number
        layer_count = max(1, *layer_numbers.values())
        return {parameter: number / layer_count for parameter, number in layer_numbers.items()}

    def iter_micro_batches(
        self, inputs: Sequence[Tokens], indices: Iterable[int]
    ) -> Iterator[list[int]]:
        return forward.iter_micro_batches(self.module, inputs, indices)

    def use_fast_layers(self) -> None:
        use_precomputed_dropout(self.module)
        use_faster_linears(self.module)

    def use_compact_embedding(
        self, inputs: Iterable[Tokens]
    ) -> AbstractContextManager[CompactEmbedding]:
        return use_compact_embedding(self.module, inputs)

    def use_annotator_heads(self, annotators: Sequence[str]) -> AbstractContextManager[None]:
        return heads.use_annotator_heads(self.module, annotators)

    def iter_head_probabilities(
        self, inputs: Sequence[Tokens], bf16: bool = False
    ) -> Iterator[tuple[list[int], torch.Tensor]]:
        for indices, logits in forward.iter_inference_logits(self.module, inputs, bf16):
            head_logits = heads.reshape_logits_by_head(logits, self.module.config)
            yield indices, self.task.compute_probabilities(head_logits.double())

    def get_output_layer(self) -> torch.nn.Linear:
        return heads.get_head_layers(self.module).popitem()[1]

    def compute_features(self, inputs: Sequence[Tokens], bf16: bool = False) -> torch.Tensor:
        layer = self.get_output_layer()
        features = torch.empty(len(inputs), layer.in_features)
        layer_inputs: list[torch.Tensor] = []
        with layer.register_forward_pre_hook(lambda _, args: layer_inputs.append(args[0])):
            for indices, _ in forward.iter_inference_logits(self.module, inputs, bf16):
                hidden = layer_inputs.pop().float().cpu()
                if hidden.ndim == 3:  # a decoder scores every token, and keeps each item's last
                    hidden = hidden[range(len(indices)), [len(inputs[i]) - 1 for i in indices]]
                features[indices] = hidden
        return features

    def embed_tokens(self, token_ids: np.ndarray) -> torch.Tensor:
        ids = torch.tensor(token_ids, dtype=torch.long, device=self.device)
        embeddings: torch.Tensor = self.module.get_input_embeddings()(ids)
        return embeddings

    def run_from_embeddings(
        self, tokens: Tokens, embeddings: torch.Tensor
    ) -> tuple[torch.Tensor, Sequence[torch.Tensor]]:
        # Not `inputs_embeds`, with which some families number the positions differently.
        with self.module.get_input_embeddings().register_forward_hook(lambda *_: embeddings):
            output = self._run_padded(tokens, len(embeddings), output_hidden_states=True)
        return heads.reshape_logits_by_head(
            output.logits, self.module.config
        ), output.hidden_states[1:]

    @torch.no_grad()
    def compute_pooled_attention(self, tokens: Tokens) -> torch.Tensor:
        implementation = self.module.config._attn_implementation
        self.module.set_attn_implementation("eager")  # the fused kernels return no weights
        try:
            output = self._run_padded(tokens, 1, output_attentions=True)
        finally:
            self.module.set_attn_implementation(implementation)
        pooled_tokens = heads.get_pooled_token_slice(self.module.config)
        if getattr(output, "global_attentions", None):  # Longformer's (1, heads, keys, queries)
            return torch.stack(
                [layer[0, :, : len(tokens), 0] for layer in output.global_attentions]
            )
        return torch.stack([layer[0, :, pooled_tokens].mean(dim=1) for layer in output.attentions])

    def _run_padded(self, tokens: Tokens, copy_count: int, **options: bool) -> Any:
        """Run the stock forward pass on `copy_count` copies of one input."""
        ids = torch.tensor(tokens.ids, dtype=torch.long, device=self.device).expand(copy_count, -1)
        batch = {"input_ids": ids}
        if tokens.types.any():
            batch["token_type_ids"] = torch.from_numpy(tokens.types).to(ids).expand_as(ids)
        return self.module(**batch, **options)
