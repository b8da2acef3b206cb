"""Refusing a study that would write over one of the files that it reads."""

from collections.abc import Iterable
from pathlib import Path

from dissensus.errors import UserError


def check_inputs_are_not_written(
    read_paths: Iterable[tuple[str, Path]], written_paths: Iterable[Path]
) -> None:
    """Raise UserError if a read path, given with its config key, is at or under a written one."""
    resolved_paths = {path.resolve() for path in written_paths}
    for key, read_path in read_paths:
        resolved = read_path.resolve()
        if not resolved_paths.isdisjoint([resolved, *resolved.parents]):
            raise UserError(
                f"`{key}` is {read_path}, a path that the study writes to. Copy it out of the "
                "results directory, or set `results` to another directory."
            )
