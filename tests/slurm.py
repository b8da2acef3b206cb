"""Runs the example on a one-node Slurm of its own, and checks it against a local run.

    sudo apt install slurm-wlm munge
    sudo .venv/bin/python tests/slurm.py [--tiny]

The daemons listen on the loopback address alone, keep their files in a temporary directory, and are
stopped at the end. The node declares two GPUs that are stand-ins, so the jobs train on its CPUs.
"""

import argparse
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd

from helpers import CHECKOUT
from helpers.killing import start_workflow, wait_until
from helpers.models import save_tiny_model
from helpers.workflow import run_snakemake

SRUN = shutil.which("srun")
GPU_RULES = {"fine_tune", "attribute"}
LOCAL_RULES = {"fetch_model", "choose_members", "audit_tables", "score_tables"}
LOCAL_RULES |= {"check_splits", "check_tokens"}
CONFIG = """
ClusterName=loopback
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={directory}/munge.socket
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MinJobAge=7200
MpiDefault=none
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=64000 {gres}
PartitionName=main Nodes=ALL Default=YES
"""


def read_command_output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def find_free_ports():
    with (
        socket.create_server(("127.0.0.1", 0)) as first,
        socket.create_server(("127.0.0.1", 0)) as second,
    ):
        return first.getsockname()[1], second.getsockname()[1]


@contextmanager
def start_cluster(directory, gpus):
    directory.mkdir()
    fields = {
        "host": socket.gethostname().split(".")[0],
        "cpus": os.cpu_count(),
        "directory": directory,
    }
    gres = f"Gres=gpu:{gpus}" if gpus else ""
    (directory / "slurm.conf").write_text(
        CONFIG.format(ports=find_free_ports(), gres=gres, **fields)
    )
    devices = ["/dev/zero", "/dev/full"][:gpus]  # Slurm wants a device file for each
    (directory / "gres.conf").write_text("".join(f"Name=gpu File={file}\n" for file in devices))
    (key := directory / "munge.key").write_bytes(secrets.token_bytes(128))
    key.chmod(0o600)
    os.environ["SLURM_CONF"] = str(directory / "slurm.conf")
    # The plugin drops that variable before it calls srun.
    (srun := directory / "srun").write_text(
        f'#!/bin/sh\nSLURM_CONF={directory}/slurm.conf exec {SRUN} "$@"\n'
    )
    srun.chmod(0o755)
    os.environ["PATH"] = f"{directory}:{os.environ['PATH']}"
    files = [f"--{name}-file={directory}/munge.{name}" for name in ("key", "pid", "seed", "log")]

    with ExitStack() as daemons:

        def start_daemon(*command):
            log = daemons.enter_context((directory / f"{command[0]}.out").open("w"))
            daemon = daemons.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            daemons.callback(daemon.terminate)

        start_daemon(
            "munged", "--foreground", "--force", f"--socket={directory}/munge.socket", *files
        )
        wait_until((directory / "munge.socket").exists, 10)
        start_daemon("slurmctld", "-D")
        start_daemon("slurmd", "-D")
        wait_until(lambda: "idle" in read_command_output("sinfo", "-h", "-o", "%T"), 60)
        daemons.callback(wait_until, lambda: not read_command_output("squeue", "-h"), 60)
        daemons.callback(read_command_output, "scancel", "--partition=main")
        yield


def list_jobs():
    """Return a row for each job: id, rule, state, gpu (whether it requested one) and time."""
    rows = []
    for line in read_command_output("scontrol", "--oneliner", "show", "job").splitlines():
        fields = dict(re.findall(r"(\w+)=(\S+)", line))
        rule = re.search(r"slurm_logs/rule_(\w+)", line)[1]
        rows.append(
            (
                fields["JobId"],
                rule,
                fields["JobState"],
                "gpu" in fields.get("TresPerJob", ""),
                fields["TimeLimit"],
            )
        )
    return pd.DataFrame(rows, columns=["id", "rule", "state", "gpu", "time"])


PROFILE = ["--profile", str(CHECKOUT / "profiles/slurm"), "--slurm-no-account"]
PROFILE += ["--slurm-status-command=squeue", "--slurm-init-seconds-before-status-checks=1"]
PROFILE += ["--seconds-between-status-checks=1"]


def check_gpu_cluster(directory, config):
    with start_workflow(directory, config, *PROFILE) as controller:
        runs = directory / "results/runs"
        wait_until(
            lambda: (
                controller.poll() is not None or list(runs.glob("*/*/*/*/checkpoint/*/*.training"))
            ),
            900,
        )
        assert controller.poll() is None, (directory / "output.txt").read_text()
        cancelled_ids = list_jobs().query(
            "state == 'RUNNING' and rule.str.startswith('fine_tune')"
        )["id"]
        read_command_output("scancel", *cancelled_ids)
        assert controller.wait() == 0, (directory / "output.txt").read_text()
    jobs = list_jobs()
    print(jobs.groupby(["rule", "state", "gpu", "time"]).size().to_string())
    assert set(jobs["rule"][jobs["gpu"]]) == GPU_RULES
    assert not set(jobs["rule"][~jobs["gpu"]]) & (GPU_RULES | LOCAL_RULES)
    assert "CANCELLED" in set(jobs["state"])
    assert any('"resumed": true' in path.read_text() for path in runs.glob("*/*/*/*/run.json"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tiny", action="store_true", help="a model built here, and one seed")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the daemons are stopped
    with tempfile.TemporaryDirectory() as scratch:
        root, config = Path(scratch), {"checkpoint_minutes": 0.01}
        if arguments.tiny:
            save_tiny_model("bert", root / "tiny")
            config |= {"study": {"models": ["tiny"], "seeds": [0]}, "explain": {"items": 1}}
            config |= {"models": {"tiny": {"checkpoint": str(root / "tiny"), "epochs": 8}}}
        for name in ("local", "gpus", "cpus"):
            (root / name).mkdir()
        with start_cluster(root / "gpu-cluster", gpus=2):
            check_gpu_cluster(root / "gpus", config)
        model = "tiny" if arguments.tiny else "minilm"
        one_run = f"results/runs/example/{model}/majority_vote/0/run.json"
        with start_cluster(root / "cpu-cluster", gpus=0):
            run_snakemake(root / "cpus", config, one_run, *PROFILE)
            assert "fine_tune" in set(list_jobs()["rule"]) and not list_jobs()["gpu"].any()
            diverging_config = config | {
                "training": {"learning_rate": 1e30},
                "results": "diverging",
            }
            diverging_run = one_run.replace("results", "diverging")
            output = run_snakemake(
                root / "cpus", diverging_config, diverging_run, *PROFILE, "--retries=0", fails=True
            )
            assert "Training diverged" in output[output.index("The study is not complete") :]

        # The sums of a matrix product depend on its threads, and a cluster job has up to four.
        threads = ["--set-threads", "fine_tune=4"]
        run_snakemake(root / "local", config, "train", *threads)
        tables = [
            path
            for name in ("gpus", "cpus")
            for path in root.glob(f"{name}/results/runs/**/*.parquet")
        ]
        for path in tables:
            local = root.joinpath("local", *path.relative_to(root).parts[1:])
            pd.testing.assert_frame_equal(
                pd.read_parquet(path), pd.read_parquet(local), check_exact=True
            )
        print(f"All {len(tables)} tables of predictions equal the local run's.")


if __name__ == "__main__":
    main()
