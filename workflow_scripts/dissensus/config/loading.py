"""From config files and the built-in catalogues to one validated, resolved Config."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dissensus.config import Config, ModelConfig
from dissensus.config.questions import expand_questions
from dissensus.config.validation import (
    find_config_problems,
    format_validation_error,
    list_conflicting_keys,
)
from dissensus.config.yaml_files import read_yaml
from dissensus.errors import UserError

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# The directory of the Snakefile: inside the package when it is installed, else the checkout.
WORKFLOW_DIRECTORY = PACKAGE_DIRECTORY / "bundled"
if not WORKFLOW_DIRECTORY.is_dir():
    WORKFLOW_DIRECTORY = PACKAGE_DIRECTORY.parents[1]
RESOURCES_DIRECTORY = WORKFLOW_DIRECTORY / "resources"

type Entry = dict[str, Any]


def load_config(files: Iterable[Path] = (), overrides: Mapping[str, Any] | None = None) -> Config:
    """Return the default study with `files`, then `overrides`, merged in as Snakemake would."""
    values: Entry = {}
    for layer in (*map(read_yaml, (WORKFLOW_DIRECTORY / "config.yaml", *files)), overrides or {}):
        values = _merge_recursively(values, layer)
    datasets = read_yaml(RESOURCES_DIRECTORY / "datasets.yaml")
    models = read_yaml(RESOURCES_DIRECTORY / "models.yaml")
    values["datasets"] = _extend_catalogue(datasets, values.get("datasets"), _merge_dataset_entry)
    values = expand_questions(values)
    values["models"] = _extend_catalogue(models, values.get("models"), _merge_model_entry)
    try:
        config = Config.model_validate(values)
    except ValidationError as error:
        problems = format_validation_error(error)
        raise UserError(
            _join_problems(problems), config_keys=list_conflicting_keys(error)
        ) from None
    if problems := find_config_problems(config):
        raise UserError(_join_problems(problems))
    return config.model_copy(update={"models": _resolve_models(config, models.values())})


def _join_problems(problems: list[str]) -> str:
    return "\n  ".join(["The config has errors:", *problems])


def _resolve_models(config: Config, built_in_entries: Iterable[Entry]) -> dict[str, ModelConfig]:
    """Merge each checkpoint's built-in recipe, then `training`, then the model's own entry."""
    recipes = {entry["checkpoint"]: entry for entry in built_in_entries}
    shared_values = config.training.model_dump(exclude_unset=True)
    return {
        name: ModelConfig(
            **recipes.get(model.checkpoint, {})
            | shared_values
            | model.model_dump(exclude_unset=True)
        )
        for name, model in config.models.items()
    }


def _merge_recursively(base: Entry, layer: Mapping[str, Any]) -> Entry:
    merged = dict(base)
    for key, value in layer.items():
        if isinstance(base.get(key), dict) and isinstance(value, Mapping | None):
            merged[key] = _merge_recursively(base[key], value or {})
        else:
            merged[key] = value
    return merged


def _extend_catalogue(
    catalogue: Entry, user_entries: Any, merge_entry: Callable[[Entry, Entry], Entry]
) -> Any:
    """Return the built-in entries merged with the user's. Validation reports malformed ones."""
    if not isinstance(user_entries, dict | None):
        return user_entries
    entries = dict.fromkeys(catalogue) | (user_entries or {})
    for name, entry in entries.items():
        if isinstance(entry, dict | None):
            entries[name] = merge_entry(catalogue.get(name, {}), entry or {})
    return entries


def _merge_dataset_entry(built_in: Entry, entry: Entry) -> Entry:
    if "layout" in entry:
        return entry
    if "source" in entry:
        source_keys = ("sha256", "file_name", "obtain")
        built_in = {key: value for key, value in built_in.items() if key not in source_keys}
    elif isinstance(built_in.get("source"), str):
        built_in = built_in | {"source": built_in["source"].format(resources=RESOURCES_DIRECTORY)}
    return built_in | entry


def _merge_model_entry(built_in: Entry, entry: Entry) -> Entry:
    # Only the checkpoint, since the built-in recipe ranks below the user's `training`.
    return {"checkpoint": built_in.get("checkpoint")} | entry
