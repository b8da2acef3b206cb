"""Atomic and durable writes: a path holds its old content or its complete new content."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, then flush it and rename it to `path`.

    An existing file is replaced. A directory that holds files is not: the rename raises OSError.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name is fixed, so that a retry removes what a killed process left.
    temporary_path = path.with_name(f".{path.name}.partial")
    remove_temporary_path(temporary_path)
    try:
        yield temporary_path
        flush_tree(temporary_path)
        temporary_path.replace(path)
        flush_path(path.parent)
    finally:
        remove_temporary_path(temporary_path)


def remove_temporary_path(path: Path) -> None:
    """Delete a file or tree unconditionally. Only for hidden paths that Dissensus named itself."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def flush_tree(root: Path) -> None:
    """Write a file, or a directory with everything under it, through to the disk."""
    for path in [*root.rglob("*"), root]:
        flush_path(path)


def flush_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems cannot sync a directory
            raise
    finally:
        os.close(descriptor)
