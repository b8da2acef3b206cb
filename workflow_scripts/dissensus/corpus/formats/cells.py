"""Lists and objects inside a cell, and the dotted names that address their fields."""

import ast
import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from dissensus.corpus.formats.file import format_cell
from dissensus.io.text_normalization import normalize_key

MISSING = object()  # the result of `get_field` for an absent field, as opposed to a null one
# Numbers stay strings, so that long ids keep their digits.
JSON_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
# NumPy prints ['a' 'b'], which Python would evaluate as ['ab'].
ADJACENT_STRINGS = re.compile(r"""['"]\s+['"]""")
LIST_ELEMENT = re.compile(r"""'[^']*'|"[^"]*"|\S+""")

_normalize_name = lru_cache(maxsize=2**14)(normalize_key)


def parse_nested(cell: str) -> list[Any] | dict[str, Any] | None:
    """Return the list or object that `cell` holds as JSON or as a Python literal, if any."""
    if not cell.startswith(("[", "{")):
        return None
    value = None
    try:
        value = JSON_DECODER.decode(cell)
    except (ValueError, RecursionError):
        if not ADJACENT_STRINGS.search(cell):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                value = ast.literal_eval(cell)
    return value if isinstance(value, list | dict) else None


def parse_list(cell: str) -> list[Any] | None:
    """Return the list in `cell`, also if it is written as [a, b] or ['a' 'b']."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    if isinstance(value := parse_nested(cell), list):
        return value
    content = cell[1:-1]
    is_comma_separated = "," in content and not ADJACENT_STRINGS.search(content)
    elements = content.split(",") if is_comma_separated else LIST_ELEMENT.findall(content)
    return [element.strip().strip("'\"") for element in elements]


def format_nested(value: Any) -> str:
    """Return a list or an object as JSON, and a scalar as stripped text."""
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    return format_cell(value).strip()


def get_field(value: Any, path: str) -> Any:
    """Return the field of `value` at the dotted `path`, or `MISSING`. Letter case is ignored.

    The field of a list is the list of its elements' fields. A string is parsed as a cell.
    """
    if isinstance(value, str):
        value = parse_nested(value)
    if isinstance(value, list):
        fields = [get_field(element, path) for element in value]
        if all(field is MISSING for field in fields):
            return MISSING
        return [None if field is MISSING else field for field in fields]
    if not isinstance(value, dict):
        return MISSING
    if path in value:
        return value[path]
    path = _normalize_name(path)
    for name, child in value.items():
        key = _normalize_name(str(name))
        if key == path:
            return child
        if path.startswith(f"{key}."):
            field = get_field(child, path[len(key) + 1 :])
            if field is not MISSING:
                return field
    return MISSING
