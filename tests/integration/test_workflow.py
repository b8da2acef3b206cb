"""One real study on tiny models: what it leaves, and what each kind of edit makes stale."""

import json
import os
import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from scipy.spatial.distance import jensenshannon
from sklearn.metrics import f1_score
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from helpers import EXAMPLE
from helpers.study import Study
from helpers.workflow import plan_jobs, run_snakemake

DATASETS, MODELS = ["first", "second"], ["bert", "roberta"]
MODES = ["majority_vote", "ensemble", "multi_perspective"]
TABLE_JOBS = {"score", "score_tables", "build_report"}


def list_training_jobs(datasets=DATASETS, models=MODELS, modes=MODES, seeds=(0,)):
    grid = product(datasets, models, modes, map(str, seeds))
    return {"/".join(("fine_tune", *run)) for run in grid}


def list_explanation_jobs(
    datasets=DATASETS, rules=("attribute", "draw_explanations", "judge_explanations")
):
    return {f"{rule}/{dataset}" for rule in rules for dataset in datasets} | {"build_report"}


def list_jobs_from_training(datasets=DATASETS, models=MODELS, modes=MODES, seeds=(0,)):
    """Return the training jobs, and all jobs downstream of them."""
    explained = datasets if list(modes) != ["ensemble"] else []
    return (
        list_training_jobs(datasets, models, modes, seeds)
        | TABLE_JOBS
        | list_explanation_jobs(explained)
    )


def list_token_checks(datasets=DATASETS, models=MODELS):
    return {f"check_tokens/{dataset}/{model}" for dataset, model in product(datasets, models)}


def list_dataset_jobs(dataset):
    rules = ("disaggregate", "describe", "audit", "choose_members", "score_references")
    return (
        {f"{rule}/{dataset}" for rule in rules}
        | {"audit_tables", "analyze_votes", f"check_splits/{dataset}"}
        | list_token_checks([dataset])
        | list_jobs_from_training([dataset])
    )


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished_study(tmp_path_factory, tiny_checkpoint):
    long = {"layout": "long", "text": "message", "annotator": "annotator", "label": "label"}
    config = {
        "study": {"datasets": DATASETS, "models": MODELS, "modes": MODES, "seeds": [0]},
        "datasets": {
            "first": long | {"source": "first.csv", "labels": {"ok": ["fine"], "rude": ["rude"]}},
            "second": long | {"source": "second.csv", "context": ["note"]},
        },
        "models": {family: {"checkpoint": f"./{family}"} for family in MODELS},
        "training": {"epochs": 2, "learning_rate": 0.003},
        "ensemble": {"min_votes": 20, "max_members": 3},
        "explain": {"items": 1, "lime_samples": 50, "shap_evaluations": 50},
    }
    study = Study(tmp_path_factory.mktemp("finished_study"), config)
    study.copy_workflow()
    for family in MODELS:
        shutil.copytree(tiny_checkpoint(family), study.directory / family)
    votes = pd.read_csv(EXAMPLE / "synthetic_votes.csv")
    votes[:800].to_csv(study.directory / "first.csv", index=False)
    three_classes = votes["label"].mask(votes["message"].str.startswith("Ugh"), "curt")
    second = votes.assign(label=three_classes, note="see my notes")[800:1600]
    second.to_csv(study.directory / "second.csv", index=False)

    study.checkout_before = read_modification_times(study.checkout)
    study.output = study.run("--cores", "8", "--resources", "gpu=2")
    return study


@pytest.fixture
def study(finished_study, tmp_path):
    return finished_study.copy_to(tmp_path)


def test_output_ends_with_headline_table_and_results_path(finished_study):
    assert (finished_study.results / "tables/headline.md").read_text() in finished_study.output
    assert f"The results are in {finished_study.results}" in finished_study.output


def test_nothing_is_written_into_the_checkout(finished_study):
    assert read_modification_times(finished_study.checkout) == finished_study.checkout_before


def test_metrics_agree_with_scikit_learn_and_scipy_on_the_stored_tables(finished_study):
    metrics = pd.read_csv(finished_study.results / "tables/metrics.csv")
    fixed = ["dataset", "model", "mode", "seed", "split", "calibrated", "metric", "value"]
    assert list(metrics)[:8] == fixed
    assert metrics["calibrated"].dtype == bool
    values = metrics.query("not calibrated").set_index(
        ["dataset", "model", "mode", "split", "metric"]
    )["value"]
    for run in product(DATASETS, MODELS, MODES):
        items = pd.read_parquet(finished_study.results / "data" / run[0] / "items.parquet")
        predictions = pd.read_parquet(
            finished_study.results.joinpath("runs", *run, "0/predictions.parquet")
        )
        assert set(predictions["item_id"]) == set(items["item_id"][items["split"] != "train"])
        test = items.merge(predictions).query("split == 'test'")
        distance = jensenshannon(test.filter(regex="^n_"), test.filter(regex="^p_"), 2, axis=1)
        assert values[(*run, "test", "jsd")] == pytest.approx(np.mean(distance**2))
        untied = test.dropna(subset="majority")
        classes = [name[2:] for name in test.filter(regex="^n_")]
        f1 = f1_score(
            untied["majority"],
            untied["predicted"],
            labels=classes,
            average="macro",
            zero_division=0,
        )
        assert values[(*run, "test", "macro_f1")] == pytest.approx(f1)


