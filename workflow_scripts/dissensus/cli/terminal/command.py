"""Translation of the arguments of `dissensus run` into a Snakemake command line."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

DEFAULT_CONFIG = Path("study.yaml")
# Snakemake would parse a target that follows one of these options as another of its values.
VARIADIC_OPTIONS = (
    *("--configfile", "--configfiles", "--config", "-C", "--quiet", "-q", "--envvars"),
    *("--resources", "--default-resources", "--set-resources", "--set-threads"),
    *("--software-deployment-method", "--sdm", "--rerun-triggers"),
)


def build_snakemake_command(arguments: Sequence[str]) -> list[str]:
    """Return `python -m snakemake` with the Snakefile, the default config and `arguments`."""
    # Imported here, since `dissensus --help` imports this module.
    from dissensus.cli.terminal.discovery import check_no_config_is_ignored
    from dissensus.config.loading import WORKFLOW_DIRECTORY
    from dissensus.config.yaml_files import read_yaml

    if not any(argument.startswith("--configfile") for argument in arguments):
        directory = _find_working_directory(arguments)
        if not (directory / DEFAULT_CONFIG).is_file() and DEFAULT_CONFIG.is_file():
            directory = Path()
        if (config_path := directory / DEFAULT_CONFIG).is_file():
            print(f"Using {config_path}", file=sys.stderr, flush=True)
            # Last, or the option would also consume a target that is a path.
            arguments = [*arguments, "--configfile", str(config_path)]
        elif directory.is_dir():
            check_no_config_is_ignored(directory)
    snakefile = WORKFLOW_DIRECTORY / "Snakefile"
    rule_names = re.findall(r"^rule (\w+):", snakefile.read_text("utf-8"), re.MULTILINE)
    targets, options, option = list[str](), list[str](), ""
    for argument in arguments:
        option = argument if argument.startswith("-") else option
        if argument == "--profile=slurm" or (option, argument) == ("--profile", "slurm"):
            argument = argument.replace("slurm", str(WORKFLOW_DIRECTORY / "profiles/slurm"))
        is_target = argument in rule_names and option in VARIADIC_OPTIONS
        (targets if is_target else options).append(argument)
        if option.startswith("--configfile") and argument not in (option, *rule_names):
            read_yaml(Path(argument))  # Snakemake prints a traceback for an unreadable file
    return [sys.executable, "-m", "snakemake", "--snakefile", str(snakefile), *targets, *options]


def _find_working_directory(arguments: Sequence[str]) -> Path:
    parser = argparse.ArgumentParser("dissensus run", add_help=False, allow_abbrev=False)
    parser.add_argument("-d", "--directory", type=Path, default=Path())
    options, _ = parser.parse_known_args(arguments)
    return Path(options.directory)
