"""The `summarize` section of a dataset."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from dissensus.config.base import ConfigSection, Count, Precision, Text, check_variant_keys

Backend = Literal["seq2seq", "extractive", "endpoint", "column"]
PretrainedKind = Literal["encoder", "summarizer", "tokenizer"]


# The keys that each back end needs, and the other back-end-specific keys that it understands.
BACKEND_KEYS: dict[str, tuple[set[str], set[str]]] = {
    "seq2seq": (set(), {"checkpoint", "revision", "prompt", "beams", "precision", "batch_size"}),
    "extractive": (set(), set()),
    "endpoint": (
        {"url", "model"},
        {"prompt", "reasoning_tokens", "key_variable", "timeout", "retries", "concurrency"},
    ),
    "column": ({"column"}, set()),
}
# These keys affect how summaries are requested, and not their text.
SUMMARY_RUNTIME_KEYS = {"batch_size", "key_variable", "timeout", "retries", "concurrency"}


class SummarizationConfig(ConfigSection):
    """The keys that determine which texts are summarised, and how."""

    backend: Backend
    budget: Annotated[int, Field(ge=8)] = 400
    threshold: Annotated[int, Field(ge=0)] | None = None
    tokenizer: Text = "FacebookAI/roberta-base"
    if_missing: Literal["stop", "keep"] = "stop"
    scorer: Text = "distilbert/distilroberta-base"
    scorer_layer: Count | None = None
    checkpoint: Text = "facebook/bart-large-cnn"
    revision: Text | None = None
    beams: Count | None = None
    precision: Precision = "auto"
    batch_size: Count = 4
    prompt: str = ""
    url: Text | None = None
    model: Text | None = None
    reasoning_tokens: Annotated[int, Field(ge=0)] = 0
    key_variable: Text | None = None
    timeout: Annotated[float, Field(gt=0)] = 120
    retries: Annotated[int, Field(ge=0)] = 5
    concurrency: Count = 4
    column: Text | None = None

    # Neither message quotes the value, which may be a key in the wrong place.
    @field_validator("url")
    @classmethod
    def _validate_url(cls, url: str) -> str:
        if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d+)?(/[^\s?#]*)?", url):
            raise ValueError(
                "give an address like http://localhost:8080/v1, with no password or query. "
                "A key goes in the environment, under the name in `key_variable`."
            )
        return url.rstrip("/")

    @field_validator("key_variable")
    @classmethod
    def _validate_variable_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError(
                "give the name of an environment variable, in capitals, such as OPENAI_API_KEY. "
                "Keep the key itself out of the config."
            )
        return name

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        check_variant_keys(self, "backend", BACKEND_KEYS)
        if self.effective_threshold < self.budget and self.backend != "column":
            raise ValueError(
                f"`threshold` is {self.threshold}, but a text within the `budget` of {self.budget} "
                "needs no summary. Lower the budget, or raise the threshold."
            )
        return self

    @property
    def effective_threshold(self) -> int:
        """The token count above which a text is summarised: `threshold`, or else `budget`."""
        return self.budget if self.threshold is None else self.threshold

    def get_checkpoint_keys(self) -> dict[PretrainedKind, str]:
        """Return the config key of each checkpoint that the back end and the scores need."""
        keys: dict[PretrainedKind, str] = {"tokenizer": "tokenizer", "encoder": "scorer"}
        if self.backend == "seq2seq":
            keys["summarizer"] = "checkpoint"
        return keys

    def dump_output_settings(self) -> dict[str, Any]:
        """Return the settings that shape the summaries, without the runtime keys."""
        backend_keys = set().union(*BACKEND_KEYS[self.backend]) - SUMMARY_RUNTIME_KEYS
        keys = backend_keys | {"backend", "budget", "tokenizer", "if_missing"}
        return self.model_dump(include=keys, exclude_none=True) | {
            "threshold": self.effective_threshold
        }