@pytest.mark.parametrize(("dataset", "model"), list(product(DATASETS, MODELS)))
def test_the_saved_model_gives_the_stored_predictions_under_plain_transformers(
    finished_study, dataset, model
):
    run = finished_study.results / "runs" / dataset / model / "multi_perspective/0"
    items = pd.read_parquet(finished_study.results / "data" / dataset / "items.parquet")
    stored = pd.read_parquet(run / "predictions.parquet").merge(items)
    classifier = AutoModelForSequenceClassification.from_pretrained(run / "model")
    segments = [stored["text"].tolist()]
    if dataset == "second":
        segments.append(stored["context"].tolist())
    tokenizer = AutoTokenizer.from_pretrained(run / "model")
    with torch.no_grad():
        batch = tokenizer(*segments, padding=True, return_tensors="pt")
        probabilities = classifier(**batch).logits.softmax(dim=1)
    columns = [f"p_{name}" for name in classifier.config.id2label.values()]
    np.testing.assert_allclose(probabilities, stored[columns], atol=1e-5)
    assert {path.suffix for path in run.glob("model/[!.]*")} == {".json", ".safetensors"}


def test_the_record_of_an_ensemble_gives_each_members_coverage(finished_study):
    record = json.loads(
        (finished_study.results / "runs/first/bert/ensemble/0/run.json").read_text()
    )
    items = pd.read_parquet(finished_study.results / "data/first/items.parquet").query(
        "split == 'train'"
    )
    votes = pd.read_parquet(finished_study.results / "data/first/votes.parquet").merge(items)
    expected_coverage = votes["annotator_id"].value_counts()[:3] / len(items)
    assert [fit["coverage"] for fit in record["fits"]] == pytest.approx(expected_coverage.tolist())
    assert record["format_version"] == 1


@pytest.mark.parametrize("dataset", DATASETS)
def test_the_best_model_on_dev_has_a_png_for_each_item_run_and_method(finished_study, dataset):
    metrics = pd.read_csv(finished_study.results / "tables/metrics.csv")
    dev = metrics.query(
        "split == 'dev' and metric == 'cross_entropy' and mode != 'ensemble'"
    ).query("not calibrated")
    best = dev[dev["dataset"] == dataset].groupby("model")["value"].mean().idxmin()
    directory = finished_study.results / "explanations" / dataset
    table = pd.read_parquet(directory / "attributions.parquet")
    expected_stems = set(table["model"] + "_" + table["mode"] + "_0_" + table["method"])
    assert (set(table["model"]), len(expected_stems)) == ({best}, 2 * 5)
    assert {path.stem for path in directory.glob("figures/*/*.png")} == expected_stems | {
        "sheet",
        "sheet_entropy",
    }


def test_every_mode_is_compared_with_majority_vote_by_the_difference_in_metrics(finished_study):
    comparisons = pd.read_csv(finished_study.results / "tables/comparisons.csv")
    keys = ["dataset", "model", "mode", "baseline", "calibrated", "metric"]
    assert list(comparisons)[:9] == [*keys, "difference", "low", "high"]
    assert set(comparisons["mode"]) == {"ensemble", "multi_perspective"}
    metrics = pd.read_csv(finished_study.results / "tables/metrics.csv").query("split == 'test'")
    wide = metrics.pivot(index=[*keys[:2], *keys[4:]], columns="mode", values="value")
    for mode, mode_rows in comparisons.set_index(wide.index.names).groupby("mode"):
        expected = (wide[mode] - wide["majority_vote"]).loc[mode_rows.index]
        np.testing.assert_allclose(mode_rows["difference"], expected, atol=1e-12)
    assert (finished_study.results / "tables/verdict.md").read_text() in finished_study.output


def test_annotator_ids_stay_in_the_data_directory(finished_study):
    def contains_annotator_id(path):
        content = pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else None
        return b"simulated-" in (content or path.read_bytes())

    paths_with_ids = filter(contains_annotator_id, read_modification_times(finished_study.results))
    assert {path.relative_to(finished_study.results).parts[0] for path in paths_with_ids} == {
        "data"
    }
    assert "simulated-" not in finished_study.output


