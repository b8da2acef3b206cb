"""`dissensus export`: copies a trained model to a self-contained directory."""

import argparse
import shlex
from pathlib import Path

from dissensus.cli.arguments import Subparsers, add_run_argument
from dissensus.cli.diagnostics import configure_logging


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "export",
        help="copy a trained model to a self-contained directory",
        description="Copy the weights, with their calibration, classes and input columns.",
    )
    parser.set_defaults(run_command=run_command)
    add_run_argument(parser)
    parser.add_argument("directory", type=Path, metavar="DIRECTORY", help="must be new or empty")


def run_command(options: argparse.Namespace) -> None:
    from dissensus.predict.bundle import export

    configure_logging()
    export(options.run, options.directory)
    print(f"Exported. Next: `dissensus predict {shlex.quote(str(options.directory))} FILE`.")
