"""Starting the workflow so that a test can kill it, or its controller alone."""

import os
import signal
import time
from contextlib import contextmanager, suppress

from helpers.processes import start_process
from helpers.workflow import build_snakemake_command


@contextmanager
def start_workflow(directory, config, *arguments):
    """Yield the Snakemake process, whose process group is killed on exit."""
    with (directory / "output.txt").open("a") as output:
        command = build_snakemake_command(directory, config, *arguments)
        controller = start_process(command, directory, output, process_group=0)
    try:
        yield controller
    finally:
        with suppress(ProcessLookupError):
            os.killpg(controller.pid, signal.SIGKILL)
        controller.wait()


def wait_until(condition, timeout_seconds=180):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.02)
