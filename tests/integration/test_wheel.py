import subprocess
import sys
import tomllib
import zipfile

import yaml
from hatchling.builders.wheel import WheelBuilder

from dissensus.workflow.environment import build_python_command
from helpers import CHECKOUT
from helpers.workflow import run_command


def test_the_wheel_holds_the_library_and_a_workflow_that_runs(tmp_path, monkeypatch):
    (wheel,) = WheelBuilder(str(CHECKOUT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
        names = set(archive.namelist())
    assert {"dissensus/report/page/page.html", "dissensus/bundled/envs/dissensus.yaml"} <= names
    assert [name for name in names if name.endswith("/errors.py")] == ["dissensus/errors.py"]
    assert not [name for name in names if "__pycache__" in name]

    monkeypatch.setenv("PYTHONPATH", str(site))
    command = [sys.executable, "-c", "from dissensus.cli import main; main()", "run", "data"]
    output = run_command(command, tmp_path)
    assert "Jobs to run: " in output and "localrule" not in output
    assert (tmp_path / "results/data/example/items.parquet").is_file()
    output = run_command([*command, "--verbose"], tmp_path)
    assert str(site / "dissensus/bundled/profiles/default") in output


def test_a_conda_job_finds_the_library_and_no_other_package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    *prefix, interpreter = build_python_command(uses_conda=True, writes_bytecode=False)
    assert interpreter == "python"
    program = "import dissensus, importlib.util as util; print(util.find_spec('pydantic'))"
    # -S stands for an environment in which nothing is installed.
    output = subprocess.check_output([*prefix, sys.executable, "-S", "-c", program], text=True)
    assert output == "None\n"


def test_the_conda_environment_asks_for_what_the_package_does():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    python, _, rest = yaml.safe_load((CHECKOUT / "envs/dissensus.yaml").read_text())["dependencies"]
    version = (CHECKOUT / ".python-version").read_text().strip()
    assert (python, project["requires-python"]) == (f"python={version}", f">={version}")
    assert rest["pip"] == [name for name in project["dependencies"] if "snakemake" not in name]
