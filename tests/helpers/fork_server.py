"""A server that imports third-party modules once, and forks a process for each Python command.

Usage: python fork_server.py ROLE LISTENER_DESCRIPTOR, where ROLE is a key of `PRELOADED_MODULES`.
The server imports on its first request, and exits when its stdin is closed. It never imports
Dissensus, so that each forked process loads the checkout that its command names.
"""

import atexit
import gc
import importlib
import json
import os
import re
import runpy
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
import types
import warnings
from contextlib import suppress
from pathlib import Path

JOB_SERVER_VARIABLE = "DISSENSUS_TEST_JOB_SERVER"
MODEL_FAMILIES = ["bart", "bert", "distilbert", "gpt2", "llama", "modernbert", "roberta"]
PRELOADED_MODULES = {
    "snakemake": [
        "filelock",
        "pydantic.main",
        "pydantic.types",
        "smart_open",
        "snakemake.cli",
        "snakemake.executors.dryrun",
        "snakemake.executors.local",
        "snakemake.persistence",
        "snakemake.report.html_reporter",
    ],
    "job": [
        "filelock",
        "jinja2",
        "lime.lime_base",
        "matplotlib.backends.backend_agg",
        "matplotlib.backends.backend_svg",
        "matplotlib.figure",
        "pandas",
        "pooch",
        "pyarrow.parquet",
        "pydantic.main",
        "pydantic.types",
        "rouge_score.rouge_scorer",
        "sacrebleu",
        "scipy.stats",
        "shap",
        "sklearn.feature_extraction.text",
        "sklearn.kernel_ridge",
        "sklearn.linear_model",
        "torch",
        "torch._dynamo",
        "transformers.models.auto.modeling_auto",
        "transformers.models.auto.tokenization_auto",
        "transformers.optimization",
        *(f"transformers.models.{family}.modeling_{family}" for family in MODEL_FAMILIES),
    ],
}
# Plain words and the output of `shlex.quote`: no expansion, redirection, pipeline or list.
SIMPLE_COMMAND_PATTERN = re.compile(r"""(?:[\w@%+=:,./ -]|'[^']*'|"'")+""")
SHELL_PREFIX = "set -euo pipefail;"


