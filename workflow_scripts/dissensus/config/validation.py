"""The checks that span several sections or the file system, and the wording of config errors."""

import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from dissensus.config import Config, UnknownKeysError, is_remote
from dissensus.config.base import KeyConflictError
from dissensus.config.sources import KEYS_BY_PART
from dissensus.errors import format_value, suggest_closest_match
from dissensus.registries.modes import MODES

HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def find_config_problems(config: Config) -> list[str]:
    """Return a "key: problem" line for each error that a single section cannot detect."""
    return [
        *_find_undefined_names(config),
        *_find_missing_paths(config),
        *_find_explanation_problems(config),
    ]


def list_checkpoints(config: Config) -> Iterator[tuple[str, str]]:
    """Yield the config key and the value of each hub name or directory that the study needs."""
    for name, model in config.models.items():
        if name in config.study.models:
            yield f"models.{name}.checkpoint", model.checkpoint
    for name, dataset in config.datasets.items():
        if name in config.study.datasets and dataset.summarize:
            for key in dataset.summarize.get_checkpoint_keys().values():
                yield f"datasets.{name}.summarize.{key}", getattr(dataset.summarize, key)


def list_local_files(config: Config) -> Iterator[tuple[str, str, Path]]:
    """Yield the dataset, the key and the path of each local data file of the study."""
    for name, dataset in config.datasets.items():
        if name not in config.study.datasets:
            continue
        for part, location in dataset.locations.items():
            if not is_remote(location):
                yield name, KEYS_BY_PART.get(part, "source"), Path(location).expanduser()


def _find_undefined_names(config: Config) -> Iterator[str]:
    for section, catalogue in (("datasets", config.datasets), ("models", config.models)):
        for name in getattr(config.study, section):
            if name not in catalogue:
                problem = f"{format_value(name)} is not defined under `{section}`"
                yield f"study.{section}: {problem}. {suggest_closest_match(name, catalogue)}"
    approaches = [f"{model}/{mode}" for model in config.study.models for mode in config.study.modes]
    for name in (name for pair in config.compare for name in pair if name not in approaches):
        hint = suggest_closest_match(name, approaches)
        yield f"compare: {format_value(name)} is not a model/mode of `study`. {hint}"


def _find_missing_paths(config: Config) -> Iterator[str]:
    for name, key, path in list_local_files(config):
        if not path.is_file():
            remedy = config.datasets[name].obtain
            yield f"datasets.{name}.{key}: there is no file {path.absolute()}. {remedy}".strip()
    directories = [pair for pair in list_checkpoints(config) if not HUB_NAME.fullmatch(pair[1])]
    if config.mirror:
        directories.append(("mirror", config.mirror))
    for key, location in directories:
        if not (path := Path(location).expanduser()).is_dir():
            yield f"{key}: there is no directory {path.absolute()}."


def _find_explanation_problems(config: Config) -> Iterator[str]:
    """Yield the errors that would otherwise appear only after training."""
    explain = config.explain
    for name in set(explain.ids) - set(config.datasets):
        hint = suggest_closest_match(name, config.datasets)
        yield f"explain.ids: {format_value(name)} is not a dataset. {hint}"
    requested_modes = [mode for mode in config.study.modes if mode in explain.modes]
    has_members = any(MODES[mode].has_members for mode in requested_modes)
    if has_members and not config.ensemble.keep_members:
        yield "explain.modes: to explain an ensemble, set `ensemble.keep_members: true`."
    has_two_modes = len(config.explained_modes) == 2
    if explain.select == "modes_differ" and not (has_two_modes and explain.runs == "best_on_dev"):
        yield (
            "explain.select: modes_differ needs `runs: best_on_dev`, and two modes that are in "
            "both `explain.modes` and `study.modes`."
        )


def format_validation_error(error: ValidationError) -> list[str]:
    """Return a "key: problem" line for each invalid key."""
    lines_by_key: dict[str, str] = {}
    for detail in error.errors():
        for key, problem in _describe_error(detail):
            # A value that fits no branch of a union has an error for each. The first suffices.
            lines_by_key.setdefault(key, f"{key}: {problem}")
    return list(lines_by_key.values())


def list_conflicting_keys(error: ValidationError) -> tuple[str, ...]:
    causes = (detail.get("ctx", {}).get("error") for detail in error.errors())
    return tuple(
        key for cause in causes if isinstance(cause, KeyConflictError) for key in cause.config_keys
    )


def _describe_error(detail: ErrorDetails) -> Iterator[tuple[str, str]]:
    # Pydantic's locations also hold list indices and the branches of a union.
    keys = [
        part
        for part in detail["loc"]
        if isinstance(part, str) and not re.search(r"\[|^constrained", part)
    ]
    key, context, value = ".".join(keys), detail.get("ctx", {}), detail["input"]
    cause = context.get("error")
    if isinstance(cause, UnknownKeysError):
        for unknown_key, hint in cause.hints.items():
            yield ".".join([*keys, str(unknown_key)]), f"unknown key. {hint}"
    elif isinstance(cause, ValueError):
        yield key, str(cause)
    elif detail["type"] == "literal_error":
        hint = suggest_closest_match(value, re.findall(r"'([^']+)'", context["expected"]))
        yield key, f"unknown value {format_value(value)}. {hint}"
    elif detail["type"] == "missing":
        yield key, "this key is required."
    elif detail["type"] in ("model_type", "dict_type"):
        yield key, f"expected keys and values, not {format_value(value)}."
    elif detail["type"] == "too_short":
        yield key, "list at least one."
    elif value is None:
        yield key, "a value is missing. If you mean the word null, put it in quotes."
    else:
        yield key, f"{re.sub('^(Input|String) ', '', detail['msg'])}, not {format_value(value)}."