def test_a_second_run_does_nothing(study):
    before = read_modification_times(study.results)
    assert "Nothing to be done" in study.run()
    assert read_modification_times(study.results) == before


def test_edits_that_change_no_setting_run_nothing(study):
    for path in [
        *read_modification_times(study.checkout),
        *read_modification_times(study.directory / "bert"),
    ]:
        os.utime(path)  # as reinstalling does
    os.utime(study.directory / "first.csv")
    config = study.config
    config["training"] |= {"batch_size": 16, "weight_decay": "1e-2", "soft_labels": "shares"}
    config["datasets"]["first"] |= {"ties": "keep", "encoding": "UTF-8-SIG"}
    config["datasets"]["first"]["labels"] = {"rude": "RUDE", "ok": "fine"}
    config["datasets"]["unused"] = config["datasets"]["second"] | {"source": "absent.csv"}
    config["models"]["unused"] = {"checkpoint": "nobody/nothing"}
    config["device"] = "cpu"
    study.config = "# A comment\n" + yaml.safe_dump(config, sort_keys=True)
    assert study.plan_jobs("--cores", "1", "--set-resources", "fine_tune:mem_mb=500") == set()


def test_a_new_seed_runs_only_itself(study):
    study.config["study"]["seeds"] = [0, 1]
    assert study.plan_jobs() == list_jobs_from_training(seeds=[1])


def test_a_new_model_on_a_fetched_checkpoint_runs_only_itself(study):
    study.config["study"]["models"] = [*MODELS, "ablation"]
    study.config["models"]["ablation"] = {"checkpoint": "./bert", "epochs": 1}
    checks = list_token_checks(models=["ablation"])
    assert study.plan_jobs() == checks | list_jobs_from_training(models=["ablation"])


def test_a_new_dataset_runs_only_itself(study):
    study.config["study"]["datasets"] = [*DATASETS, "example"]
    assert study.plan_jobs() == list_dataset_jobs("example")


def test_a_new_mode_runs_only_itself(study):
    study.config["study"]["modes"] = MODES[:2]
    study.run("metrics")
    for directory in study.results.glob(f"runs/*/*/{MODES[2]}"):
        shutil.rmtree(directory)
    study.config["study"]["modes"] = MODES
    assert study.plan_jobs() == list_jobs_from_training(modes=MODES[2:])


@pytest.mark.parametrize(
    ("key", "removed"), [("datasets", "second"), ("models", "roberta"), ("modes", "ensemble")]
)
def test_removed_entry_leaves_the_tables_without_training(study, key, removed):
    study.config["study"][key].remove(removed)
    assert study.plan_jobs() - {
        "audit_tables",
        "analyze_votes",
    } - list_explanation_jobs() == TABLE_JOBS - {"build_report"}
    study.run("data", "metrics")
    for table in ("metrics.csv", "headline.md", "audit.md", "table4_jsd.tex"):
        assert removed not in (study.results / "tables" / table).read_text()


def test_one_models_learning_rate_runs_that_model(study):
    study.config["models"]["roberta"]["learning_rate"] = 0.001
    assert study.plan_jobs() == list_jobs_from_training(models=["roberta"])


def test_an_ensemble_setting_runs_the_ensembles(study):
    study.config["ensemble"]["max_members"] = 2
    members = {f"choose_members/{dataset}" for dataset in DATASETS}
    assert study.plan_jobs() == members | list_jobs_from_training(modes=["ensemble"])


def test_stale_run_is_scheduled_when_a_check_also_runs(study):
    study.config["ensemble"]["max_members"] = 2
    study.config["models"]["roberta"]["learning_rate"] = 0.001
    assert study.plan_jobs() >= list_jobs_from_training(
        modes=["ensemble"]
    ) | list_jobs_from_training(models=["roberta"])


def test_soft_labels_runs_the_soft_mode(study):
    study.config["training"]["soft_labels"] = "softmax"
    assert study.plan_jobs() == list_jobs_from_training(modes=["multi_perspective"])


def test_an_explanation_setting_trains_nothing(study):
    study.config["explain"]["ids"] = {"second": ["any"]}
    assert study.plan_jobs() == list_explanation_jobs(["second"]) | {"check_ids/second"}
    study.config["explain"]["lime_samples"] = 60
    assert study.plan_jobs() == list_explanation_jobs() | {"check_ids/second"}


def test_settings_of_an_unselected_explainer_run_nothing(study):
    study.config["explain"]["methods"] = ["attention"]
    assert study.plan_jobs() == list_explanation_jobs()
    study.run("report")
    study.config["explain"]["lime_samples"] = 60
    assert study.plan_jobs("report") == {"build_report"}


