"""A study on the example's votes, with markup and formulas in every field that a user fills."""

import pandas as pd
import yaml

from helpers import EXAMPLE
from helpers.workflow import run_snakemake

SPECIAL_STRINGS = [
    "</script><script>window.ran = 1</script>",
    "=SUM(A1)",
    "$x$",
    "50% & _",
    "<!--<script>",
]
CLASSES = {"fine": "<b>fine</b> & _", "rude": "=sum(a1)"}
MARKER = "zebracorn"  # in every text, and nowhere else


def run_special_character_study(directory, checkpoint):
    votes = pd.read_csv(EXAMPLE / "synthetic_votes.csv")[:1600]
    item_indices, annotator_indices = (
        pd.factorize(votes[column])[0] for column in ("id", "annotator")
    )
    special_strings = pd.Series(SPECIAL_STRINGS)[item_indices % len(SPECIAL_STRINGS)].to_numpy()
    votes = votes.assign(
        message=special_strings + " " + votes["message"] + f" {MARKER}",
        note=["see my notes" if index % 2 else "" for index in item_indices],
        topic=special_strings,
        label=votes["label"].map(CLASSES),
        annotator=[f"realname{n}" for n in annotator_indices],
        team=["all but one" if n else "lonely" for n in annotator_indices],
        employer="@many",
    )
    votes.to_csv(directory / "votes.csv", index=False)
    columns = {"id": "id", "text": "message", "context": "note", "annotator": "annotator"}
    config = {
        "study": {
            "datasets": ["007"],
            "models": ["tiny"],
            "modes": ["majority_vote", "annotator_heads"],
            "seeds": [0, 1],
        },
        "datasets": {
            "007": columns
            | {"source": "votes.csv", "layout": "long", "label": "label"}
            | {"slices": "topic", "traits": ["team", "employer"]}
        },
        "models": {"tiny": {"checkpoint": str(checkpoint)}},
        "training": {"epochs": 12, "learning_rate": 0.002, "patience": 12},
        "explain": {"items": 2, "seeds": 1, "lime_samples": 50, "shap_evaluations": 50}
        | {"modes": ["majority_vote", "annotator_heads"]},
    }
    run_snakemake(directory, config, "report")
    return directory


def read_study_config(directory):
    return yaml.safe_load((directory / "study.yaml").read_text())
