"""Real Snakemake runs that are killed, lose their controller, or have a job fail."""

import os
import random
import shutil
import signal
import sys
import time
from contextlib import suppress

import pandas as pd
import pytest

from helpers import EXAMPLE
from helpers.killing import start_workflow, wait_until
from helpers.workflow import plan_jobs, run_command, run_snakemake

RUN = "results/runs/votes/tiny/multi_perspective/0"


@pytest.fixture(scope="module")
def config(tiny_checkpoint, tmp_path_factory):
    source = tmp_path_factory.mktemp("source") / "votes.csv"
    pd.read_csv(EXAMPLE / "synthetic_votes.csv")[:800].to_csv(source, index=False)
    columns = {"text": "message", "annotator": "annotator", "label": "label"}
    return {
        "study": {"datasets": ["votes"], "models": ["tiny"], "seeds": [0]}
        | {"modes": ["ensemble", "multi_perspective"]},
        "datasets": {"votes": columns | {"source": str(source), "layout": "long"}},
        "models": {"tiny": {"checkpoint": str(tiny_checkpoint())}},
        "training": {"epochs": 40, "patience": 40, "learning_rate": 0.003},
        "ensemble": {"min_votes": 20, "max_members": 2},
        "explain": {"items": 1, "lime_samples": 50, "shap_evaluations": 50},
        "checkpoint_minutes": 0.002,
    }


@pytest.fixture(scope="module")
def reference_results(config, tmp_path_factory):
    run_snakemake(directory := tmp_path_factory.mktemp("reference_results"), config)
    return directory


def assert_same_results(directory, expected):
    for path in (expected / "results").rglob("*"):
        actual = directory / path.relative_to(expected)
        if path.suffix == ".parquet":
            pd.testing.assert_frame_equal(
                pd.read_parquet(actual), pd.read_parquet(path), check_exact=True
            )
        elif path.suffix in (".csv", ".md", ".tex", ".safetensors"):
            assert actual.read_bytes() == path.read_bytes(), actual
    assert not [
        *directory.rglob("checkpoint"),
        *directory.rglob("*.partial"),
        *directory.rglob("*.staging"),
    ]


def test_study_killed_twenty_times_equals_an_uninterrupted_one(config, reference_results, tmp_path):
    """Each job is killed at a seeded moment after it has begun, and training several times."""
    generator, logs = random.Random(0), tmp_path / "results/logs"
    early = ["disaggregate", "fetch_model", "describe", "audit", "choose_members"]
    late = ["score_references", "score", "score_tables", "attribute", "draw_explanations"]
    late += ["judge_explanations", "build_report"]
    kill_points = [*((rule, "log") for rule in early), *[("fine_tune", "checkpoint")] * 8]
    kill_points += [(rule, "log") for rule in late]
    assert len(kill_points) == 20
    for rule, trigger in kill_points:
        start_time = time.time()

        def has_started(rule=rule, trigger=trigger, start_time=start_time):
            if trigger == "checkpoint":
                files = tmp_path.glob("results/runs/*/*/*/*/checkpoint/*")
            else:
                files = [*logs.glob(f"{rule}.log"), *logs.glob(f"{rule}/*.log")]
            with suppress(FileNotFoundError):
                return any(path.stat().st_mtime > start_time for path in files)

        rule_name = {"audit": "audit_dataset"}.get(rule, rule)  # its log has the name of the stage
        target = "train" if trigger == "checkpoint" else f"--until={rule_name}"
        with start_workflow(tmp_path, config, target) as controller:
            wait_until(
                lambda check=has_started, process=controller: process.poll() is not None or check()
            )
            time.sleep(generator.uniform(0, 0.04))
            assert controller.poll() is None, f"{rule} was done before it could be killed"
        run_snakemake(tmp_path, config, "--unlock")
    assert "Resuming: " in run_snakemake(tmp_path, config) + (tmp_path / "output.txt").read_text()
    assert_same_results(tmp_path, reference_results)
    assert plan_jobs(tmp_path, config) == set()


def test_a_job_that_outlives_its_controller_stays_the_only_writer(
    config, reference_results, tmp_path, real_subprocesses
):
    shutil.copytree(reference_results, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / RUN)
    output = tmp_path / "output.txt"
    with start_workflow(tmp_path, config, "train") as first:
        wait_until(lambda: list(tmp_path.glob(f"{RUN}/checkpoint/*/*.training")))
        first.kill()
        # POSIX sends SIGHUP to a process group that has a stopped member when it is orphaned, so
        # the controller must have exited before the job is stopped.
        first.wait()
        os.killpg(first.pid, signal.SIGSTOP)  # so that it is still going when the next one starts
        run_snakemake(tmp_path, config, "--unlock")
        with start_workflow(tmp_path, config, "train") as second:
            wait_until(lambda: "Waiting for the same job" in output.read_text())
            os.killpg(first.pid, signal.SIGCONT)
            assert second.wait() == 0
    assert output.read_text().count("epoch 40: train") == 1
    assert "The outputs are current" in output.read_text()
    assert_same_results(tmp_path, reference_results)


def test_a_failed_run_stops_no_other_and_leaves_no_table_of_the_old_study(
    config, reference_results, tmp_path
):
    shutil.copytree(reference_results, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / RUN)
    diverging = config["models"]["tiny"] | {"learning_rate": 1e30}
    study = config["study"] | {"models": ["diverging", "tiny"], "modes": ["multi_perspective"]}
    edited = config | {"study": study, "models": config["models"] | {"diverging": diverging}}
    output = run_snakemake(
        tmp_path, edited, "--prioritize", RUN.replace("tiny", "diverging") + "/run.json", fails=True
    )
    assert "Training diverged" in output[output.index("The study is not complete") :]
    assert (tmp_path / RUN / "run.json").is_file()
    assert not [*tmp_path.glob("results/report.html"), *tmp_path.glob("results/tables/metrics.csv")]


FULL_DISK = """
import json, torch
from dissensus.stages import runner
call = {"stage": "toy", "label": "job", "input": {}, "output": {"file": "out"}, "obsolete": []}
call |= {"results": ".", "threads": 1, "options": {}}
runner.run_job = lambda spec: torch.save(torch.zeros(10**5), open("/dev/full", "wb"))
runner.main("{}", json.dumps(call), "job.log")
"""


def test_full_disk_is_reported_when_torch_wraps_the_error(tmp_path):
    output = run_command([sys.executable, "-c", FULL_DISK], tmp_path, fails=True)
    assert "the disk or quota is full" in output
    assert "Traceback" not in output


def test_a_run_whose_weights_are_not_kept_is_still_scored_and_not_explained(
    config, reference_results, tmp_path
):
    shutil.copytree(reference_results, tmp_path, dirs_exist_ok=True)
    study = config["study"] | {"modes": ["multi_perspective"], "seeds": [0, 1]}
    edited = config | {"study": study, "keep_weights": {"seeds": [0]}}
    training_jobs = {job for job in plan_jobs(tmp_path, edited) if job.startswith("fine_tune")}
    assert training_jobs == {"fine_tune/votes/tiny/multi_perspective/1"}
    run_snakemake(tmp_path, edited, "report")
    weights = tmp_path.glob("results/runs/**/*.safetensors")
    assert [path.parents[1].name for path in weights] == ["0"]
    assert set(pd.read_csv(tmp_path / "results/tables/metrics.csv")["seed"]) == {0, 1}
    assert set(pd.read_parquet(tmp_path / "results/explanations/votes/cases.parquet")["seed"]) == {
        0
    }
