"""Running Snakemake in this process, with the progress display where it applies."""

import io
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from snakemake.cli import args_to_api, parse_args, parse_config
from snakemake.exceptions import print_exception

from dissensus.cli.terminal.display import Display
from dissensus.cli.terminal.monitor import Monitor
from dissensus.cli.terminal.plugin import PLUGIN_NAME, LoggedOutput, register_plugin
from dissensus.config.loading import load_config
from dissensus.errors import UserError
from dissensus.workflow import messages
from dissensus.workflow.quiet_jobs import QUIET_JOBS_VARIABLE

# With any of these options, Snakemake runs no job or is asked for a particular output.
NATIVE_OUTPUT_OPTIONS = (
    *("dryrun", "touch", "unlock", "lint", "print_compilation", "containerize", "archive"),
    *("dag", "rulegraph", "filegraph", "d3dag", "summary", "detailed_summary"),
    *("list_rules", "list_target_rules", "list_changes", "list_input_changes"),
    *("list_params_changes", "list_untracked", "list_conda_envs", "generate_unit_tests"),
    *("cleanup_metadata", "cleanup_shadow", "conda_cleanup_envs", "conda_create_envs_only"),
    *("container_cleanup_images", "delete_all_output", "delete_temp_output", "report", "reporter"),
    *("quiet", "verbose", "logger", "printshellcmds", "debug", "debug_dag", "no_hooks"),
    "immediate_submit",
)
# The rules whose outputs a run prints or links to at its end, by the target that includes them.
RESULT_RULES_BY_TARGET = {
    "all": {"score_tables", "build_report"},
    "report": {"score_tables", "build_report"},
    "report.html": {"score_tables", "build_report"},
    "metrics": {"score_tables"},
    "summaries": {"summary_tables"},
    "audit": {"analyze_votes"},
    "audit.html": {"analyze_votes"},
    "data": {"audit_tables"},
}


def run_snakemake(arguments: Sequence[str]) -> int:
    """Run Snakemake with command-line `arguments`, and return the exit status."""
    try:
        parser, options = _parse_arguments(arguments)
        if any(getattr(options, name) for name in NATIVE_OUTPUT_OPTIONS):
            return 0 if args_to_api(options, parser) else 1
        return _run_with_progress(parser, options)
    except UserError, OSError:
        raise
    except Exception as error:  # as in Snakemake's own entry point
        print_exception(error)
        return 1


def get_target_rules(options: Namespace) -> set[str]:
    """Return the result rules whose outputs are current after a successful run."""
    if options.until or options.omit_from or options.allowed_rules or options.batch:
        return set()
    names = [Path(target).name for target in options.targets] or ["all"]
    return {rule for name in names for rule in RESULT_RULES_BY_TARGET.get(name, ())}


def _parse_arguments(arguments: Sequence[str]) -> tuple[ArgumentParser, Namespace]:
    """Parse as Snakemake does, without the line that names the profiles."""
    captured = io.StringIO()
    try:
        with redirect_stderr(captured):
            parser, options = parse_args(list(arguments))
        return parser, options
    finally:
        lines = captured.getvalue().splitlines(keepends=True)
        sys.stderr.writelines(line for line in lines if "for setting default command" not in line)


def _run_with_progress(parser: ArgumentParser, options: Namespace) -> int:
    display = Display(sys.stdout, sys.stderr, use_color=not options.nocolor)
    monitor = Monitor(_get_results_directory(options), display)
    register_plugin(monitor)
    options.logger = [PLUGIN_NAME]
    os.environ[QUIET_JOBS_VARIABLE] = "1"
    with monitor.poll_in_background(), redirect_stdout(LoggedOutput()):
        is_success = args_to_api(options, parser)
    monitor.write_summary(is_success, get_target_rules(options))
    if is_success:
        return 0
    return 130 if monitor.was_interrupted else 1


def _get_results_directory(options: Namespace) -> Path:
    config_paths = [Path(path).absolute() for path in options.configfile or ()]
    working_directory = Path(options.directory or ".")
    working_directory.mkdir(parents=True, exist_ok=True)
    with chdir(working_directory):
        config = load_config(config_paths, parse_config(options.config))
        return messages.get_results_directory(config)
