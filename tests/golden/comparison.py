"""Comparing a stage's output with its golden file, and regenerating that file."""

import json
from itertools import islice

import pytest

# Absolute. float32 kernels for other instruction sets or thread counts differ by a tenth of it.
TOLERANCE = 2e-5
STORED_DIGITS = 7
LINE_LENGTH = 100
MAX_REPORTED_DIFFERENCES = 8


def find_differences(expected, actual, tolerance, location="values"):
    """Yield a message for each difference between two JSON values. Only floats have a tolerance."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        if expected.keys() != actual.keys():
            yield f"{location}: expected the keys {list(expected)}, got {list(actual)}"
        for key in expected:
            if key in actual:
                yield from find_differences(
                    expected[key], actual[key], tolerance, f"{location}[{key!r}]"
                )
    elif isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            yield f"{location}: expected {len(expected)} elements, got {len(actual)}"
        for index, pair in enumerate(zip(expected, actual, strict=False)):
            yield from find_differences(*pair, tolerance, f"{location}[{index}]")
    elif isinstance(expected, float) and isinstance(actual, float):
        if not abs(expected - actual) <= tolerance:  # also true for NaN
            yield f"{location}: expected {expected}, got {actual}"
    elif type(expected) is not type(actual) or expected != actual:
        yield f"{location}: expected {expected!r}, got {actual!r}"


def round_floats(value):
    if isinstance(value, dict):
        return {key: round_floats(element) for key, element in value.items()}
    if isinstance(value, list):
        return [round_floats(element) for element in value]
    return round(value, STORED_DIGITS) if isinstance(value, float) else value


def format_json(value, indent=""):
    """Return `value` as JSON, with each table row or other list of scalars on one line."""
    one_line = json.dumps(value, ensure_ascii=False, allow_nan=False)
    inner_indent = indent + "  "
    if isinstance(value, dict) and len(one_line) > LINE_LENGTH - len(indent):
        lines = [f"{json.dumps(key)}: {format_json(value[key], inner_indent)}" for key in value]
        opening, closing = "{}"
    elif isinstance(value, list) and value and isinstance(value[0], dict | list):
        lines = [format_json(element, inner_indent) for element in value]
        opening, closing = "[]"
    else:
        return one_line
    body = ",\n".join(inner_indent + line for line in lines)
    return f"{opening}\n{body}\n{indent}{closing}"


def write_golden_file(path, versions, values):
    text = format_json({"versions": versions, "values": round_floats(values)})
    path.write_text(text + "\n", encoding="utf-8")


def check_golden_file(path, versions, values, *, regenerate, tolerance=TOLERANCE):
    """Fail unless the file at `path` holds `versions` and `values`, or update it if `regenerate`.

    `versions` starts with the stage that wrote `values`, followed by the stages whose output it
    read. `values` may change only if one of those versions is raised, even with `regenerate`.
    """
    if not path.exists():
        if not regenerate:
            pytest.fail(f"{path.name} does not exist. Run `make golden`.", pytrace=False)
        write_golden_file(path, versions, values)
        return

    stored = json.loads(path.read_text(encoding="utf-8"))
    common_names = versions.keys() & stored["versions"].keys()
    if any(versions[name] < stored["versions"][name] for name in common_names):
        message = f"A version must never decrease: {path.name} has {stored['versions']}"
        pytest.fail(f"{message}, and the library declares {versions}.", pytrace=False)

    differences = list(find_differences(stored["values"], values, tolerance))
    if differences and all(versions[name] == stored["versions"][name] for name in common_names):
        lines = [
            f"The output differs from {path.name} under the same versions, {versions}. "
            f"Differences: {len(differences)}.",
            *(f"  {line}" for line in islice(differences, MAX_REPORTED_DIFFERENCES)),
            "If the change is unintended, fix the code. Otherwise raise the version of "
            f"`{next(iter(versions))}` (or of the earlier stage that changed) in "
            "dissensus/provenance/versions.py, which makes users' stored outputs stale, and run "
            "`make golden`.",
        ]
        pytest.fail("\n".join(lines), pytrace=False)

    if versions == stored["versions"]:
        return
    if regenerate:
        # Equal values stay as stored, so that rounding on another CPU does not show in the diff.
        write_golden_file(path, versions, values if differences else stored["values"])
        return
    message = f"{path.name} has the versions {stored['versions']}, and the library has {versions}."
    if not differences:
        message += (
            " The output is unchanged, and a raised version makes users recompute it: keep the new"
            " version only if the output changes for other inputs or settings."
        )
    pytest.fail(f"{message} To record the new versions, run `make golden`.", pytrace=False)
