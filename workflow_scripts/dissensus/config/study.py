"""The top level of a config. The default study is in config.yaml."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    Field,
)

from dissensus.config.base import ConfigSection, DeviceChoice, Many, Mode, Name, Seed, Text
from dissensus.config.dataset import DatasetConfig
from dissensus.config.explanation import DEFAULT_EXPLAINED_MODES, ExplanationConfig
from dissensus.config.training import (
    EnsembleConfig,
    ModelConfig,
    TrainingConfig,
    WeightRetentionConfig,
)
from dissensus.registries.modes import MODES


def _require_pair(values: list[str]) -> list[str]:
    if len(set(values)) != 2 or len(values) != 2:
        raise ValueError("give two different approaches, as in [a/ensemble, b/ensemble].")
    return values


class StudyConfig(ConfigSection):
    datasets: Annotated[Many[Name], Field(min_length=1)]
    models: Annotated[Many[Name], Field(min_length=1)]
    modes: Annotated[Many[Mode], Field(min_length=1)]
    seeds: Annotated[Many[Seed], Field(min_length=1)]


class ReportConfig(ConfigSection):
    text: bool = True


class Config(ConfigSection):
    study: StudyConfig
    datasets: dict[Name, DatasetConfig] = {}
    models: dict[Name, ModelConfig] = {}
    training: TrainingConfig = TrainingConfig()
    ensemble: EnsembleConfig = EnsembleConfig()
    compare: list[Annotated[list[Text], AfterValidator(_require_pair)]] = []
    explain: ExplanationConfig = ExplanationConfig()
    report: ReportConfig = ReportConfig()
    keep_weights: WeightRetentionConfig = WeightRetentionConfig()
    checkpoint_minutes: Annotated[float, Field(gt=0)] = 10
    device: DeviceChoice = "auto"
    results: Annotated[str, Field(pattern="^[^{}]+$")] = "results"  # braces would be wildcards
    mirror: Text | None = None

    @property
    def explained_modes(self) -> list[Mode]:
        """The study's modes that `explain.modes` lists, or its only mode, if they keep weights."""
        modes = [mode for mode in self.study.modes if mode in self.explain.modes]
        if len(self.study.modes) == 1 and self.study.modes[0] not in DEFAULT_EXPLAINED_MODES:
            modes = self.study.modes
        return [
            mode
            for mode in modes
            if any(self.keeps_weights(mode, seed) for seed in self.study.seeds)
        ]

    def keeps_weights(self, mode: str, seed: int) -> bool:
        if MODES[mode].has_members and not self.ensemble.keep_members:
            return False
        return self.keep_weights.includes_run(mode, seed)
