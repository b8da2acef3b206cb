"""The command that starts a job's Python interpreter."""

import sys
from pathlib import Path

from dissensus.config.loading import PACKAGE_DIRECTORY
from dissensus.io.digests import hash_text


def build_python_command(uses_conda: bool, writes_bytecode: bool) -> list[str]:
    variables = [] if writes_bytecode else ["PYTHONDONTWRITEBYTECODE=1"]
    if uses_conda:
        variables.append(f"PYTHONPATH={link_library(Path('.snakemake').absolute())}")
    interpreter = "python" if uses_conda else sys.executable
    return ["env", *variables, interpreter] if variables else [interpreter]


def link_library(parent_directory: Path) -> Path:
    """Return a directory that holds only a link to this package, for another environment's path.

    The package's own parent would not do: it can be a site-packages full of other libraries.
    """
    directory = parent_directory / f"library-{hash_text(str(PACKAGE_DIRECTORY))}"
    directory.mkdir(parents=True, exist_ok=True)
    if not (link := directory / PACKAGE_DIRECTORY.name).is_symlink():
        link.symlink_to(PACKAGE_DIRECTORY)
    return directory
