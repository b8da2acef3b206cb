"""Time the scores and the report of a study with GabHate's size and 72 runs.

    python benchmarks/report.py

The votes and the predictions are generated, and nothing is trained or explained. It needs Chromium.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import asdict
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from playwright.sync_api import sync_playwright
from scipy.special import expit

from dissensus.config import TrainingConfig
from dissensus.config.loading import load_config
from dissensus.io.paths import ResultPaths, RunKey
from dissensus.io.storage import read_parquet, write_json, write_parquet
from dissensus.provenance.fingerprints import Recipe, select_fingerprinted
from dissensus.provenance.jobs import hash_inputs
from dissensus.provenance.records import build_record, write_record
from dissensus.provenance.versions import get_stage_version
from dissensus.registries.modes import MODES
from dissensus.workflow.params.training import get_training_settings

DATASET = "big"
ITEM_COUNT, ANNOTATOR_COUNT, VOTES_PER_ITEM, WORDS_PER_ITEM = 27_665, 18, 3, 25
MODELS, SEEDS = [f"model{index}" for index in range(6)], [0, 1, 2]
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
RNG = np.random.default_rng(0)


def write_study(study_directory: Path) -> pd.Series:
    """Write votes.csv and study.yaml, and return the true logit of each item by id."""
    logits = RNG.normal(-2.5, 2, ITEM_COUNT)
    letters = list("etaoinshrdlu")
    vocabulary = ["".join(RNG.choice(letters, RNG.integers(2, 8))) for _ in range(5000)]
    word_rows = RNG.choice(vocabulary, (ITEM_COUNT, WORDS_PER_ITEM))
    texts = np.array([" ".join(words) for words in word_rows])
    item_ids = np.repeat(np.arange(ITEM_COUNT), VOTES_PER_ITEM)
    annotator_permutations = RNG.random((ITEM_COUNT, ANNOTATOR_COUNT)).argsort(axis=1)
    annotator_ids = annotator_permutations[:, :VOTES_PER_ITEM].ravel()
    labels = np.where(RNG.random(len(item_ids)) < expit(logits[item_ids]), "yes", "no")
    columns = {"id": item_ids, "text": texts[item_ids], "annotator": annotator_ids, "label": labels}
    votes = pd.DataFrame(columns).assign(team=annotator_ids % 3, topic=item_ids % 10)
    votes.to_csv(study_directory / "votes.csv")
    dataset_config = {"source": "votes.csv", "layout": "long", "traits": "team", "slices": "topic"}
    config = {
        "study": {"datasets": [DATASET], "models": MODELS, "modes": list(MODES), "seeds": SEEDS},
        "datasets": {DATASET: dataset_config | {name: name for name in columns}},
        "models": {model: {"checkpoint": "never/fetched"} for model in MODELS},
        "explain": {"items": 0},
    }
    (study_directory / "study.yaml").write_text(yaml.safe_dump(config))
    return pd.Series(logits, np.arange(ITEM_COUNT).astype(str))


def write_runs(results: ResultPaths, true_logits: pd.Series) -> None:
    """Write each run's record, and predictions that are `true_logits` plus noise."""
    items = read_parquet(results.get_dataset(DATASET).items).query("split != 'train'")
    with chdir(results.directory.parent):
        config = load_config([Path("study.yaml")])
    input_digests = {"items_table": hash_inputs([results.get_dataset(DATASET).items])}
    members = pd.DataFrame({"member": [f"annotator-{i + 1}" for i in range(ANNOTATOR_COUNT)]})
    for model, mode, seed in product(MODELS, MODES, SEEDS):
        key = RunKey(DATASET, model, mode, seed)
        paths = results.get_run(key)
        p_yes = expit(RNG.normal(true_logits[items["item_id"]], 1))
        predictions = items[["item_id", "split"]].assign(
            predicted=np.where(p_yes > 0.5, "yes", "no"), p_no=1 - p_yes, p_yes=p_yes
        )
        write_parquet(paths.predictions, predictions)
        if MODES[mode].predicts_per_annotator:
            write_parquet(paths.member_predictions, predictions.merge(members, "cross"))
        curve = [
            {"epoch": epoch, "train_loss": 1 / epoch, "dev_cross_entropy": RNG.random()}
            for epoch in (1, 2, 3)
        ]
        record = {
            "settings": asdict(key) | {"training": TrainingConfig().model_dump()},
            "fits": [{"curve": curve, "ended_in_warmup": False, "train_items": 1}],
            "pretrained": {"checkpoint": "none", "revision": "none"},
            "versions": {},
            **dict.fromkeys(["precision", "device_name", "seconds", "peak_memory_bytes"], 0),
        }
        write_json(paths.record, record)
        # Without a recipe that matches the study, the run would not be scored.
        settings = select_fingerprinted(get_training_settings(config, **asdict(key)))
        recipe = Recipe("fine_tune", get_stage_version("fine_tune"), settings, input_digests)
        write_record(paths.record, build_record(paths.record, recipe))


def time_workflow(study_directory: Path, *arguments: str) -> float:
    """Return the seconds that `dissensus run` takes with `arguments`."""
    start_time = time.perf_counter()
    command = [Path(sys.executable).with_name("dissensus"), "run", *arguments]
    process = subprocess.run(command, cwd=study_directory, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stdout + process.stderr)
    return time.perf_counter() - start_time


def time_page_load(report_path: Path) -> float:
    """Return the seconds until Chromium shows the first test item."""
    with sync_playwright() as playwright:
        chromium_path = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium_path, args=OFFLINE_FLAGS)
        page = browser.new_page()
        start_time = time.perf_counter()
        page.goto(report_path.as_uri())
        page.locator(".items li").first.wait_for()
        return time.perf_counter() - start_time


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        study_directory = Path(temporary_directory)
        results = ResultPaths(study_directory / "results")
        true_logits = write_study(study_directory)
        time_workflow(study_directory, "data", "audit")
        write_runs(results, true_logits)
        options = ["--allowed-rules", "score", "score_references", "score_tables", "build_report"]
        for name, target in (("scores", "tables/verdict.md"), ("report", "report.html")):
            print(f"{name}: {time_workflow(study_directory, f'results/{target}', *options):.1f} s")
        size_mb = results.report.stat().st_size / 1e6
        print(f"{size_mb:.1f} MB, open in {time_page_load(results.report):.2f} s")


if __name__ == "__main__":
    main()
