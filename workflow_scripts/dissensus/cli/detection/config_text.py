"""Formats a proposed study config as commented YAML."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from dissensus.cli.detection.columns import DatasetEntry
from dissensus.config.loading import load_config
from dissensus.registries.layouts import LAYOUTS

DEFAULT_MODEL = "minilm"
DEFAULT_MODEL_COMMENT = "minilm reads English only. For other languages, take multilingual-minilm."
MAX_INLINE_LENGTH = 300  # a longer list has a line per element
# In the order in which the keys are written. Other keys follow them.
KEY_COMMENTS = {
    "source": "",
    "annotator_per_file": "each file is one annotator's",
    "items_file": "has the texts",
    "layout": "",
    "id": "rows that share it are one item",
    "items_id": "",
    "merge_duplicates": "equal texts are one item",
    "text": "what was judged",
    "context": "read after the text, and cut first",
    "prefix": "read before the text, and never cut",
    "split": "",
    "group": "items that share it stay in one split",
    "annotator": "",
    "label": "",
    "votes": "",
    "labels": "each class, and the values that count for it",
    "order": "a rating scale, lowest first",
    "multi_label": "a vote is a set of classes",
    "label_separator": "",
    "skip": "the votes of rows with these values are set aside",
    "questions": "each is a dataset",
}


def format_config(
    name: str, entry: DatasetEntry, model: str | None, obstacles: Mapping[str, str]
) -> str:
    """Return the config. `obstacles` has the reason for each mode that it omits."""
    layout = LAYOUTS[entry["layout"]]
    modes = [mode for mode in load_config().study.modes if mode not in obstacles]
    model_comment = f"{DEFAULT_MODEL} cannot read these texts" if model else DEFAULT_MODEL_COMMENT
    lines = [
        "# Proposed by `dissensus init`. Check the columns, then start it with `dissensus run`.",
        "study:",
        f"  datasets: {format_yaml_value([name])}",
        f"  models: [{model or DEFAULT_MODEL}]  # {model_comment}",
        f"  modes: {format_yaml_value(modes)}",
    ]
    if entry.keys() & {"annotator", "annotator_per_file"}:
        lines.append("  # Add annotator_heads for every annotator's view at the cost of one run.")
    lines += [f"  # Without {mode}: {reason}." for mode, reason in obstacles.items()]
    lines += ["", "datasets:", f"  {format_yaml_value(name)}:"]
    lines += _iter_entry_lines(entry, "    ", KEY_COMMENTS | {"layout": layout.description})
    if "slots" in layout.optional_keys and "slots" not in entry:
        lines.append("    # slots: true  # if a column is not always the same person")
    if not entry.keys() & {"labels", "questions", "multi_label"}:
        lines.append(
            "    # labels: {toxic: [3, 4, 5], fine: [1, 2]}  # to join values into classes"
        )
    return "\n".join(lines) + "\n"


def format_yaml_value(value: Any) -> str:
    """Return `value` as one line of flow-style YAML."""
    # Only the double-quoted style escapes line breaks and control characters.
    style = '"' if re.search(r"\\[nrxu]", repr(value)) else None
    options: Any = {"allow_unicode": True, "sort_keys": False, "width": 2**20}
    # Inside a list, because a top-level scalar is followed by a document end marker.
    text: str = yaml.safe_dump([value], default_flow_style=True, default_style=style, **options)
    return text.strip()[1:-1]


def _iter_entry_lines(
    entry: DatasetEntry, indent: str, comments: Mapping[str, str]
) -> Iterator[str]:
    for key in dict.fromkeys([*(key for key in comments if key in entry), *entry]):
        value = entry[key]
        comment = f"  # {comments[key]}" if comments.get(key) else ""
        text = format_yaml_value(value)
        if not isinstance(value, dict) and not (
            isinstance(value, list) and len(text) > MAX_INLINE_LENGTH
        ):
            yield f"{indent}{key}: {text}{comment}"
            continue
        yield f"{indent}{key}:{comment}"
        for element in value:
            line = f"{indent}  {format_yaml_value(element)}"
            if isinstance(value, list):
                yield f"{indent}  - {format_yaml_value(element)}"
            elif key == "questions":
                yield f"{line}:"
                yield from _iter_entry_lines(value[element], f"{indent}    ", comments)
            else:
                yield f"{line}: {format_yaml_value(value[element])}"