class ForkedProcess:
    """A process that the server at `address` forks, with the interface of `subprocess.Popen`.

    `output` is the file that receives stdout and stderr (default: the caller's own). The process
    joins `process_group` (default: the caller's own), or leads a new one if that is 0.
    """

    def __init__(self, address, command, *, cwd, env, output=None, process_group=None):
        self.returncode = None
        request = {
            "arguments": [str(argument) for argument in command[1:]],
            "cwd": str(cwd),
            "env": dict(env),
            "process_group": os.getpgrp() if process_group is None else process_group,
        }
        self._connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._connection.connect(address)
        descriptors = [1, 2] if output is None else [output.fileno()] * 2
        socket.send_fds(self._connection, [json.dumps(request).encode()], descriptors)
        self.pid = self._receive_integer()
        self._connection.send(b"start")

    def _receive_integer(self):
        if not (message := self._connection.recv(32)):
            raise RuntimeError("The fork server exited. Run pytest with --no-fork to bypass it.")
        return int(message)

    def _receive_exit_status(self, timeout):
        if self.returncode is None and select.select([self._connection], [], [], timeout)[0]:
            self.returncode = self._receive_integer()
            self._connection.close()
        return self.returncode

    def poll(self):
        return self._receive_exit_status(0)

    def wait(self, timeout=None):
        if self._receive_exit_status(timeout) is None:
            raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
        return self.returncode

    def send_signal(self, signal_number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal_number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def parse_job_command(shell_command):
    """Split `[env NAME=VALUE...] PYTHON SCRIPT.py ARGUMENT...` into variables and a command.

    Return None for any other `shell_command`, and for one that needs a shell to interpret it.
    """
    shell_command = shell_command.removeprefix(SHELL_PREFIX).strip()
    if not SIMPLE_COMMAND_PATTERN.fullmatch(shell_command):
        return None
    words, variables = shlex.split(shell_command), {}
    if words[0] == "env":
        del words[0]
        while words and "=" in words[0]:
            name, value = words.pop(0).split("=", 1)
            variables[name] = value
    if len(words) < 2 or words[0] != sys.executable or not words[1].endswith(".py"):
        return None
    return variables, words


def start_job(shell_command, **options):
    """Replace `Popen` in `snakemake.shell`: fork a Python script, and run the rest in a shell."""
    parsed = parse_job_command(shell_command)
    if parsed is None or options["stdout"] == subprocess.PIPE:
        return subprocess.Popen(shell_command, **options)
    variables, command = parsed
    address = os.environ[JOB_SERVER_VARIABLE]
    return ForkedProcess(address, command, cwd=Path.cwd(), env=options["env"] | variables)


def execute_program(path, command, execv=os.execv):
    """Replace `os.execv`: run Snakemake in this process, which has already imported it."""
    if list(command[:3]) != [sys.executable, "-m", "snakemake"]:
        execv(path, command)
    for name in [name for name in sys.modules if name.partition(".")[0] == "dissensus"]:
        del sys.modules[name]
    gc.enable()
    sys.exit(run_python([str(argument) for argument in command[1:]]))


def preload_modules(role):
    gc.disable()
    for name in PRELOADED_MODULES[role]:
        importlib.import_module(name)
    if role == "snakemake":
        replacement = types.SimpleNamespace(**vars(subprocess) | {"Popen": start_job})
        sys.modules["snakemake.shell"].sp = replacement
        os.execv = execute_program
    if product_modules := [name for name in sys.modules if "dissensus" in name]:
        raise RuntimeError(f"Expected only third-party modules, but imported {product_modules}.")
    gc.freeze()  # a collection in a forked process would copy every page
    gc.enable()


def apply_request(request, descriptors):
    """Give this forked process the streams, directory and environment of a new interpreter."""
    for target, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), *descriptors]):
        os.dup2(descriptor, target)
        os.close(descriptor)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    tempfile.tempdir = None
    # An inherited generator state would make unseeded code look deterministic.
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def run_python(arguments):
    """Run `-m MODULE ...` or `SCRIPT ...` as the interpreter does, and return its exit status."""
    sys.orig_argv = [sys.executable, *arguments]
    sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
    python_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    sys.path[:0] = [str(Path(entry).absolute()) for entry in python_path]
    importlib.invalidate_caches()
    try:
        if arguments[0] == "-m":
            sys.argv = arguments[1:]
            sys.path.insert(0, str(Path.cwd()))
            runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv = arguments
            sys.path.insert(0, str(Path(arguments[0]).resolve().parent))
            runpy.run_path(arguments[0], run_name="__main__")
    except SystemExit as exit_request:
        if isinstance(exit_request.code, int | None):
            return exit_request.code or 0
        print(exit_request.code, file=sys.stderr)
        return 1
    except BaseException as error:
        traceback.print_exc()
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def run_forked_process(connection, request, descriptors):
    """Run `request`, then exit without the interpreter's slow teardown of every module."""
    exit_status = 1
    try:
        # No message arrives if the client was killed before this process joined its group.
        if connection.recv(32):
            connection.close()
            apply_request(request, descriptors)
            exit_status = run_python(request["arguments"])
            threading._shutdown()
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(exit_status)


def serve_requests(listener, connections):
    """Send each client the pid of its process and later the exit status, until stdin closes.

    `connections` maps the pid of each running process to the socket of its client.
    """
    signal_reader, signal_writer = socket.socketpair()
    signal_writer.setblocking(False)
    signal.set_wakeup_fd(signal_writer.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while sys.stdin not in (
        ready := select.select([sys.stdin, listener, signal_reader], [], [])[0]
    ):
        if signal_reader in ready:
            signal_reader.recv(4096)
            report_exited_processes(connections)
        if listener not in ready:
            continue
        connection, _ = listener.accept()
        message, descriptors, _, _ = socket.recv_fds(connection, 2**20, 2)
        if not message:
            connection.close()
            continue
        request = json.loads(message)
        # The only other threads are those of allocators, which register fork handlers.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
        if pid == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited_socket in (listener, signal_reader, signal_writer, *connections.values()):
                inherited_socket.close()
            run_forked_process(connection, request, descriptors)
        connections[pid] = connection
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(PermissionError, ProcessLookupError, ConnectionError):  # a killed client
            os.setpgid(pid, request["process_group"])
            connection.send(b"%d" % pid)


def report_exited_processes(connections):
    for pid in list(connections):
        exited_pid, wait_status = os.waitpid(pid, os.WNOHANG)
        if exited_pid:
            with connections.pop(pid) as connection, suppress(ConnectionError):
                connection.send(b"%d" % os.waitstatus_to_exitcode(wait_status))


def main():
    role, listener = sys.argv[1], socket.socket(fileno=int(sys.argv[2]))
    if sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        preload_modules(role)
        connections = {}
        try:
            serve_requests(listener, connections)
        finally:
            for pid in connections:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    os._exit(0)


if __name__ == "__main__":
    main()
