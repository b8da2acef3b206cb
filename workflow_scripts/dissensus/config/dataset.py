"""An entry of `datasets`: where the votes are, and how they are read."""

import codecs
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from dissensus.config.base import (
    ConfigSection,
    Count,
    KeyConflictError,
    Layout,
    Many,
    Name,
    Seed,
    Text,
    check_variant_keys,
    require_distinct,
)
from dissensus.config.sources import (
    ITEMS_PART,
    SINGLE_FILE_PART,
    TRAITS_PART,
    expand_source,
    get_file_names,
    get_part_split,
    is_remote,
)
from dissensus.config.summarization import (
    SummarizationConfig,
)
from dissensus.errors import format_value, format_values
from dissensus.io.text_normalization import normalize_key, normalize_label
from dissensus.registries.layouts import LAYOUTS
from dissensus.registries.task_kinds import CLASS_SEPARATOR, TaskKind

MAX_CLASSES = 100
EXCLUSIVE_KEYS = (
    ("multi_label", "order"),
    ("annotator_per_file", "annotator"),
    ("merge_duplicates", "id"),
)
Sha256 = Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$"), AfterValidator(str.lower)]


def normalize_encoding(name: str) -> str:
    """Return the codec's canonical name, or raise ValueError if there is no such codec."""
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{format_value(name)} is no encoding. Try cp1252 or utf-16.") from None
    name = codecs.lookup(name).name
    return "utf-8-sig" if name == "utf-8" else name  # which also reads a byte-order mark


class ReaderConfig(ConfigSection):
    """The keys that determine how a dataset's files become its items and votes."""

    layout: Layout
    id: Text | None = None
    text: Text | None = None
    context: Many[Text] = []
    prefix: Many[Text] = []
    annotator: Text | None = None
    label: Text | None = None
    votes: Many[Text] = []
    slots: bool = False
    labels: dict[Text, Many[Text]] = {}
    not_votes: Many[Text] = []
    order: Many[Text] = []
    split: Text | None = None
    group: Text | None = None
    split_seed: Seed = 0
    ties: Literal["keep", "drop"] = "keep"
    encoding: Annotated[str, AfterValidator(normalize_encoding)] = "utf-8-sig"
    quotes: bool = True
    sheet: Text | None = None
    header_rows: Annotated[int, Field(ge=1, le=2)] = 1
    items_id: Text | None = None
    annotator_per_file: bool = False
    merge_duplicates: bool = False
    multi_label: bool = False
    label_separator: Text | None = None
    empty_labels: Many[str] = []
    skip: dict[Text, Many[str]] = {}
    conflicting_votes: Literal["drop", "first", "last"] = "drop"
    exclude_annotators: Many[Text] = []
    candidate_annotators: Many[Text] = []

    @property
    def task_kind(self) -> TaskKind:
        if self.multi_label:
            return "multi_label"
        return "ordinal" if self.order else "categorical"

    @field_validator("labels")
    @classmethod
    def _normalize_labels(cls, labels: dict[str, list[str]]) -> dict[str, list[str]]:
        if labels and not 2 <= len(labels) <= MAX_CLASSES:
            raise ValueError(f"name between 2 and {MAX_CLASSES} classes, not {len(labels)}.")
        return {name: sorted(set(map(normalize_label, raw))) for name, raw in labels.items()}

    @field_validator("not_votes", "empty_labels")
    @classmethod
    def _normalize_values(cls, values: list[str]) -> list[str]:
        return sorted(set(map(normalize_label, values)))

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        keys = {name: (spec.required_keys, spec.optional_keys) for name, spec in LAYOUTS.items()}
        check_variant_keys(self, "layout", keys)
        value_lists = (*self.labels.values(), self.not_votes, self.empty_labels)
        value_counts = Counter(value for values in value_lists for value in values)
        if duplicates := [value for value, count in value_counts.items() if count > 1]:
            raise KeyConflictError(
                f"{format_values(duplicates)} has two meanings in `labels`, `not_votes` and "
                "`empty_labels`.",
                ("labels", "not_votes"),
            )
        require_distinct([normalize_label(name) for name in self.labels])
        require_distinct([normalize_label(name) for name in self.order])
        roles = [
            self.text,
            self.annotator,
            self.label if LAYOUTS[self.layout].has_row_per_vote else None,
        ]
        require_distinct([normalize_key(name) for name in (*roles, *self.votes) if name])
        return self

    @model_validator(mode="after")
    def _check_exclusive_keys(self) -> Self:
        for keys in EXCLUSIVE_KEYS:
            if all(getattr(self, key) for key in keys):
                raise KeyConflictError("set either `{}` or `{}`, not both.".format(*keys), keys)
        if (self.label_separator or self.empty_labels) and not self.multi_label:
            raise KeyConflictError(
                "`label_separator` and `empty_labels` require `multi_label: true`.",
                ("multi_label",),
            )
        if self.multi_label and any(CLASS_SEPARATOR in name for name in self.labels):
            raise ValueError(f"with `multi_label`, no class name may contain {CLASS_SEPARATOR!r}.")
        names = [*self.exclude_annotators, *self.candidate_annotators]
        require_distinct(list(map(normalize_key, names)))
        return self


