"""The description of a trained model, whether it is in a results directory or in an export."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dissensus.config import InputColumns, ReaderConfig
from dissensus.scoring.calibration import Calibration
from dissensus.tasks import TaskKind


@dataclass(frozen=True)
class SeedModel:
    """The field names are the keys of an entry of `seeds` in `dissensus.json`."""

    seed: int
    weights: Path  # the directory of the model, or of an ensemble's members
    calibration: Calibration
    collapsed: bool
    annotator_temperature: float  # calibrates an annotator's head or member


@dataclass(frozen=True)
class DevGrades:
    """The seeds' mean prediction for each dev item that has a hard label, by confidence."""

    confidences: list[float]
    is_correct: list[bool]


@dataclass(frozen=True)
class Bundle:
    """The field names, except `pseudonyms`, are keys of `dissensus.json`."""

    classes: list[str]
    task_kind: TaskKind
    columns: InputColumns
    reader: ReaderConfig | None  # how the training file was read; None if that is not recorded
    origin: dict[str, Any]  # dataset, model, mode, and the pretrained checkpoint and revision
    seeds: list[SeedModel]
    dev_grades: DevGrades | None  # None in an export of a release before 0.6
    annotators: list[str]  # the pseudonyms of the dataset's annotators
    pseudonyms: dict[str, str]  # by normalized annotator id; an export has none
