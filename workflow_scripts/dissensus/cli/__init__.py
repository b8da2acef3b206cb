"""The `dissensus` command, with one module per subcommand.

A subcommand imports its libraries when it runs, so that `--help` stays fast.
"""

import argparse
import os
import sys
from collections.abc import Sequence

from dissensus import __version__
from dissensus.cli import export, init, predict, run
from dissensus.errors import UserError
from dissensus.stages.startup import allow_fast_exit


def main(arguments: Sequence[str] | None = None) -> None:
    is_console_script = arguments is None
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        # `run` bypasses argparse, since its arguments are Snakemake's.
        if arguments[:1] == ["run"] and arguments[1:] not in (["-h"], ["--help"]):
            sys.exit(run.run_workflow(arguments[1:]))
        options = build_parser().parse_args(arguments)
        options.run_command(options)
        if is_console_script:
            allow_fast_exit()
    except BrokenPipeError:  # as under `| head`; the flush at exit would raise it again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "dissensus",
        description="Compare ways of fine-tuning on annotators' disagreement.",
        suggest_on_error=True,
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="{init,run,predict,export}")
    for command in (init, run, predict, export):
        command.add_parser(subparsers)
    return parser
