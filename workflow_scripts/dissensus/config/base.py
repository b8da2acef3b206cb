"""The base class of the config's sections, and the types of their values."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from dissensus.errors import format_value, format_values, suggest_closest_match
from dissensus.registries.explainers import EXPLAINERS
from dissensus.registries.layouts import LAYOUTS
from dissensus.registries.modes import MODES

SoftLabelKind = Literal["shares", "softmax"]
DeviceChoice = Literal["auto", "cpu", "cuda"]

# The required and the optional keys of one layout or summary back end.
type VariantKeys = tuple[Collection[str], Collection[str]]


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def require_distinct(values: list[Any]) -> list[Any]:
    if duplicates := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{format_values(duplicates)} is listed twice.")
    return values


def _require_directory_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", name):
        raise ValueError(
            f"{format_value(name)} is used as a directory name. Use up to 80 letters, "
            "digits, '-', '_' or '.'."
        )
    return name


def _require_registered(names: Collection[str]) -> AfterValidator:
    def check_name(name: str) -> str:
        if name not in names:
            hint = suggest_closest_match(name, names)
            raise ValueError(f"unknown value {format_value(name)}. {hint}")
        return name

    return AfterValidator(check_name)


Mode = Annotated[str, _require_registered(MODES)]
Layout = Annotated[str, _require_registered(LAYOUTS)]
Explainer = Annotated[str, _require_registered(EXPLAINERS)]
Precision = Literal["auto", "fp32"]


type Many[T] = Annotated[list[T], BeforeValidator(_wrap_in_list), AfterValidator(require_distinct)]
Name = Annotated[str, AfterValidator(_require_directory_name)]
Text = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class ConfigSection(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if unknown := [key for key in values if key not in cls.model_fields]:
            raise UnknownKeysError(
                {key: suggest_closest_match(key, cls.model_fields) for key in unknown}
            )
        # A key with nothing after it, as commenting out a section's lines leaves, is not set.
        return {key: value for key, value in values.items() if value is not None}


class KeyConflictError(ValueError):
    def __init__(self, message: str, config_keys: tuple[str, ...]) -> None:
        super().__init__(message)
        self.config_keys = config_keys


class UnknownKeysError(ValueError):
    def __init__(self, hints: dict[str, str]) -> None:
        self.hints = hints


def check_variant_keys(
    section: ConfigSection, key: str, keys_by_variant: Mapping[str, VariantKeys]
) -> None:
    """Raise ValueError unless `section` has the keys of the variant that `key` selects."""
    variant = getattr(section, key)
    required_keys, optional_keys = map(set, keys_by_variant[variant])
    specific_keys = {name for pair in keys_by_variant.values() for keys in pair for name in keys}
    present_keys = specific_keys & set(section.model_dump(exclude_defaults=True))
    if missing_keys := required_keys - present_keys:
        raise ValueError(f"`{key}: {variant}` requires {format_values(sorted(missing_keys))}.")
    valid_keys = sorted(required_keys | optional_keys)
    if invalid_keys := present_keys.difference(valid_keys):
        raise ValueError(
            f"{format_values(sorted(invalid_keys))} is not valid with `{key}: {variant}`. "
            f"Its own keys are: {format_values(valid_keys) or 'none'}."
        )
