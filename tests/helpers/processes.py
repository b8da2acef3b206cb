"""Starting commands. Snakemake and its jobs are forked from servers, which skips their imports."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from helpers import fork_server
from helpers.fork_server import JOB_SERVER_VARIABLE, ForkedProcess

DISSENSUS = Path(sys.executable).with_name("dissensus")
NO_FORK_VARIABLE = "DISSENSUS_TEST_NO_FORK"
# Libraries read these variables on import, so each combination of values has its own servers.
IMPORT_TIME_PREFIXES = (
    *("ATEN_", "CUDA_", "HF_", "HOME", "LANG", "LC_", "MKL_", "MPL", "ONEDNN_", "PYTHON"),
    *("PYTORCH_", "TORCH", "TRANSFORMERS_", "TZ", "XDG_"),
)
PER_PROCESS_VARIABLES = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE")

_servers = {}  # (role, import-time variables): (process, address)


def start_process(command, cwd, output, process_group=None):
    """Start `command` with stdout and stderr in the file `output`; return a `Popen` or its like."""
    command = [str(argument) for argument in command]
    if not can_fork(command):
        return subprocess.Popen(
            command, cwd=cwd, stdout=output, stderr=output, process_group=process_group
        )
    return ForkedProcess(
        get_server_address("snakemake"),
        command if command[0] == sys.executable else [sys.executable, *command],
        cwd=cwd,
        env=os.environ | {JOB_SERVER_VARIABLE: get_server_address("job")},
        output=output,
        process_group=process_group,
    )


def can_fork(command):
    """Return whether `command` is Snakemake, `dissensus run` or `dissensus init`, and may fork."""
    if sys.platform != "linux" or os.environ.get(NO_FORK_VARIABLE):
        return False
    python_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    if any(Path(entry, "sitecustomize.py").exists() for entry in python_path):
        return False  # only a new interpreter runs it
    is_snakemake = command[:3] == [sys.executable, "-m", "snakemake"]
    return is_snakemake or command[:2] in ([str(DISSENSUS), "run"], [str(DISSENSUS), "init"])


@contextmanager
def use_real_subprocesses():
    """Start Snakemake and each of its jobs in a new interpreter, as a user's shell does."""
    previous_value = os.environ.get(NO_FORK_VARIABLE, "")
    os.environ[NO_FORK_VARIABLE] = "1"
    try:
        yield
    finally:
        os.environ[NO_FORK_VARIABLE] = previous_value


def get_server_address(role):
    """Return the socket path of the `role` server for this environment, starting it if needed."""
    env = {name: value for name, value in os.environ.items() if name not in PER_PROCESS_VARIABLES}
    variables = frozenset(item for item in env.items() if item[0].startswith(IMPORT_TIME_PREFIXES))
    if (role, variables) not in _servers:
        _servers[role, variables] = start_server(role, env)
    return _servers[role, variables][1]


def start_server(role, env):
    # Not under TMPDIR, whose path can exceed the 108 bytes of a socket address.
    address = str(Path(tempfile.mkdtemp(prefix="dissensus-tests-", dir="/tmp"), role))
    # Neither a thread pool nor an initialised CUDA driver survives a fork.
    env |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    env["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    env["OMP_WAIT_POLICY"] = "PASSIVE"  # a spinning thread would take a core from other tests
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address)
        listener.listen()
        process = subprocess.Popen(
            [sys.executable, "-P", fork_server.__file__, role, str(listener.fileno())],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            process_group=0,
        )
    return process, address


def stop_servers():
    """Stop every server, and with it each process that it forked."""
    while _servers:
        _, (process, address) = _servers.popitem()
        process.communicate()
        shutil.rmtree(Path(address).parent)
