"""The commit that a study first resolved for each hub model, and stays on."""

from pathlib import Path

from dissensus.io.atomic import write_atomically
from dissensus.io.digests import hash_text
from dissensus.provenance.records import RECORDS_DIRECTORY


def hash_pretrained(revision: str, output_version: int) -> str:
    """Return a fetched model's content digest, from its commit or its source directory's digest.

    Its bytes would not do: they change with the version of transformers that saved it.
    `output_version` is the first version of `fetch_model` that saved an equivalent model.
    """
    return hash_text(f"{revision} {output_version}")


def read_pinned_revision(pretrained_directory: Path) -> str | None:
    path = _get_pin_path(pretrained_directory)
    return path.read_text(encoding="utf-8") if path.exists() else None


def write_pin(pretrained_directory: Path, revision: str) -> None:
    with write_atomically(_get_pin_path(pretrained_directory)) as temporary_path:
        temporary_path.write_text(revision, encoding="utf-8")


def _get_pin_path(pretrained_directory: Path) -> Path:
    # Outside pretrained/, which users delete to free disk space.
    results_directory = pretrained_directory.parent.parent
    return results_directory / RECORDS_DIRECTORY / "revisions" / pretrained_directory.name
