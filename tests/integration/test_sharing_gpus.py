"""A real Snakemake run on two stand-in GPUs."""

import os
import signal

from helpers.killing import start_workflow, wait_until

# Python runs this at the start of every process. A training job then leases one of two devices,
# says which, and keeps it until the test lets it go on, on the CPU.
STAND_INS = """
import os, sys, time, types
from pathlib import Path

if "/logs/fine_tune/" in sys.orig_argv[-1]:  # a job's last argument is its log file
    import torch
    from dissensus.models import devices
    from dissensus.training import run

    devices.list_usable_gpus = lambda _: [0, 1]
    torch.cuda.get_device_properties = lambda index: types.SimpleNamespace(uuid=index)
    torch.cuda.set_device = lambda _: None

    def fine_tune(config, items, votes, pretrained, device, *rest, real=run.fine_tune, **options):
        Path(f"holds {os.getpid()} {device}").touch()
        while not Path("go").exists():
            time.sleep(0.05)
        real(config, items, votes, pretrained, torch.device("cpu"), *rest, **options)

    run.fine_tune = fine_tune
"""


def test_two_jobs_train_at_once_and_a_killed_ones_device_goes_to_the_next(
    tiny_checkpoint, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text(STAND_INS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    config = {
        "study": {"models": ["tiny"], "modes": ["majority_vote"], "seeds": [0, 1, 2]},
        "models": {"tiny": {"checkpoint": str(tiny_checkpoint()), "epochs": 1}},
    }

    def list_lease_holders():
        return {int(p.name.split()[1]): p.name.split()[2] for p in tmp_path.glob("holds *")}

    with start_workflow(
        tmp_path, config, "train", "--resources", "gpu=2", "--cores", "16"
    ) as controller:
        wait_until(lambda: len(list_lease_holders()) == 2)
        first_holders = list_lease_holders()
        assert sorted(first_holders.values()) == ["cuda:0", "cuda:1"]
        assert (tmp_path / "output.txt").read_text().count("rule fine_tune:") == 2

        killed_pid = max(first_holders, key=first_holders.get)
        os.kill(killed_pid, signal.SIGKILL)
        wait_until(lambda: len(list_lease_holders()) == 3)
        assert [
            device for job, device in list_lease_holders().items() if job not in first_holders
        ] == ["cuda:1"]
        (tmp_path / "go").touch()
        assert controller.wait() != 0
    assert len(list(tmp_path.glob("results/runs/*/*/*/*/run.json"))) == 2
