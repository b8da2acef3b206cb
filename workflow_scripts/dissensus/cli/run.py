"""`dissensus run`: runs the Snakemake workflow."""

import atexit
import gc
import os
import sys

from dissensus.cli.arguments import Subparsers
from dissensus.cli.terminal.command import DEFAULT_CONFIG, build_snakemake_command


def add_parser(subparsers: Subparsers) -> None:
    subparsers.add_parser(
        "run",
        help="run the workflow",
        usage="dissensus run [TARGET ...] [--verbose] [SNAKEMAKE OPTION ...]",
        description=f"Run the study in --configfile, or else in {DEFAULT_CONFIG} if it exists, "
        "or else the bundled example. --verbose shows Snakemake's output instead of the progress "
        "display. Every other argument is passed to Snakemake; see `snakemake --help`.",
    )


def run_workflow(arguments: list[str]) -> int:
    """Run Snakemake and return the exit status. With `--verbose`, it replaces this process."""
    if "--verbose" in arguments:
        arguments.remove("--verbose")  # a second one reaches Snakemake, for its debugging output
        os.execv(sys.executable, build_snakemake_command(arguments))
    _python, _flag, _module, *snakemake_arguments = build_snakemake_command(arguments)
    from dissensus.cli.terminal.launch import run_snakemake

    atexit.register(gc.freeze)  # searching Snakemake's objects for garbage at exit takes a second
    return run_snakemake(snakemake_arguments)
