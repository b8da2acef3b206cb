"""A job as a rule describes it, and the reasons for which its outputs are stale."""

import json
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from dissensus.errors import UserError
from dissensus.io.digests import hash_text
from dissensus.provenance.fingerprints import Recipe, hash_settings, select_fingerprinted
from dissensus.provenance.records import RecordReader, build_record, find_damaged_file, read_record
from dissensus.provenance.versions import get_stage_version

type NamedPaths = dict[str, Path | list[Path]]

NEW = "it is new"
FORCED = "it was forced"
UNVERIFIED = "results of an earlier release could not be verified"
# The content digest of an input that leaves a job's output as it was before that input existed.
NEUTRAL_DIGEST = "neutral"
# How a message refers to an input, or to a setting whose value is a digest.
DISPLAY_NAMES = {
    "items_table": "the dataset's items",
    "members": "the annotators' votes",
    "pretrained": "the pretrained model",
    "summaries": "the summaries",
    "token_check": "the tokenization of emoji",
    "contents": "the content of the source",
    "names": "the name of the source",
}
MAX_VALUE_LENGTH = 40


@dataclass(frozen=True)
class JobSpec:
    stage: str
    label: str
    settings: dict[str, Any]  # with the marks of `exclude_from_fingerprint`
    inputs: NamedPaths
    outputs: NamedPaths
    obsolete_paths: list[Path]  # earlier outputs to delete when the new ones are complete
    options: dict[str, Any]  # paths and devices of this machine, which shape no output
    threads: int
    results_directory: Path
    log_path: Path

    @classmethod
    def from_arguments(cls, settings_json: str, call_json: str, log_file: str) -> Self:
        """Parse the arguments that a rule passes to run_job.py."""
        call = json.loads(call_json)
        return cls(
            stage=call["stage"],
            label=call["label"],
            settings=json.loads(settings_json),
            inputs=_parse_paths(call["input"]),
            outputs=_parse_paths(call["output"]),
            obsolete_paths=list(map(Path, call["obsolete"])),
            options=call["options"],
            threads=call["threads"],
            results_directory=Path(call["results"]),
            log_path=Path(log_file),
        )

    @cached_property
    def output_paths(self) -> list[Path]:
        return sorted(path for paths in self.outputs.values() for path in list_paths(paths))


def list_paths(paths: Path | list[Path]) -> list[Path]:
    return paths if isinstance(paths, list) else [paths]


def _parse_paths(named_paths: dict[str, str | list[str]]) -> NamedPaths:
    return {
        name: Path(paths) if isinstance(paths, str) else list(map(Path, paths))
        for name, paths in named_paths.items()
    }


def build_recipe(
    job: JobSpec, read: RecordReader = read_record, pending_inputs: Container[str] = ()
) -> Recipe:
    """Return the job's recipe, without `pending_inputs`, whose content is not known yet."""
    input_digests = {
        name: hash_inputs(list_paths(paths), read)
        for name, paths in job.inputs.items()
        if paths and name not in pending_inputs
    }
    neutral_digest = combine_digests([NEUTRAL_DIGEST])
    input_digests = {
        name: value for name, value in input_digests.items() if value != neutral_digest
    }
    settings = select_fingerprinted(job.settings)
    return Recipe(job.stage, get_stage_version(job.stage), settings, input_digests)


def combine_digests(content_digests: list[str]) -> str:
    return hash_text(" ".join(content_digests))


def hash_inputs(paths: list[Path], read: RecordReader = read_record) -> str:
    """Return one digest of the content of `paths`."""
    # An input has no record where --allowed-rules leaves out the rule that makes it.
    records = (read(path) or build_record(path, None) for path in paths)
    return combine_digests([record.content_digest for record in records])


def check_run_is_current(record_path: Path, items_path: Path, settings_digest: str) -> None:
    """Raise UserError if the run was trained on other items or with other settings.

    The scheduler cannot rule that out under --allowed-rules, or where a queued cluster job reads a
    config that was edited in the meantime.
    """
    if (record := read_record(record_path)) is None:
        return
    if (
        record.recipe is None
        or record.recipe.inputs["items_table"] != hash_inputs([items_path])
        or hash_settings(record.recipe.settings) != settings_digest
    ):
        raise UserError(
            f"{record_path.parent} was trained on other data or with other settings than the study "
            "now has, so it is not scored. Run the study again, without --allowed-rules."
        )


def find_stale_causes(
    job: JobSpec, read: RecordReader = read_record, pending_inputs: Container[str] = ()
) -> list[str]:
    """Return why the job must run, whatever `pending_inputs` come to hold. Empty if it need not."""
    records = {path: read(path) for path in job.output_paths}
    if not any(records.values()):
        return [NEW]
    if any(record and record.recipe is None for record in records.values()):
        return [UNVERIFIED]
    expected = build_recipe(job, read, pending_inputs)
    causes = []
    for path, record in records.items():
        if record is None or record.recipe is None:
            causes.append(f"{path.name} is missing")
        elif differences := list(_compare_recipes(record.recipe, expected, pending_inputs)):
            causes += differences
        elif damaged_path := find_damaged_file(path, record):
            state = "has changed" if damaged_path.exists() else "is missing"
            causes.append(f"{damaged_path.relative_to(path.parent)} {state}")
    # Other jobs delete theirs only in passing: retraining is no way to delete weights.
    if job.stage == "remove_obsolete" and any(map(read, job.obsolete_paths)):
        causes.append("there are obsolete outputs")
    return list(dict.fromkeys(causes))


def _compare_recipes(
    stored: Recipe, expected: Recipe, pending_inputs: Container[str]
) -> Iterator[str]:
    if (stored.stage, stored.version) != (expected.stage, expected.version):
        yield f"this release changes the output of {expected.stage}"
    yield from _compare_settings(stored.settings, expected.settings)
    for name in sorted(stored.inputs.keys() | expected.inputs.keys()):
        if name not in pending_inputs and stored.inputs.get(name) != expected.inputs.get(name):
            yield f"{DISPLAY_NAMES.get(name, name)} changed"


def _compare_settings(stored: dict[str, Any], expected: dict[str, Any]) -> Iterator[str]:
    for key in sorted(stored.keys() | expected.keys()):
        old, new = stored.get(key), expected.get(key)
        if old == new and (key in stored) == (key in expected):
            continue
        if key == "mode_version":
            yield "this release changes the mode's model"
        elif key in DISPLAY_NAMES:
            yield f"{DISPLAY_NAMES[key]} changed"
        elif isinstance(old, dict) and isinstance(new, dict) and key != "labels":
            yield from _compare_settings(old, new)
        elif key in stored and key in expected and len(f"{old}{new}") <= MAX_VALUE_LENGTH:
            yield f"`{key}` changed from {json.dumps(old)} to {json.dumps(new)}"
        else:
            yield f"`{key}` changed"
