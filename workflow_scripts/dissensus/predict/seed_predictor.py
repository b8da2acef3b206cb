"""The models of one seed, and their calibrated predictions."""

import pkgutil
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from dissensus.models.devices import has_bf16
from dissensus.models.heads import get_annotator_names
from dissensus.models.inputs import Tokens
from dissensus.models.pretrained import list_model_directories
from dissensus.models.transformer import TransformerClassifier
from dissensus.predict.schema import SeedModel
from dissensus.registries.modes import ModeSpec
from dissensus.tasks import TaskSpec


@dataclass(frozen=True)
class SeedPredictions:
    probabilities: np.ndarray  # calibrated
    labels: np.ndarray
    disagreement: np.ndarray


class SeedPredictor:
    def __init__(
        self, seed: SeedModel, mode: ModeSpec, task: TaskSpec, device: torch.device, bf16: bool
    ) -> None:
        self._seed, self._task, self._bf16 = seed, task, bf16 and has_bf16(device)
        self._aggregate = pkgutil.resolve_name(mode.aggregate)
        directories = list_model_directories(seed.weights)
        self.classifiers = [
            TransformerClassifier.load_frozen(directory, task, device) for directory in directories
        ]
        # The pseudonym of each head of each classifier. A member's directory has its name.
        self.head_names = [
            [directory.name] if mode.has_members else get_annotator_names(classifier.module.config)
            for directory, classifier in zip(directories, self.classifiers, strict=True)
        ]

    def predict_items(self, inputs: list[Tokens]) -> SeedPredictions:
        """Predict the population's votes on each of `inputs`."""
        return self._pool_members(
            [member.predict_probabilities(inputs, self._bf16) for member in self.classifiers]
        )

    def predict_votes(
        self, inputs: list[Tokens], input_indices: np.ndarray, pseudonyms: pd.Series
    ) -> np.ndarray:
        """Return the calibrated probabilities for each pair of an input and an annotator."""
        task, class_count = self._task, len(self._task.class_names)
        raw = np.full((len(input_indices), class_count), np.nan)
        member_means = [np.empty((len(inputs), class_count)) for _ in self.classifiers]
        for member, names, means in zip(
            self.classifiers, self.head_names, member_means, strict=True
        ):
            head_indices = pd.Index(names, dtype="str").get_indexer(pseudonyms)
            for indices, tensor in member.iter_head_probabilities(inputs, self._bf16):
                probabilities = tensor.cpu().numpy()
                means[indices] = probabilities.mean(axis=1)
                batch_indices = pd.Index(indices).get_indexer(input_indices)
                mask = (batch_indices >= 0) & (head_indices >= 0)
                raw[mask] = probabilities[batch_indices[mask], head_indices[mask]]

        population, has_head = self._pool_members(member_means), ~np.isnan(raw[:, 0])
        probabilities = population.probabilities[input_indices]
        temperature = self._seed.annotator_temperature
        probabilities[has_head] = task.apply_temperature(raw[has_head], temperature)
        return np.asarray(probabilities)

    def _pool_members(self, member_probabilities: list[np.ndarray]) -> SeedPredictions:
        task, calibration = self._task, self._seed.calibration
        raw, labels = self._aggregate(task, np.stack(member_probabilities))
        return SeedPredictions(
            calibration.calibrate_probabilities(task, raw),
            labels,
            calibration.predict_disagreement(task, raw),
        )
