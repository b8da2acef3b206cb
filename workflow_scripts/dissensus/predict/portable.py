"""Removal of absolute paths from a model's metadata, since they disclose local directories."""

import json
import re
from pathlib import Path, PureWindowsPath
from typing import Any

ABSOLUTE_PATH = re.compile(r"/[^/]|~\w*/|[A-Za-z]:[\\/]")
# The values of these keys are labels or tokens, whatever they look like.
TEXT_KEY = re.compile(r"id2label|annotators|classes|.*token(s|s_decoder)?|chat_template")


def strip_checkpoint_directory(origin: dict[str, Any]) -> dict[str, Any]:
    """Return `origin` with only the name of a checkpoint that is an absolute path."""
    if not ABSOLUTE_PATH.match(origin["checkpoint"]):
        return origin
    return origin | {"checkpoint": PureWindowsPath(origin["checkpoint"]).name}  # either separator


def remove_absolute_paths(config_path: Path) -> None:
    """Drop the keys of a JSON config whose values are absolute paths, such as `_name_or_path`."""
    config = json.loads(config_path.read_bytes())
    if (cleaned := _drop_paths(config)) != config:
        config_path.write_text(json.dumps(cleaned, indent=2) + "\n", encoding="utf-8")


def _drop_paths(value: Any) -> Any:
    if isinstance(value, list):
        return [_drop_paths(item) for item in value if not _is_absolute_path(item)]
    if not isinstance(value, dict):
        return value
    return {
        key: item if TEXT_KEY.fullmatch(key) else _drop_paths(item)
        for key, item in value.items()
        if TEXT_KEY.fullmatch(key) or not _is_absolute_path(item)
    }


def _is_absolute_path(value: Any) -> bool:
    return isinstance(value, str) and ABSOLUTE_PATH.match(value) is not None
