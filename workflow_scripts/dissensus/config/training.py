"""The sections that shape training, and the resolved settings of one run."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    ValidationError,
    WrapValidator,
)

from dissensus.config.base import (
    ConfigSection,
    Count,
    Many,
    Mode,
    Precision,
    Seed,
    SoftLabelKind,
    Text,
)
from dissensus.errors import format_value
from dissensus.registries.task_kinds import TaskKind


def _validate_rate(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value)
    except ValidationError:
        raise ValueError(
            f"should be a finite number above 0, such as 5e-5, or 'auto', "
            f"not {format_value(value)}."
        ) from None


Rate = Annotated[Annotated[float, Field(gt=0)] | Literal["auto"], WrapValidator(_validate_rate)]


class TrainingConfig(ConfigSection):
    epochs: Count = 3
    batch_size: Count = 16
    learning_rate: Rate = "auto"  # of the top layer
    embedding_rate: Rate = "auto"  # a multiple of `learning_rate`, as is `head_rate`
    head_rate: Rate = "auto"
    warmup: Annotated[float, Field(ge=0)] = 0.1  # below 1 a share of the steps, else steps
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    max_grad_norm: Annotated[float, Field(gt=0)] = 1.0
    patience: Count = 3
    best_by: Literal["cross_entropy", "macro_f1"] = "cross_entropy"
    max_length: Annotated[int, Field(ge=8)] = 512
    soft_labels: SoftLabelKind = "shares"
    precision: Precision = "auto"


class ModelConfig(TrainingConfig):
    checkpoint: Text
    revision: Text | None = None


class EnsembleConfig(ConfigSection):
    min_votes: Count = 50
    max_members: Annotated[int, Field(ge=2)] | Literal["all"] = 20
    keep_members: bool = False


class WeightRetentionConfig(ConfigSection):
    """A run keeps its weights if it is in both lists. A list that is not set includes every run."""

    modes: Many[Mode] | None = None
    seeds: Many[Seed] | None = None

    def includes_run(self, mode: str, seed: int) -> bool:
        return (self.modes is None or mode in self.modes) and (
            self.seeds is None or seed in self.seeds
        )


class InputColumns(ConfigSection):
    """The source's columns that make up a model's input."""

    text: str | None = None  # a lewidi file names its own
    context: list[str] = []
    prefix: list[str] = []
    id: str | None = None
    summarized: bool = False  # whether the model read summaries of the long texts


class RunConfig(ConfigSection):
    """The resolved settings of one fine-tuning job."""

    dataset: str
    model: str
    mode: Mode
    seed: int
    task_kind: TaskKind = "categorical"
    training: TrainingConfig = TrainingConfig()
    keep_members: bool = False
    keep_weights: bool = True
    columns: InputColumns | None = None
