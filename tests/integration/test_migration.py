"""Results that commit c7b0f12 wrote are adopted where they match, and stay readable."""

import json
import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest
import yaml

from dissensus.predict.bundle import export
from dissensus.predict.predictor import Predictor
from helpers import CHECKOUT
from helpers.study import Study, find_trained_runs, flip_first_label, read_files

MODES = ["majority_vote", "ensemble", "multi_perspective"]
RUN = "runs/votes/tiny/multi_perspective/0"


@pytest.fixture
def study(tmp_path):
    """The stored study, without the mode whose model has changed since.

    Its summaries came from an endpoint that no longer answers.
    """
    study = Study(tmp_path, {})
    study.copy_workflow()
    with tarfile.open(CHECKOUT / "tests/fixtures/format_1.tar.xz") as archive:
        archive.extractall(study.directory, filter="data")
    study.config = yaml.safe_load((study.directory / "study.yaml").read_text())
    study.config["study"]["modes"] = MODES
    return study


def read_costly_outputs(study):
    patterns = ["runs/**/*.parquet", "runs/**/run.json", "**/*.safetensors", "data/*/source/all"]
    return [read_files(study.results, pattern) for pattern in patterns]


def test_every_run_download_and_summary_is_adopted(study):
    before = read_costly_outputs(study)
    metrics = pd.read_csv(study.results / "tables/metrics.csv")
    pseudonyms = pd.read_parquet(study.results / "data/votes/annotators.parquet")
    files = read_files(study.results)
    jobs = study.plan_jobs()
    assert not any(job.startswith("download") for job in jobs)
    assert read_files(study.results) == files, "a dry run changes nothing"

    output = study.run()
    assert "Retraining" not in output
    assert "3 summaries are in the cache, and 0 to make" in output
    assert read_costly_outputs(study) == before
    # Later releases add metrics and columns, and keep the stored ones.
    expected = metrics[metrics["mode"].isin(MODES)].reset_index(drop=True)
    rescored = pd.read_csv(study.results / "tables/metrics.csv")
    rescored = rescored[rescored["metric"].isin(expected["metric"])].reset_index(drop=True)
    pd.testing.assert_frame_equal(rescored[expected.columns], expected)
    stored_pseudonyms = pd.read_parquet(study.results / "data/votes/pseudonyms.parquet")
    pd.testing.assert_frame_equal(stored_pseudonyms, pseudonyms)
    assert not list(study.results.rglob("*.stamp"))
    assert study.plan_jobs() == set()


def test_summaries_are_adopted_without_their_cache(study):
    shutil.rmtree(study.results / "cache")
    assert find_trained_runs(study.run("train")) == set()


def test_runs_are_adopted_without_stamps_and_outside_the_current_study(study):
    for stamp in study.results.rglob("*.stamp"):
        stamp.unlink()
    study.config["study"]["datasets"] = ["votes"]
    tiny_checkpoint = study.config["models"].pop("tiny")
    study.config["study"]["models"] = ["minilm"]
    study.run("data")
    study.config["models"]["tiny"] = tiny_checkpoint
    study.config["study"]["models"] = ["tiny"]
    assert find_trained_runs(study.run("metrics")) == set()


def test_runs_are_adopted_once_their_deleted_tables_are_made_again(study):
    study.config["study"]["datasets"] = ["votes"]
    shutil.rmtree(study.results / "data/votes")
    output = study.run("train")
    assert "Checking 3 runs of an earlier release" in output
    assert find_trained_runs(output) == set()


def test_a_misspelled_column_deletes_no_download_that_was_read_before(study):
    for _ in ("before the first run of this release", "and after it"):
        study.config["datasets"]["documents"]["text"] = "mesage"
        study.run("data", fails=True)
        assert (study.results / "data/documents/source/all").is_file()
        study.config["datasets"]["documents"]["text"] = "message"
        study.run("data")


def test_runs_with_other_settings_are_not_adopted(study):
    study.config["models"]["tiny"]["learning_rate"] = 4e-4  # `auto` gave this to the top layer only
    assert "Retraining 6 runs, because `learning_rate` changed" in study.run("--dry-run")


def test_only_the_mode_whose_model_changed_is_retrained(study):
    study.config["study"] |= {"datasets": ["votes"], "modes": [*MODES, "annotator_heads"]}
    output = study.run("train")
    assert "Retraining 1 run, because this release changes the mode's model" in output
    assert find_trained_runs(output) == {"votes tiny annotator_heads 0"}


def test_runs_on_other_labels_are_not_adopted(study):
    study.config["study"]["datasets"] = ["votes"]
    flip_first_label(study.directory / "votes.csv")
    assert find_trained_runs(study.run("train")) == {f"votes tiny {mode} 0" for mode in MODES}


def test_a_run_that_does_not_match_the_stored_tables_or_lacks_a_file_is_not_adopted(study):
    record_path = study.results / "runs/votes/tiny/majority_vote/0/run.json"
    record_path.write_text(json.dumps(json.loads(record_path.read_text()) | {"items_digest": "0"}))
    record_path = study.results / "runs/votes/tiny/ensemble/0/run.json"
    record_path.write_text(record_path.read_text().replace('"annotator-', '"annotator-9'))
    (study.results / RUN / "model/tokenizer.json").unlink()
    assert find_trained_runs(study.run("train")) == {f"votes tiny {mode} 0" for mode in MODES}


def test_a_foreign_report_among_old_results_is_not_claimed(study):
    (study.results / "report.html").write_text("mine")
    assert "results/report.html" in study.run(fails=True)
    assert (study.results / "report.html").read_text() == "mine"


def test_predict_and_export_read_old_runs_and_exports(study, tmp_path):
    export(study.results / RUN, tmp_path / "exported")
    expected = pd.read_csv(study.directory / "predicted.csv")
    for directory in (study.results / RUN, study.directory / "exported", tmp_path / "exported"):
        predictions = Predictor(directory).predict(expected["message"].tolist())
        probabilities = [prediction.distribution["rude"] for prediction in predictions]
        np.testing.assert_allclose(probabilities, expected["p_rude"], atol=1e-5)
