"""The input and the output of an explainer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from dissensus.explain.tables import SPECIAL_TOKEN_INDEX
from dissensus.explain.words import TokenizedText
from dissensus.models.classifier import Classifier, InspectableClassifier
from dissensus.models.devices import uses_experimental_cuda
from dissensus.models.inputs import Tokens

# Tokens in one pass with gradients. At 512 tokens an item, a base-size model then takes about 2 GB.
GRADIENT_TOKEN_BUDGET = 1024
# A GPU gets one such budget per this many bytes of memory, which suffices for a large model.
GPU_BYTES_PER_BUDGET = 12e9


@dataclass(frozen=True)
class Attribution:
    scores: np.ndarray  # (targets, words); a single row if the scores depend on no target
    # (targets,), if the scores should sum to the change from a baseline input (completeness).
    baseline_values: np.ndarray | None = None
    # (targets, layers, heads or 1, words + 1), if `scores` is a mean over layers.
    layer_scores: np.ndarray | None = None


@dataclass(frozen=True)
class PathIntegrals:
    """Integrals from the baseline to the input, by word, with the special tokens' sum last."""

    integrated_gradients: np.ndarray  # (targets, words + 1)
    conductance: np.ndarray  # (targets, layers, words + 1)


@dataclass(frozen=True)
class ExplanationContext:
    """One run's prediction for one text, as a function of the text's words or embeddings.

    The function's outputs are the targets: the task's target for `class_index` (that class's
    probability, or the expected rating), and optionally the entropy.
    """

    classifiers: Sequence[InspectableClassifier]  # one, or an ensemble's members
    text: TokenizedText
    class_index: int
    explains_entropy: bool
    baseline_token_id: int  # replaces every word's tokens in the baseline input
    bf16: bool = False
    # Shared between explainers: target values by token ids, and integrals by step count.
    value_cache: dict[bytes, np.ndarray] = field(default_factory=dict, init=False)
    integral_cache: dict[int, PathIntegrals] = field(default_factory=dict, init=False)

    @property
    def word_count(self) -> int:
        return len(self.text.words)

    @property
    def class_weights(self) -> np.ndarray:
        """The (classes,) weights whose product with the probabilities is the first target."""
        return self.classifiers[0].task.get_explained_target(self.class_index)[1]

    @property
    def target_ranges(self) -> list[tuple[float, float]]:
        """The lowest and the highest value that each target can have."""
        weights = self.class_weights
        first_range = (weights.min(), weights.max()) if np.ptp(weights) else (0, 1)
        return [first_range, (0, 1)] if self.explains_entropy else [first_range]

    @property
    def gradient_batch_size(self) -> int:
        token_budget, device = GRADIENT_TOKEN_BUDGET, self.classifiers[0].device
        if uses_experimental_cuda(device):
            total_bytes = torch.cuda.get_device_properties(device).total_memory
            token_budget *= max(1, int(total_bytes / GPU_BYTES_PER_BUDGET))
        return max(1, token_budget // (len(self.text.tokens) * len(self.classifiers)))

    def evaluate_masks(self, word_masks: np.ndarray) -> np.ndarray:
        """Return (inputs, targets) values for (inputs, words) masks. False deletes a word."""
        if not self.value_cache:
            # The empty and the full input in float32, so that scores sum to the stored prediction.
            endpoint_masks = (np.full(self.word_count, value) for value in (False, True))
            self._evaluate_inputs(list(map(self.text.select_words, endpoint_masks)), bf16=False)
        inputs = [self.text.select_words(mask) for mask in word_masks.astype(bool)]
        return self._evaluate_inputs(inputs, self.bf16)

    def get_token_ids(self, baseline: bool = False) -> np.ndarray:
        """Return the token ids. The baseline keeps the length and the special tokens."""
        if not baseline:
            return self.text.tokens.ids
        is_special = self.text.word_indices == SPECIAL_TOKEN_INDEX
        return np.where(is_special, self.text.tokens.ids, self.baseline_token_id)

    def embed_endpoints(self) -> list[torch.Tensor]:
        """Return each classifier's (2, tokens, width) embeddings of the baseline and the input."""
        endpoints = self.get_token_ids(baseline=True), self.get_token_ids()
        return [
            torch.stack([classifier.embed_tokens(token_ids) for token_ids in endpoints])
            for classifier in self.classifiers
        ]

    def run_from_embeddings(
        self, embeddings: Sequence[torch.Tensor]
    ) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """Run each classifier on its (variants, tokens, width) word embeddings, with gradients.

        Return the (variants, targets) values, and the output of each layer of each classifier.
        """
        logits: list[torch.Tensor] = []
        hidden_states: list[torch.Tensor] = []
        for classifier, variants in zip(self.classifiers, embeddings, strict=True):
            head_logits, layer_outputs = classifier.run_from_embeddings(self.text.tokens, variants)
            logits.append(head_logits)
            hidden_states.extend(layer_outputs)
        probabilities = self.classifiers[0].task.compute_probabilities(torch.cat(logits, dim=1))
        return self._compute_targets(probabilities.mean(dim=1)), hidden_states

    def _evaluate_inputs(self, inputs: Sequence[Tokens], bf16: bool) -> np.ndarray:
        """Return (inputs, targets) values, predicting only the inputs that are not cached."""
        keys = [tokens.ids.tobytes() for tokens in inputs]
        uncached = {
            key: tokens
            for key, tokens in zip(keys, inputs, strict=True)
            if key not in self.value_cache
        }
        if uncached:
            probabilities = predict_ensemble_mean(self.classifiers, list(uncached.values()), bf16)
            values = self._compute_targets(torch.from_numpy(probabilities)).numpy()
            self.value_cache.update(zip(uncached, values, strict=True))
        return np.array([self.value_cache[key] for key in keys])

    def _compute_targets(self, probabilities: torch.Tensor) -> torch.Tensor:
        """Map (inputs, classes) to (inputs, targets). The entropy is normalized to [0, 1]."""
        targets = [probabilities @ probabilities.new_tensor(self.class_weights)]
        if self.explains_entropy:
            targets.append(self.classifiers[0].task.compute_normalized_entropy(probabilities))
        return torch.stack(targets, dim=1)


def predict_ensemble_mean(
    classifiers: Sequence[Classifier], inputs: Sequence[Tokens], bf16: bool = False
) -> np.ndarray:
    """Return the mean over `classifiers` of the (inputs, classes) probabilities."""
    probabilities = [classifier.predict_probabilities(inputs, bf16) for classifier in classifiers]
    return np.asarray(np.mean(probabilities, axis=0))