def test_a_comparison_or_a_slice_trains_nothing(study):
    study.config["compare"] = [["bert/ensemble", "roberta/ensemble"]]
    assert study.plan_jobs() == TABLE_JOBS
    study.config["datasets"]["second"]["slices"] = ["note"]
    metadata_jobs = {"describe/second", "analyze_votes", "score_references/second"}
    assert study.plan_jobs() == metadata_jobs | TABLE_JOBS


def test_changed_label_mapping_reruns_that_dataset(study):
    study.config["datasets"]["first"]["labels"] = {"ok": ["rude"], "rude": ["fine"]}
    assert study.plan_jobs() == list_dataset_jobs("first")


def test_changed_source_with_same_mtime_and_size_reruns_that_dataset(study):
    source = study.directory / "second.csv"
    before = source.stat()
    source.write_text(source.read_text().replace(",fine,", ",rude,", 1))
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert study.plan_jobs() == list_dataset_jobs("second")


def test_changed_local_checkpoint_retrains_that_model(study):
    with (study.directory / "bert/model.safetensors").open("r+b") as weights:
        weights.seek(-4, os.SEEK_END)
        weights.write(b"\0\0\x80\x3f")
    stale = study.plan_jobs() - list_token_checks(models=["bert"])
    assert {job for job in stale if "fetch_model" not in job} == list_jobs_from_training(
        models=["bert"]
    )


@pytest.mark.parametrize("deleted", ["", "model"])
def test_deleted_run_is_retrained(study, deleted):
    shutil.rmtree(study.results / "runs/first/bert/majority_vote/0" / deleted)
    assert study.plan_jobs() == list_jobs_from_training(["first"], ["bert"], ["majority_vote"])


@pytest.mark.parametrize("change", ["renamed", "absolute", "no metadata"])
def test_staleness_does_not_depend_on_the_results_path(study, change):
    if change == "renamed":
        study.config["results"] = study.results.rename(study.directory / "moved").name
    elif change == "absolute":
        study.config["results"] = str(study.results)
    else:
        shutil.rmtree(study.directory / ".snakemake")
    assert study.plan_jobs() == set()
    study.config["models"]["roberta"]["learning_rate"] = 0.001
    assert study.plan_jobs() == list_jobs_from_training(models=["roberta"])
    del study.config["models"]["roberta"]["learning_rate"]
    assert study.plan_jobs() == set(), "a dry run changes nothing"


def test_retrained_run_gives_the_same_predictions(study):
    run = study.results / "runs/first/roberta/ensemble/0"
    before = pd.read_parquet(run / "predictions.parquet")
    shutil.rmtree(run)
    study.run("train", "--cores", "8")
    after = pd.read_parquet(run / "predictions.parquet")
    pd.testing.assert_frame_equal(after, before, check_exact=True)


def test_with_device_cpu_no_job_asks_for_a_gpu(study):
    assert "gpu=1" in study.run("--dry-run", "--forceall")
    study.config["device"] = "cpu"
    assert "gpu=1" not in study.run("--dry-run", "--forceall")


@pytest.mark.parametrize(
    ("section", "edit", "message"),
    [
        ("ensemble", {"min_votes": 5000}, "An ensemble needs two annotators with 5000"),
        (
            "explain",
            {"ids": dict.fromkeys(DATASETS, "typo")},
            "names 'typo', and the dataset has no such item",
        ),
    ],
)
def test_invalid_study_fails_before_training(study, section, edit, message):
    shutil.rmtree(study.results / "runs")
    study.config[section] |= edit
    output = study.run(fails=True)
    assert message in output
    assert "Traceback" not in output
    assert "epoch 1" not in output


def test_unexplainable_ensemble_is_reported_before_training(tmp_path):
    ensemble_config = {"study": {"modes": ["ensemble"]}}
    assert "Nothing will be explained" in run_snakemake(tmp_path, ensemble_config, "data")
    explained_config = ensemble_config | {"explain": {"modes": ["ensemble"]}}
    assert "set `ensemble.keep_members: true`" in run_snakemake(
        tmp_path, explained_config, fails=True
    )
    assert "attribute/example" in plan_jobs(
        tmp_path, explained_config | {"ensemble": {"keep_members": True}}
    )


def test_a_target_of_an_unknown_dataset_gives_no_traceback(tmp_path):
    output = run_snakemake(tmp_path, {}, "results/data/absent/items.parquet", fails=True)
    assert "No rule to produce" in output
    assert "Traceback" not in output


def test_misspelled_key_gives_a_short_error(tmp_path):
    output = run_snakemake(tmp_path, "training: {epocs: 2}", fails=True)
    assert "training.epocs: unknown key. Did you mean 'epochs'?" in output
    assert len(output.splitlines()) < 8
    assert not (tmp_path / "results").exists()
