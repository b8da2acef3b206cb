"""Real Snakemake runs."""

import os
import re
import sys

import yaml

from helpers import CHECKOUT
from helpers.processes import start_process


def run_snakemake(directory, config, *arguments, checkout=CHECKOUT, fails=False):
    """Run a study in `directory`, and return its output. `config` is a mapping or YAML."""
    return run_command(
        build_snakemake_command(directory, config, *arguments, checkout=checkout), directory, fails
    )


def build_snakemake_command(directory, config, *arguments, checkout=CHECKOUT):
    text = config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False)
    (directory / "study.yaml").write_text(text, encoding="utf-8")
    command = [sys.executable, "-m", "snakemake", "-s", checkout / "Snakefile", "-d", directory]
    return [*command, *arguments, "--configfile", directory / "study.yaml"]


def run_command(command, directory, fails=False):
    """Run `command` in `directory`, assert that it succeeds or `fails`, and return its output."""
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor) as reader:
        with os.fdopen(write_descriptor, "w") as writer:
            process = start_process(command, directory, writer)
        try:
            output = reader.read()
        except BaseException:
            process.kill()
            raise
    assert (process.wait() != 0) == fails, output
    return output


def plan_jobs(directory, config, *arguments, checkout=CHECKOUT):
    """Return the jobs that a run would start, each named by its log file."""
    output = run_snakemake(directory, config, *arguments, "--dry-run", checkout=checkout)
    return set(re.findall(r"^ +log: .*?/logs/(.+)\.log$", output, re.MULTILINE))
