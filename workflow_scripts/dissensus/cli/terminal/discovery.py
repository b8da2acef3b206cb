"""Detection of study configs that `dissensus run` would ignore in favour of the example."""

import re
import shlex
from pathlib import Path

from dissensus.config import StudyConfig
from dissensus.config.loading import WORKFLOW_DIRECTORY, load_config
from dissensus.config.yaml_files import read_yaml
from dissensus.errors import UserError, format_values

MAX_CONFIG_BYTES = 2**20


def check_no_config_is_ignored(directory: Path) -> None:
    """Raise `UserError` if `directory` contains a study config."""
    paths = [path for path in sorted(directory.iterdir()) if is_study_config(path)]
    if paths:
        study_path = shlex.quote(str(paths[0]))
        example_path = shlex.quote(str(WORKFLOW_DIRECTORY / "config.yaml"))
        raise UserError(
            "Without --configfile or study.yaml, the bundled example would run instead of "
            f"{format_values(paths, 5)}. Pass `--configfile {study_path}`, or "
            f"`--configfile {example_path}` to run the example."
        )


def is_study_config(path: Path) -> bool:
    """Return whether `path` is a user's study config, valid or not."""
    if path.suffix.lower() not in (".yaml", ".yml") or path.name.startswith("."):
        return False
    if path.name == "config.yaml" and (path.parent / "workflow_scripts/dissensus").is_dir():
        return False  # a checkout's defaults
    try:
        if not path.is_file() or path.stat().st_size > MAX_CONFIG_BYTES:
            return False
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return False
    try:
        content = read_yaml(path)
    except UserError:
        study_key = rf"^study:[\s{{]+({'|'.join(StudyConfig.model_fields)}):"
        return re.search(study_key, text, re.MULTILINE) is not None
    study, datasets = content.get("study"), content.get("datasets")
    if isinstance(study, dict) and study.keys() & StudyConfig.model_fields.keys():
        return True
    entries = datasets.values() if isinstance(datasets, dict) else ()
    if any(isinstance(entry, dict) and {"source", "layout"} <= entry.keys() for entry in entries):
        return True
    # Other tools also have keys such as `training` and `models`, so the schema decides.
    return any(content.values()) and _is_valid_config(path)


def _is_valid_config(path: Path) -> bool:
    try:
        load_config([path])
    except UserError:
        return False
    return True
