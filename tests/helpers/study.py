"""A study beside its own copy of the workflow, both of which a test may edit."""

import copy
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from helpers import CHECKOUT, EXAMPLE
from helpers.workflow import plan_jobs, run_snakemake

RUN = "runs/votes/tiny/multi_perspective/0"


@dataclass
class Study:
    root: Path
    config: dict

    @property
    def checkout(self):
        return self.root / "check out"

    @property
    def directory(self):
        return self.root / "my study"

    @property
    def results(self):
        return self.directory / "results"

    @property
    def library(self):
        return self.checkout / "workflow_scripts/dissensus"

    def run(self, *arguments, fails=False):
        return run_snakemake(
            self.directory, self.config, *arguments, checkout=self.checkout, fails=fails
        )

    def plan_jobs(self, *arguments):
        return plan_jobs(self.directory, self.config, *arguments, checkout=self.checkout)

    def copy_workflow(self):
        for name in ("rules", "workflow_scripts", "resources", "profiles", "envs"):
            ignored = shutil.ignore_patterns("__pycache__")
            shutil.copytree(CHECKOUT / name, self.checkout / name, ignore=ignored)
        for name in ("Snakefile", "config.yaml"):
            shutil.copy(CHECKOUT / name, self.checkout)

    def copy_to(self, root):
        shutil.copytree(self.root, root, dirs_exist_ok=True)
        return Study(root, copy.deepcopy(self.config))

    def edit_library(self, module, old, new):
        source = (self.library / module).read_text()
        assert old in source
        (self.library / module).write_text(source.replace(old, new, 1))


def run_small_study(root, checkpoint):
    """Return a finished study of one dataset, two modes and two seeds, with one explained item."""
    columns = {"id": "id", "text": "message", "annotator": "annotator", "label": "label"}
    config = {
        "study": {"datasets": ["votes"], "models": ["tiny"], "seeds": [0, 1]}
        | {"modes": ["ensemble", "multi_perspective"]},
        "datasets": {"votes": columns | {"source": "votes.csv", "layout": "long"}},
        "models": {"tiny": {"checkpoint": "./tiny"}},
        "training": {"epochs": 1, "learning_rate": 0.003},
        "ensemble": {"min_votes": 10, "max_members": 2, "keep_members": True},
        "explain": {"items": 1, "seeds": 1, "entropy": False}
        | {"lime_samples": 50, "shap_evaluations": 20},
    }
    study = Study(root, config)
    study.copy_workflow()
    shutil.copytree(checkpoint, study.directory / "tiny")
    votes = pd.read_csv(EXAMPLE / "synthetic_votes.csv")[:400]
    votes.to_csv(study.directory / "votes.csv", index=False)
    study.run()
    return study


def find_trained_runs(output):
    """Return the runs, as "dataset model mode seed", that logged an epoch in `output`."""
    return set(re.findall(r"^\[(\S+ \S+ \S+ \d+)\] .*epoch \d+:", output, re.MULTILINE))


def read_files(directory, pattern="**/*"):
    """Return the bytes of each matching file, by relative path."""
    paths = (path for path in directory.glob(pattern) if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def flip_first_label(source):
    votes = pd.read_csv(source)
    votes.loc[0, "label"] = {"fine": "rude", "rude": "fine"}[votes.loc[0, "label"]]
    votes.to_csv(source, index=False)
