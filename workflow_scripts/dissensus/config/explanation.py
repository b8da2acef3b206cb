"""The `explain` section."""

from typing import Annotated, Literal

from pydantic import (
    Field,
)

from dissensus.config.base import ConfigSection, Count, Explainer, Many, Mode, Name, Precision, Text
from dissensus.registries.explainers import DEFAULT_EXPLAINERS

DEFAULT_EXPLAINED_MODES = ("majority_vote", "multi_perspective")


class ExplanationConfig(ConfigSection):
    items: Annotated[int, Field(ge=0)] = 5
    select: Literal["least_confident", "modes_differ", "people_split"] = "least_confident"
    ids: dict[Name, Many[Text]] = {}  # by dataset, in place of `items` and `select`
    runs: Literal["best_on_dev", "most_confident"] = "best_on_dev"
    modes: Many[Mode] = list(DEFAULT_EXPLAINED_MODES)
    methods: Annotated[Many[Explainer], Field(min_length=1)] = list(DEFAULT_EXPLAINERS)
    seeds: Count = 2
    entropy: bool = True
    lime_samples: Annotated[int, Field(ge=50, le=100_000)] = 600
    shap_evaluations: Annotated[int, Field(ge=10)] = 500
    precision: Precision = "auto"
