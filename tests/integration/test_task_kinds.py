"""One study that takes an ordinal, a multi-label and an unlabeled dataset to the report."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from dissensus.io.paths import ResultPaths, RunKey
from dissensus.io.spreadsheet import read_csv, write_csv
from dissensus.io.storage import read_parquet
from dissensus.registries.modes import MODES
from dissensus.report.page.sections import render_page
from dissensus.report.page.study import load_dataset_results
from dissensus.scoring.runs import load_study_predictions
from dissensus.scoring.tables import score_study
from helpers import EXAMPLE
from helpers.workflow import run_snakemake

pytestmark = pytest.mark.slow

SCALE = ["low", "medium", "high", "extreme"]  # not in alphabetical order, and nobody votes extreme
CLASSES = ["rude", "strict"]


@pytest.fixture(scope="module")
def results(tmp_path_factory, tiny_checkpoint):
    directory = tmp_path_factory.mktemp("kinds")
    votes = pd.read_csv(EXAMPLE / "synthetic_votes.csv")[:600]
    is_rude, is_strict = votes["label"] == "rude", pd.factorize(votes["annotator"])[0] % 2
    splits = np.array(["train", "train", "dev", "test"])[pd.factorize(votes["id"])[0] % 4]
    votes.assign(
        split=splits,
        rating=np.array(SCALE)[is_rude + is_strict],
        tags=np.array(["none", "rude", "strict", "rude|strict"])[is_rude + 2 * is_strict],
        hidden=votes["label"].where(splits != "test"),
    ).to_csv(directory / "votes.csv", index=False)
    source = {"source": "votes.csv", "layout": "long", "id": "id", "text": "message"}
    source |= {"annotator": "annotator", "split": "split"}
    datasets = {
        "scale": source | {"label": "rating", "order": SCALE, "replacement_epsilon": 0.2},
        "sets": source | {"label": "tags", "multi_label": True, "empty_labels": ["none"]},
        "unlabeled": source | {"label": "hidden"},
    }
    config = {
        "study": {
            "datasets": list(datasets),
            "models": ["tiny"],
            "modes": list(MODES),
            "seeds": [0],
        },
        "datasets": datasets,
        "models": {"tiny": {"checkpoint": str(tiny_checkpoint())}},
        "training": {"epochs": 2, "learning_rate": 0.003},
        "ensemble": {"min_votes": 10, "max_members": 2},
        "explain": {"items": 1, "methods": ["lig"], "entropy": False},
    }
    run_snakemake(directory, config, "report")
    return ResultPaths(directory / "results")


def read_scores(results, dataset):
    """Return the raw test scores, with a row for each mode."""
    metrics = read_csv(results.tables / "metrics.csv").query("split == 'test' and not calibrated")
    return metrics[metrics["dataset"] == dataset].pivot(
        index="mode", columns="metric", values="value"
    )


def get_run_paths(results, dataset, mode):
    return results.get_run(RunKey(dataset, "tiny", mode, 0))


@pytest.mark.parametrize("mode", MODES)
def test_annotator_distance_follows_from_stored_predictions(results, mode):
    data, run = results.get_dataset("scale"), get_run_paths(results, "scale", mode)
    votes = read_parquet(data.votes).merge(read_parquet(data.annotators))
    votes = votes.merge(read_parquet(run.predictions).query("split == 'test'"))
    votes = votes.set_index(["item_id", "pseudonym"])
    if MODES[mode].predicts_per_annotator:
        members = read_parquet(run.member_predictions).rename(columns={"member": "pseudonym"})
        votes.update(members.set_index(["item_id", "pseudonym"]))
    medians = (votes[[f"p_{name}" for name in SCALE]].cumsum(axis=1) < 0.5).sum(axis=1)
    errors = (votes["label"].map(SCALE.index) - medians).abs() / len(SCALE)
    expected = errors.groupby("item_id").mean().mean()
    assert read_scores(results, "scale")["annotator_distance"][mode] == pytest.approx(expected)


@pytest.mark.parametrize("mode", MODES)
def test_micro_f1_follows_from_stored_predictions(results, mode):
    items = read_parquet(results.get_dataset("sets").items).query("split == 'test'")
    items = items.merge(read_parquet(get_run_paths(results, "sets", mode).predictions))
    true_labels, predicted_labels = (
        np.column_stack([items[column].str.contains(name) for name in CLASSES])
        for column in ("majority", "predicted")
    )
    expected = f1_score(true_labels, predicted_labels, average="micro")
    assert read_scores(results, "sets")["micro_f1"][mode] == pytest.approx(expected)


def test_tables_follow_the_scale_and_the_classes(results):
    confusion = read_csv(results.tables / "confusion.csv").query("mode == 'ensemble'")
    assert confusion.query("dataset == 'scale'")["predicted"].tolist() == SCALE * len(SCALE)
    assert confusion.query("dataset == 'sets'")["class"].tolist() == sorted(CLASSES * 4)
    comparisons = read_csv(results.tables / "comparisons.csv").groupby("dataset")["metric"].agg(set)
    assert comparisons["scale"] - comparisons["sets"] == {
        "accuracy",
        "wasserstein",
        "mean_absolute_error",
        "annotator_distance",
    }
    assert comparisons["sets"] - comparisons["scale"] == {"micro_f1", "soft_micro_f1"}


def test_unlabeled_test_split_is_predicted_and_not_scored(results):
    assert read_scores(results, "unlabeled").empty
    test_items = read_csv(results.tables / "test_items.csv")
    probabilities = test_items.groupby("dataset")["tiny/ensemble/p_rude"].count()
    assert probabilities["unlabeled"] == probabilities["sets"] > 0
    verdict = (results.tables / "verdict.md").read_text().partition("## unlabeled")[2]
    assert "predicted and not scored" in verdict


def test_page_renders_if_no_dataset_has_test_labels(results, tmp_path):
    data = results.get_dataset("unlabeled")
    directories = {"unlabeled": data.directory}
    record_paths = [get_run_paths(results, "unlabeled", mode).record for mode in MODES]
    runs = load_study_predictions(directories, [path.parent for path in record_paths], {})
    for name, table in score_study(directories, runs, [], [], {}):
        write_csv(tmp_path / f"{name}.csv", table)
    write_csv(tmp_path / "references.csv", read_parquet(results.get_references("unlabeled")))
    datasets = load_dataset_results([data.audit], list(tmp_path.iterdir()), record_paths, [])
    assert "predicted and not scored" in render_page(datasets, [], {}, include_text=True)


def test_each_run_takes_the_replacement_test_with_its_dataset_epsilon(results):
    table = read_csv(results.tables / "replacement_test.csv")
    assert table["candidate"].tolist() == [f"tiny/{mode}/0" for mode in MODES] * 2
    assert table["epsilon"].tolist() == [0.2] * len(MODES) + [0.1] * len(MODES)


def test_report_has_the_scores_of_each_kind(results):
    page = html.unescape(results.report.read_text())
    cells = set(re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", page))
    assert {"Wasserstein", "soft micro-F1", "each annotator's prior (no text)"} <= cells
    assert "predicted and not scored" in page
    assert not [cell for cell in cells if re.search(r"\bnan\b", cell)]
