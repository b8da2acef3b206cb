"""A run that is stopped, killed or out of memory ends with the results of an uninterrupted one."""

import os
import signal

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from dissensus.config import RunConfig, TrainingConfig
from dissensus.io.storage import read_json, read_parquet
from dissensus.models import attention, dropout, forward
from dissensus.provenance.versions import STAGE_VERSIONS
from dissensus.training import loop
from dissensus.training.run import fine_tune
from helpers.corpora import read_example
from unit.training.fixtures import DEVICES, select_mode_votes


class SimulatedKill(Exception):
    pass


@pytest.fixture(scope="module")
def corpus():
    return read_example()


@pytest.fixture
def train_run(fetched_checkpoint, corpus, tmp_path, monkeypatch):
    """Return a function that trains into `tmp_path / name` and returns its number of steps.

    It calls `interrupt` before step `interrupt_step`, which counts from 1.
    """
    compute_gradients = loop._compute_gradients_with_retry

    def train_and_count_steps(
        name,
        mode,
        interrupt_step=None,
        interrupt=None,
        checkpoint_minutes=60,
        device="cpu",
        items=corpus.items,
        **options,
    ):
        step_count = 0

        def count_step(*arguments):
            nonlocal step_count
            step_count += 1
            if step_count == interrupt_step:
                interrupt()
            return compute_gradients(*arguments)

        monkeypatch.setattr(loop, "_compute_gradients_with_retry", count_step)
        config = TrainingConfig(**{"batch_size": 128, "learning_rate": 0.03, "epochs": 4} | options)
        run = RunConfig(
            dataset="d", model="m", mode=mode, seed=0, training=config, keep_members=True
        )
        votes, device = select_mode_votes(corpus, mode, max_members=2), torch.device(device)
        fine_tune(
            run, items, votes, fetched_checkpoint(), device, tmp_path / name, checkpoint_minutes
        )
        return step_count

    return train_and_count_steps


def send_sigterm():
    os.kill(os.getpid(), signal.SIGTERM)


def simulate_kill():
    raise SimulatedKill


def assert_runs_match(parent_directory, atol):
    """Compare the runs in the subdirectories `interrupted` and `reference`."""
    directories = parent_directory / "interrupted", parent_directory / "reference"
    actual_paths, expected_paths = (
        {path.relative_to(directory) for path in directory.rglob("*")} for directory in directories
    )
    assert actual_paths == expected_paths
    for path in expected_paths:
        files = [directory / path for directory in directories]
        if path.suffix == ".parquet":
            pd.testing.assert_frame_equal(*map(read_parquet, files), rtol=0, atol=atol)
        elif path.suffix == ".safetensors":
            torch.testing.assert_close(*map(load_file, files), rtol=0, atol=atol)
    actual_epochs, expected_epochs = (
        [fit["best_epoch"] for fit in read_json(directory / "run.json")["fits"]]
        for directory in directories
    )
    assert actual_epochs == expected_epochs


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("mode", ["multi_perspective", "ensemble", "annotator_heads"])
def test_repeatedly_stopped_run_repeats_no_step(train_run, tmp_path, mode, device):
    total_steps = train_run("reference", mode, device=device)
    interrupt_steps = (1, 3, 2, 7)  # the second is an epoch's last step
    for interrupt_step in interrupt_steps:
        with pytest.raises(SystemExit, match="143"):
            train_run("interrupted", mode, interrupt_step, send_sigterm, device=device)
    assert train_run("interrupted", mode, device=device) == total_steps - sum(interrupt_steps)
    assert_runs_match(tmp_path, atol=0 if device == "cpu" else 1e-3)
    assert read_json(tmp_path / "interrupted/run.json")["resumed"]
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_killed_run_resumes_from_its_last_periodic_checkpoint(train_run, tmp_path):
    total_steps = train_run("reference", "majority_vote")
    with pytest.raises(SimulatedKill):
        train_run("interrupted", "majority_vote", 14, simulate_kill, checkpoint_minutes=1e-9)
    assert train_run("interrupted", "majority_vote") == total_steps - 13
    assert_runs_match(tmp_path, atol=0)


def test_killed_ensemble_keeps_its_finished_members(train_run, tmp_path):
    total_steps = train_run("reference", "ensemble")
    with pytest.raises(SimulatedKill):
        train_run("interrupted", "ensemble", total_steps, simulate_kill)
    last_member_steps = read_json(tmp_path / "reference/run.json")["fits"][1]["steps"]
    assert train_run("interrupted", "ensemble") == last_member_steps
    assert_runs_match(tmp_path, atol=0)


@pytest.mark.parametrize("change", ["settings", "data", "version", "format", "corruption"])
def test_stale_or_corrupt_checkpoint_is_ignored(train_run, corpus, tmp_path, monkeypatch, change):
    with pytest.raises(SystemExit):
        train_run("run", "multi_perspective", 3, send_sigterm)
    options = {}
    match change:
        case "settings":
            options["weight_decay"] = 0
        case "data":
            options["items"] = corpus.items.assign(prefix="so")
        case "version":
            monkeypatch.setitem(STAGE_VERSIONS, "fine_tune", 0)
        case "format":
            monkeypatch.setattr("dissensus.training.run.CHECKPOINT_FORMAT_VERSION", 0)
        case "corruption":
            next(tmp_path.glob("run/checkpoint/*/*.training")).write_bytes(b"")
    assert train_run("run", "multi_perspective", **options) == 16
    assert not (tmp_path / "run/checkpoint").exists()


@pytest.mark.parametrize("max_tokens", [300, 0])
def test_out_of_memory_shrinks_micro_batches_and_keeps_the_result(
    train_run, tmp_path, monkeypatch, max_tokens
):
    for module in (attention, dropout):
        monkeypatch.setattr(module, "apply_dropout", lambda values, _: values)
    monkeypatch.setitem(forward.TOKEN_BUDGET, "cpu", 2048)
    options = {"precision": "fp32", "learning_rate": 0.001, "epochs": 2}
    train_run("reference", "multi_perspective", **options)
    compute_logits, call_count = forward.compute_logits, 0

    def compute_logits_with_limit(model, inputs, bf16):
        nonlocal call_count
        call_count += 1
        # The first call succeeds, so that its gradients must be discarded.
        token_limit = max_tokens if model.training else max_tokens / 2
        if call_count > 1 and sum(map(len, inputs)) > token_limit:
            raise torch.OutOfMemoryError
        return compute_logits(model, inputs, bf16)

    monkeypatch.setattr(forward, "compute_logits", compute_logits_with_limit)
    if not max_tokens:
        with pytest.raises(torch.OutOfMemoryError):
            train_run("interrupted", "multi_perspective", **options)
        return
    train_run("interrupted", "multi_perspective", **options)
    assert forward.TOKEN_BUDGET["cpu"] == 128
    assert_runs_match(tmp_path, atol=1e-4)