class MetadataConfig(ConfigSection):
    """The columns that describe items and annotators. Training reads none of them."""

    slices: Many[Text] = []
    traits: Many[Text] = []
    traits_file: Text | None = None
    traits_id: Text | None = None
    unknown_traits: Many[Text] = []


class DatasetConfig(ReaderConfig, MetadataConfig):
    items_file: Text | None = None
    source: dict[str, Text]  # by part; see `expand_source`
    file_name: Name | None = None
    sha256: dict[Text, Sha256] = {}
    synthetic: bool = False
    citation: str = ""
    obtain: str = ""  # how to get a source that cannot be downloaded
    reported: dict[Literal["items", "votes", "annotators"], Count] = {}
    summarize: SummarizationConfig | None = None
    replacement_epsilon: Annotated[float, Field(ge=0, lt=1)] = 0.1

    @field_validator("summarize", mode="before")
    @classmethod
    def _parse_off(cls, values: Any) -> Any:
        if str(values).lower() in ("off", "false", "no", "none"):
            return None
        if not isinstance(values, dict | SummarizationConfig):
            raise ValueError("give keys, such as {backend: extractive}, or the word off.")
        return values

    @field_validator("source", mode="before")
    @classmethod
    def _expand_source(cls, source: Any, info: ValidationInfo) -> dict[str, str]:
        return expand_source(source, [info.data.get("items_file"), info.data.get("traits_file")])

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.split and SINGLE_FILE_PART not in map(get_part_split, self.source):
            raise KeyConflictError("`split` is not valid with a `source` by split.", ("split",))
        if self.file_name and SINGLE_FILE_PART not in self.source:
            raise ValueError("`file_name` is for a source that is one file.")
        if self.items_id and not self.items_file:
            raise KeyConflictError("`items_id` requires `items_file`.", ("items_file",))
        if self.items_file and not self.text:
            raise KeyConflictError("set `text` to the column of `items_file`.", ("text",))
        if self.items_file and not self.id and "id" in LAYOUTS[self.layout].optional_keys:
            raise KeyConflictError(
                "set `id` to the column of `source` that refers to `items_file`.", ("id",)
            )
        names = self.get_file_names()
        remote = [names[part] for part, location in self.locations.items() if is_remote(location)]
        if unknown := set(self.sha256) - set(remote):
            raise ValueError(
                f"`sha256` is keyed by a download's file name, and "
                f"{format_values(sorted(unknown))} "
                f"is not one. The downloads are: {format_values(remote) or 'none'}."
            )
        return self

    @model_validator(mode="after")
    def _check_traits(self) -> Self:
        personal_columns = set(map(normalize_key, [self.annotator or "", *self.traits]))
        if personal_slices := [
            column for column in self.slices if normalize_key(column) in personal_columns
        ]:
            raise ValueError(
                f"{format_values(personal_slices)} describes annotators, so a slice would show "
                "individuals. Remove it from `slices`: the report has scores by annotator "
                "and by trait."
            )
        if (self.traits_file or self.traits_id) and not (self.traits_file and self.traits):
            raise ValueError("a file of traits needs both `traits_file` and `traits`, its columns.")
        layout = LAYOUTS[self.layout]
        has_annotators = self.annotator or self.annotator_per_file or layout.has_row_per_annotator
        if (
            self.traits
            and not self.traits_file
            and not (has_annotators and layout.has_row_per_vote)
        ):
            raise ValueError(
                "`traits` needs an `annotator` column beside them, or a `traits_file`."
            )
        return self

    @property
    def locations(self) -> dict[str, str]:
        """The path or URL of every file by part: the source, `items_file` and `traits_file`."""
        others = {ITEMS_PART: self.items_file, TRAITS_PART: self.traits_file}
        return self.source | {part: location for part, location in others.items() if location}

    def get_file_names(self) -> dict[str, str]:
        """Return the name of each part of `locations`. Its suffix determines the format."""
        names = get_file_names(self.locations)
        if self.file_name and is_remote(self.source[SINGLE_FILE_PART]):
            names[SINGLE_FILE_PART] = self.file_name
        return names
