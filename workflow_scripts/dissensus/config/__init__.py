"""The typed settings with their defaults, and the loading of config files."""

from dissensus.config.base import ConfigSection, DeviceChoice, Mode, SoftLabelKind, UnknownKeysError
from dissensus.config.dataset import (
    MAX_CLASSES,
    DatasetConfig,
    MetadataConfig,
    ReaderConfig,
    normalize_encoding,
)
from dissensus.config.explanation import ExplanationConfig
from dissensus.config.sources import SINGLE_FILE_PART, SPLITS, is_remote
from dissensus.config.study import Config, ReportConfig, StudyConfig
from dissensus.config.summarization import SUMMARY_RUNTIME_KEYS, PretrainedKind, SummarizationConfig
from dissensus.config.training import (
    EnsembleConfig,
    InputColumns,
    ModelConfig,
    RunConfig,
    TrainingConfig,
    WeightRetentionConfig,
)

__all__ = [
    "MAX_CLASSES",
    "SINGLE_FILE_PART",
    "SPLITS",
    "SUMMARY_RUNTIME_KEYS",
    "Config",
    "ConfigSection",
    "DatasetConfig",
    "DeviceChoice",
    "EnsembleConfig",
    "ExplanationConfig",
    "InputColumns",
    "MetadataConfig",
    "Mode",
    "ModelConfig",
    "PretrainedKind",
    "ReaderConfig",
    "ReportConfig",
    "RunConfig",
    "SoftLabelKind",
    "StudyConfig",
    "SummarizationConfig",
    "TrainingConfig",
    "UnknownKeysError",
    "WeightRetentionConfig",
    "is_remote",
    "normalize_encoding",
]
