"""Runs the commands of docs/tutorial.md, then the examples of docs/python.md on their results."""

import re
import shlex
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import yaml

from helpers import CHECKOUT
from helpers.processes import DISSENSUS
from helpers.workflow import run_command

pytestmark = pytest.mark.slow

TUTORIAL = (CHECKOUT / "docs/tutorial.md").read_text("utf-8")
PYTHON_REFERENCE = (CHECKOUT / "docs/python.md").read_text("utf-8")


def extract_code_blocks(markdown, language):
    return re.findall(rf"^```{language}\n(.*?)^```", markdown, re.MULTILINE | re.DOTALL)


def run_shell_block(script, directory):
    """Run `script` in `directory`, and return the working directory that it leaves."""
    output = subprocess.check_output(["bash", "-ec", f"{script}pwd"], cwd=directory, text=True)
    return Path(output.splitlines()[-1])


@pytest.fixture(scope="module")
def tutorial_directory(tmp_path_factory, tiny_checkpoint):
    """The working directory after the tutorial, with a tiny checkpoint substituted for MiniLM."""
    directory = tmp_path_factory.mktemp("tutorial") / "clone"
    directory.mkdir()
    (directory / "resources").symlink_to(CHECKOUT / "resources")
    overrides = {"models": {"minilm": {"checkpoint": str(tiny_checkpoint())}}, "device": "cpu"}
    for block in extract_code_blocks(TUTORIAL, "sh"):
        if not block.startswith("dissensus "):
            directory = run_shell_block(block, directory)
            continue
        # Not through a shell, so that the fork server can skip the jobs' imports.
        _, command, *arguments = shlex.split(block.replace("\\\n", ""))
        run_command([DISSENSUS, command, *arguments], directory)
        if command == "init":
            with (directory / "study.yaml").open("a") as config_file:
                yaml.safe_dump(overrides, config_file)
    return directory


def test_init_writes_the_documented_config(tutorial_directory):
    [documented_yaml] = extract_code_blocks(TUTORIAL, "yaml")
    config = yaml.safe_load((tutorial_directory / "study.yaml").read_text())
    del config["models"], config["device"]
    assert config == yaml.safe_load(documented_yaml)


def test_documented_outputs_exist(tutorial_directory):
    paths = re.findall(r"`(results/\S+|rudeness-model/)`", TUTORIAL)
    assert "results/report.html" in paths
    assert [path for path in paths if not (tutorial_directory / path).exists()] == []
    assert len(list(tutorial_directory.glob("results/runs/votes/minilm/*/*/run.json"))) == 4


def test_predictions_have_the_documented_columns(tutorial_directory):
    [header] = extract_code_blocks(TUTORIAL, "csv")
    predictions = pd.read_csv(tutorial_directory / "predictions.csv")
    assert list(predictions) == header.strip().split(",")
    assert (predictions["p_fine"] + predictions["p_rude"]).tolist() == pytest.approx([1, 1, 1])


def test_python_examples_run(tutorial_directory, monkeypatch):
    monkeypatch.chdir(tutorial_directory)
    exec("\n".join(extract_code_blocks(PYTHON_REFERENCE, "python")), {})
    assert (tutorial_directory / "one-seed-model/dissensus.json").is_file()
