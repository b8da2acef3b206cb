"""Checks that a command's output file replaces nothing that must be kept."""

from collections.abc import Iterable
from pathlib import Path

from dissensus.errors import UserError


def check_output_file(output: Path, input_paths: Iterable[Path], force: bool) -> None:
    """Raise `UserError` unless `output` is new, or `force` is set and it is a non-input file."""
    # `missing/../votes.csv` does not exist until the writer creates `missing`.
    resolved = output.resolve()
    if resolved.is_dir():
        raise UserError(f"--output must name a file; {output} is a directory.")
    if resolved.exists() and not resolved.is_file():
        raise UserError(f"--output must name a regular file; {output} is a device or a pipe.")
    for path in input_paths if resolved.exists() else ():
        if path.exists() and resolved.samefile(path):
            raise UserError(
                f"Cannot write to {output}: it is the input {path}. Pass --output another name."
            )
    if (resolved.exists() or output.is_symlink()) and not force:
        raise UserError(f"{output} exists. Pass --force to replace it, or --output another name.")
