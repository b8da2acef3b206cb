"""Deleting and renaming outputs. A file is touched only if its record shows that we wrote it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import escape
from itertools import count
from pathlib import Path

from dissensus.errors import UserError
from dissensus.io.digests import IGNORED_FILE_NAMES, list_files, matches_digest
from dissensus.provenance.records import (
    LOG_RECORD,
    OutputRecord,
    get_record_path,
    read_record,
    write_record,
)

MAX_LISTED_FILES = 10


def find_foreign_files(
    output_path: Path, record: OutputRecord | None, max_hashed_bytes: int | None = None
) -> Iterator[Path]:
    """Yield what is at `output_path` and was not written, or last written, by Dissensus."""
    if record is None:
        if output_path.is_symlink() or output_path.exists():
            yield output_path
    elif record != LOG_RECORD:
        for name, path in list_files(output_path).items():
            digest = record.files.get(name)
            if digest is None or not matches_digest(path, digest, max_hashed_bytes):
                yield path


def refuse_foreign_files(paths: Sequence[Path]) -> None:
    """Raise UserError that names `paths`, unless there are none."""
    if not paths:
        return
    lines = [f"  {path}" for path in paths[:MAX_LISTED_FILES]]
    if len(paths) > MAX_LISTED_FILES:
        lines.append(f"  and {len(paths) - MAX_LISTED_FILES} more")
    raise UserError(
        "The study writes to these paths, which hold files that Dissensus did not write or that "
        "were changed since:\n" + "\n".join(lines) + "\n"
        "Move or delete them, or set `results` to another directory."
    )


def remove_output(output_path: Path) -> None:
    """Delete the unchanged recorded files at `output_path`, and leave any other file there."""
    if (record := read_record(output_path)) is None:
        return
    if output_path.is_symlink():
        output_path.unlink()  # the user moved the files elsewhere, and they stay there
    for name, digest in record.files.items():
        if matches_digest(output_path / name, digest):
            (output_path / name).unlink(missing_ok=True)
    if output_path.is_dir():
        _remove_empty_directories(output_path)
    get_record_path(output_path).unlink(missing_ok=True)


def _remove_empty_directories(root: Path) -> None:
    for directory, _, file_names in root.walk(top_down=False):
        for name in IGNORED_FILE_NAMES.intersection(file_names):
            (directory / name).unlink(missing_ok=True)
        with suppress(OSError):  # it holds a foreign file
            directory.rmdir()


def mark_outdated(output_path: Path) -> Path | None:
    """Rename an owned file such as report.html to report.outdated.html, and return the new path."""
    record = read_record(output_path)
    if record is None or not output_path.is_file() or any(find_foreign_files(output_path, record)):
        return None
    for path in list_outdated_copies(output_path):
        remove_output(path)
    infixes = (".outdated" if number == 1 else f".outdated-{number}" for number in count(1))
    candidates = (output_path.with_stem(output_path.stem + infix) for infix in infixes)
    outdated_path = next(path for path in candidates if not path.exists(follow_symlinks=False))
    write_record(outdated_path, record)
    output_path.rename(outdated_path)
    get_record_path(output_path).unlink()
    return outdated_path


def list_outdated_copies(output_path: Path) -> list[Path]:
    pattern = f"{escape(output_path.stem)}.outdated*{output_path.suffix}"
    return sorted(output_path.parent.glob(pattern))
