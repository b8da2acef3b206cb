"""What the trainer, the predictor and the explainers need of a model."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import pandas as pd
import torch
from transformers import PreTrainedTokenizerBase

from dissensus.models.embeddings import CompactEmbedding
from dissensus.models.inputs import Tokens
from dissensus.tasks import TaskSpec


class Classifier(Protocol):
    @property
    def task(self) -> TaskSpec: ...

    @property
    def device(self) -> torch.device: ...

    @property
    def tokenizer(self) -> PreTrainedTokenizerBase:
        """Its `model_max_length` is the length to which `tokenize_items` truncates."""

    def tokenize_items(self, items: pd.DataFrame) -> list[Tokens]:
        """Return the input for each row of the columns `text`, `context` and `prefix`."""

    def compute_logits(self, inputs: Sequence[Tokens], bf16: bool = False) -> torch.Tensor:
        """Return (items, heads, classes) logits in float32, from one forward pass."""

    def predict_probabilities(self, inputs: Sequence[Tokens], bf16: bool = False) -> np.ndarray:
        """Return (items, classes) probabilities, averaged over heads, for any number of items."""

    def save_pretrained(self, directory: Path) -> None: ...


class ModelSize(Protocol):
    """The dimensions that set the automatic learning rate. A transformers config has them."""

    @property
    def hidden_size(self) -> int: ...

    @property
    def num_hidden_layers(self) -> int: ...


class TrainableClassifier(Classifier, Protocol):
    """Adds what the trainer uses."""

    @property
    def module(self) -> torch.nn.Module:
        """The owner of the parameters, the `state_dict` and the training mode."""

    @property
    def size(self) -> ModelSize: ...

    @property
    def supports_bf16(self) -> bool:
        """If false, every `bf16` argument is ignored."""

    def clone(self) -> Self:
        """Return a copy with independent parameters."""

    def reset_head(self) -> None:
        """Reinitialize the classification head from torch's global generator."""

    def set_output_bias(self, bias: np.ndarray) -> None:
        """Set the (classes,) bias of the layer that computes the logits, if it has one."""

    def get_parameter_depths(self) -> dict[torch.Tensor, float]:
        """Map each parameter below the head to a depth: 0 in the embeddings, 1 in the top layer."""

    def iter_micro_batches(
        self, inputs: Sequence[Tokens], indices: Iterable[int]
    ) -> Iterator[list[int]]:
        """Split `indices` into groups whose inputs fit into one `compute_logits` call."""

    def use_fast_layers(self) -> None:
        """Replace layers in place with implementations that train faster on this machine."""

    def use_compact_embedding(
        self, inputs: Iterable[Tokens]
    ) -> AbstractContextManager[CompactEmbedding]:
        """Restrict the embedding table to the tokens of `inputs` inside the block."""

    def use_annotator_heads(self, annotators: Sequence[str]) -> AbstractContextManager[None]:
        """Add a head per annotator. They share weights inside the block, and are merged after."""

    def iter_head_probabilities(
        self, inputs: Sequence[Tokens], bf16: bool = False
    ) -> Iterator[tuple[list[int], torch.Tensor]]:
        """Yield indices into `inputs`, with their (items, heads, classes) float64 probabilities."""

    def get_output_layer(self) -> torch.nn.Linear:
        """Return the layer that computes the (heads * classes) logits."""

    def compute_features(self, inputs: Sequence[Tokens], bf16: bool = False) -> torch.Tensor:
        """Return the (items, width) input of the output layer, in float32 on the CPU."""


class InspectableClassifier(Classifier, Protocol):
    """Adds the access to embeddings and attention that the white-box explainers use."""

    def embed_tokens(self, token_ids: np.ndarray) -> torch.Tensor:
        """Return the (tokens, width) word embeddings of one input."""

    def run_from_embeddings(
        self, tokens: Tokens, embeddings: torch.Tensor
    ) -> tuple[torch.Tensor, Sequence[torch.Tensor]]:
        """Run variants of one input, whose word embeddings are (variants, tokens, width).

        Return the (variants, heads, classes) logits and each layer's (variants, tokens, width)
        output, with gradients.
        """

    def compute_pooled_attention(self, tokens: Tokens) -> torch.Tensor:
        """Return the (layers, attention heads, tokens) weights of the token that the head reads."""
