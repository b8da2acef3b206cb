"""Forked Snakemake runs behave as runs in new interpreters do."""

import shlex
import sys

import pandas as pd
import pytest

from helpers import EXAMPLE
from helpers.fork_server import SHELL_PREFIX, parse_job_command
from helpers.processes import use_real_subprocesses
from helpers.workflow import run_snakemake

PYTHON = shlex.quote(sys.executable)


def test_job_command_is_split_into_variables_and_arguments():
    command = [sys.executable, "/check out/job.py", '{"text": "it\'s $HOME; *"}']
    shell_command = f"{SHELL_PREFIX} env NAME=1 {shlex.join(command)}"
    assert parse_job_command(shell_command) == ({"NAME": "1"}, command)


@pytest.mark.parametrize(
    "shell_command",
    [f"{PYTHON} job.py > log", f"{PYTHON} job.py $NAME", f"{PYTHON} -m job", "other job.py"],
)
def test_other_commands_are_left_to_the_shell(shell_command):
    assert parse_job_command(shell_command) is None


@pytest.mark.slow
def test_study_in_new_interpreters_equals_the_forked_study(tmp_path, tiny_checkpoint):
    """Here each job does its own imports and has its own hash seed, which forked jobs share."""
    columns = {"text": "message", "annotator": "annotator", "label": "label"}
    config = {
        "study": {"datasets": ["votes"], "models": ["tiny"], "seeds": [0]}
        | {"modes": ["ensemble", "multi_perspective"]},
        "datasets": {"votes": columns | {"source": "votes.csv", "layout": "long"}},
        "models": {"tiny": {"checkpoint": str(tiny_checkpoint()), "epochs": 1}},
        "ensemble": {"min_votes": 10, "max_members": 2},
        "explain": {"items": 1, "lime_samples": 50, "shap_evaluations": 20},
    }
    real_directory, forked_directory = tmp_path / "real study", tmp_path / "forked study"
    for directory in (real_directory, forked_directory):
        directory.mkdir()
        votes = pd.read_csv(EXAMPLE / "synthetic_votes.csv")[:400]
        votes.to_csv(directory / "votes.csv", index=False)
    with use_real_subprocesses():
        run_snakemake(real_directory, config)
    run_snakemake(forked_directory, config)

    assert (real_directory / "results/report.html").is_file()
    paths = [path.relative_to(real_directory) for path in real_directory.glob("results/**/*")]
    assert {"predictions.parquet", "attributions.parquet", "metrics.csv"} <= {p.name for p in paths}
    for path in paths:
        if read_table := {".parquet": pd.read_parquet, ".csv": pd.read_csv}.get(path.suffix):
            forked_table, real_table = (
                read_table(forked_directory / path),
                read_table(real_directory / path),
            )
            pd.testing.assert_frame_equal(forked_table, real_table, atol=1e-6, obj=str(path))
