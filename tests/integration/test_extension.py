"""A mode, a layout, a metric and an explainer each take one new file and one registry entry."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from helpers import EXAMPLE
from helpers.study import Study

# The destination of each file of extensions/, its registry, and its entry.
EXTENSIONS = [
    (
        "training/modes/unanimous.py",
        "registries/modes.py",
        'ModeSpec("unanimous", "dissensus.training.modes.unanimous:build_tasks", '
        'ModeStyle("#123456", "#abcdef", "v", "▼"))',
    ),
    (
        "corpus/layouts/joined.py",
        "registries/layouts.py",
        'LayoutSpec("joined", "votes in one cell", '
        '"dissensus.corpus.layouts.joined:read_annotations", required_keys=("text", "label"))',
    ),
    (
        "scoring/metrics/brier.py",
        "scoring/metrics/registry.py",
        'MetricSpec("brier", "Brier score", "dissensus.scoring.metrics.brier:score_brier")',
    ),
    (
        "explain/occlusion.py",
        "registries/explainers.py",
        'ExplainerSpec("occlusion", "Word occlusion", '
        '"dissensus.explain.occlusion:compute_occlusion")',
    ),
]
VOTES = pd.read_csv(EXAMPLE / "synthetic_votes.csv")[:600]


@pytest.fixture(scope="module")
def results(tmp_path_factory, tiny_checkpoint):
    config = {
        "study": {"datasets": ["votes"], "models": ["tiny"], "seeds": [0]}
        | {"modes": ["majority_vote", "unanimous"]},
        "datasets": {
            "votes": {"source": "v.csv", "layout": "joined", "text": "message", "label": "label"}
        },
        "models": {"tiny": {"checkpoint": str(tiny_checkpoint()), "epochs": 1}},
        "explain": {"items": 1, "modes": ["unanimous"], "methods": ["occlusion", "attention"]},
    }
    study = Study(tmp_path_factory.mktemp("extended"), config)
    study.copy_workflow()
    for destination, registry, entry in EXTENSIONS:
        source = Path(__file__).with_name("extensions") / Path(destination).name
        shutil.copy(source, study.library / destination)
        study.edit_library(registry, " in (\n", f" in (\n        {entry},\n")
    study.directory.mkdir()
    rows = VOTES.groupby(["id", "message"])["label"].agg("|".join)
    rows.to_csv(study.directory / "v.csv")
    study.run()
    return study.results


def test_new_layout_reads_every_vote(results):
    votes = pd.read_parquet(results / "data/votes/votes.parquet")
    assert votes["label"].value_counts().to_dict() == VOTES["label"].value_counts().to_dict()


def test_new_mode_is_trained_compared_and_styled(results):
    items = pd.read_parquet(results / "data/votes/items.parquet").query("split == 'train'")
    record = pd.read_json(results / "runs/votes/tiny/unanimous/0/run.json", typ="series")
    unanimous_count = (items[["n_fine", "n_rude"]] == 0).any(axis=1).sum()
    assert record["fits"][0]["train_items"] == unanimous_count < len(items)
    assert set(pd.read_csv(results / "tables/comparisons.csv")["mode"]) == {"unanimous"}
    assert "--mode-unanimous: #123456" in (results / "report.html").read_text()


def test_new_metric_reaches_the_tables_and_the_report(results):
    items = pd.read_parquet(results / "data/votes/items.parquet")
    predictions = pd.read_parquet(results / "runs/votes/tiny/unanimous/0/predictions.parquet")
    test = items.merge(predictions).query("split == 'test'")
    errors = test["n_rude"] / (test["n_fine"] + test["n_rude"]) - test["p_rude"]
    metrics = pd.read_csv(results / "tables/metrics.csv")
    row = metrics.query("mode == 'unanimous' and split == 'test' and metric == 'brier'")
    assert row.query("not calibrated")["value"].item() == pytest.approx(2 * (errors**2).mean())
    for table in ("comparisons", "breakdown", "references"):
        assert "brier" in set(pd.read_csv(results / f"tables/{table}.csv")["metric"])
    assert "Brier score" in (results / "report.html").read_text()


def test_new_explainer_is_stored_checked_and_drawn(results):
    directory = results / "explanations/votes"
    attributions = pd.read_parquet(directory / "attributions.parquet")
    assert set(attributions["method"]) == {"occlusion", "attention"}
    assert "occlusion" in set(pd.read_parquet(directory / "checks.parquet")["method"])
    assert len(list(directory.glob("figures/*/tiny_unanimous_0_occlusion.png"))) == 1
    assert "Word occlusion" in (results / "report.html").read_text()
