"""SHA-256 digests of text, files and directories."""

import hashlib
from pathlib import Path
from typing import TypedDict

# Snakemake and file managers create these inside any directory; they hold no user data.
IGNORED_FILE_NAMES = {".snakemake_timestamp", ".DS_Store", "Thumbs.db"}


class FileDigest(TypedDict):
    bytes: int
    sha256: str


def hash_text(text: str) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `text`."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def list_files(path: Path) -> dict[str, Path]:
    """Return the files under `path` by relative POSIX name. A regular file lists itself as "."."""
    candidates = sorted(path.rglob("*")) if path.is_dir() else [path]
    return {
        file.relative_to(path).as_posix(): file
        for file in candidates
        if (file.is_file() or file.is_symlink()) and file.name not in IGNORED_FILE_NAMES
    }


def digest_files(path: Path) -> dict[str, FileDigest]:
    """Return the size and SHA-256 of each file that `list_files` finds."""
    return {name: digest_file(file) for name, file in list_files(path).items()}


def digest_file(path: Path) -> FileDigest:
    return {"bytes": path.stat().st_size, "sha256": hash_file(path)}


def matches_digest(path: Path, expected: FileDigest, max_hashed_bytes: int | None = None) -> bool:
    """Return whether `path` has the expected content. Above the limit, compare its size only."""
    if not path.is_file() or path.stat().st_size != expected["bytes"]:
        return False
    if max_hashed_bytes is not None and expected["bytes"] > max_hashed_bytes:
        return True
    return hash_file(path) == expected["sha256"]


def hash_source(path: Path) -> str:
    """Return the SHA-256 of a file, or a digest of the visible files directly in a directory.

    The directory digest is stored as the `revision` of a local checkpoint, so it must not change.
    """
    if not path.is_dir():
        return hash_file(path)
    files = sorted(file for file in path.iterdir() if file.is_file() and file.name[0] != ".")
    return hash_text(repr([(file.name, hash_file(file)) for file in files]))
