"""The record beside each output: what it was made from, and which bytes Dissensus wrote.

The record of `DIRECTORY/NAME` is `DIRECTORY/.fingerprints/NAME.json`, so it moves with its output.
"""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from dissensus.errors import UserError
from dissensus.io.atomic import write_atomically
from dissensus.io.digests import FileDigest, digest_files, hash_text, matches_digest
from dissensus.provenance.fingerprints import Recipe

RECORDS_DIRECTORY = ".fingerprints"
RECORD_FORMAT_VERSION = 1
# Planning compares larger files by size, so that it does not read every model on every run.
MAX_PLANNING_HASH_BYTES = 4_000_000


@dataclass(frozen=True)
class OutputRecord:
    recipe: Recipe | None  # None if unknown, which makes the output stale
    content_digest: str  # what the jobs that read the output put in their fingerprints
    files: dict[str, FileDigest]  # as `digest_files` returns them


type RecordReader = Callable[[Path], OutputRecord | None]

# A log grows after it is recorded, so its record only says that Dissensus owns the path.
LOG_RECORD = OutputRecord(None, "", {})


def build_record(
    path: Path, recipe: Recipe | None, content_digest: str | None = None
) -> OutputRecord:
    """Return a record of the files now at `path`. The default content digest is of their bytes."""
    files = digest_files(path)
    return OutputRecord(recipe, content_digest or hash_text(json.dumps(files)), files)


def get_record_path(output_path: Path) -> Path:
    return output_path.parent / RECORDS_DIRECTORY / f"{output_path.name}.json"


def read_record(output_path: Path) -> OutputRecord | None:
    """Return the output's record, or None if it has none that can be parsed."""
    try:
        fields = json.loads(get_record_path(output_path).read_bytes())
        if fields["format_version"] > RECORD_FORMAT_VERSION:
            raise UserError(f"{output_path} was written by a later release. Upgrade Dissensus.")
        recipe = Recipe(**fields["recipe"]) if fields["recipe"] else None
        return OutputRecord(recipe, fields["content_digest"], fields["files"])
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
        return None


def write_record(output_path: Path, record: OutputRecord) -> None:
    fields = {"format_version": RECORD_FORMAT_VERSION, **asdict(record)}
    with write_atomically(get_record_path(output_path)) as temporary_path:
        temporary_path.write_text(json.dumps(fields), encoding="utf-8")


def find_damaged_file(output_path: Path, record: OutputRecord) -> Path | None:
    """Return the first recorded file that is missing or changed."""
    if not output_path.exists():
        return output_path
    for name, digest in record.files.items():
        if not matches_digest(output_path / name, digest, MAX_PLANNING_HASH_BYTES):
            return output_path / name
    return None
