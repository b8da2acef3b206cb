"""Reading YAML so that every scalar means what was typed."""

from pathlib import Path
from typing import Any

import yaml

from dissensus.errors import UserError, format_value


class _StringScalarLoader(yaml.SafeLoader):
    """Leaves scalars as strings for pydantic to parse, so `yes` and `007` stay as they are."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen_keys = set()
        for key, _ in node.value:
            if str(key.value) in seen_keys:
                problem = f"{format_value(key.value)} is set twice. Merge the two entries"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the file's top-level mapping. Raise UserError if it has none, or cannot be parsed."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            content = yaml.load(file, _StringScalarLoader)
    except UnicodeError:
        raise UserError(f"Cannot read {path}: save it as UTF-8.") from None
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read {path}: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict | None):
        raise UserError(f"{path} must hold keys and values, such as `study: {{seeds: [0]}}`.")
    return content or {}
