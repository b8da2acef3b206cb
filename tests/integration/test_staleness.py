"""What runs again is decided by content: not by code, paths or modification times."""

import json
import os
import random
import shutil
import signal
import subprocess
import time

import pandas as pd
import pytest
from safetensors.torch import load_file, save_file

from dissensus.predict.bundle import read_bundle
from helpers.killing import start_workflow, wait_until
from helpers.study import RUN, find_trained_runs, flip_first_label, read_files

MODES = ["ensemble", "multi_perspective"]
ALL_RUNS = {f"votes tiny {mode} {seed}" for mode in MODES for seed in (0, 1)}


def test_comments_and_renames_in_the_library_run_nothing(small_study):
    for path in small_study.library.rglob("*.py"):
        path.write_text(path.read_text().replace("run_stage", "execute_stage") + "\n# A comment\n")
    assert small_study.plan_jobs() == set()


def test_a_new_config_key_runs_nothing_until_it_is_set(small_study):
    modules = {
        "Training": "training",
        "Ensemble": "training",
        "Reader": "dataset",
        "Explanation": "explanation",
    }
    for section, module in modules.items():
        header = f"class {section}Config(ConfigSection):\n"
        small_study.edit_library(f"config/{module}.py", header, header + "    added_key: int = 0\n")
    assert small_study.plan_jobs() == {"build_report"}, "which lists the settings"
    small_study.config["training"]["added_key"] = 1
    assert "Retraining 4 runs, because `added_key` changed" in small_study.run("--dry-run")


def test_a_new_default_retrains(small_study):
    small_study.edit_library(
        "config/training.py", "batch_size: Count = 16", "batch_size: Count = 8"
    )
    assert "because `batch_size` changed from 16 to 8" in small_study.run("--dry-run")


def test_a_new_stage_version_retrains(small_study):
    small_study.edit_library("provenance/versions.py", '"fine_tune": ', '"fine_tune": 100 + ')
    assert "Retraining 4 runs, because this release changes" in small_study.run("--dry-run")


def test_a_new_package_version_runs_only_cheap_stages(small_study):
    small_study.edit_library("__init__.py", '__version__ = "', '__version__ = "9')
    stages = {job.split("/")[0] for job in small_study.plan_jobs()}
    assert {"score", "build_report", "audit"} <= stages
    assert stages.isdisjoint({"fine_tune", "attribute", "fetch_model", "disaggregate"})


def test_a_new_version_of_the_data_stage_with_the_same_tables_trains_nothing(small_study):
    small_study.edit_library("provenance/versions.py", '"disaggregate": ', '"disaggregate": 100 + ')
    small_study.edit_library("io/storage.py", "pq.write_table(", "write_gzip(")
    with (small_study.library / "io/storage.py").open("a") as module:
        module.write("\ndef write_gzip(*args): pq.write_table(*args, compression='gzip')\n")
    items_bytes = (small_study.results / "data/votes/items.parquet").read_bytes()
    assert find_trained_runs(small_study.run("train")) == set()
    assert (small_study.results / "data/votes/items.parquet").read_bytes() != items_bytes


def test_a_moved_source_and_model_directory_train_and_explain_nothing(small_study):
    (small_study.directory / "raw").mkdir()
    (small_study.directory / "votes.csv").rename(small_study.directory / "raw/renamed.csv")
    (small_study.directory / "tiny").rename(small_study.directory / "raw/encoder")
    small_study.config["datasets"]["votes"]["source"] = "raw/renamed.csv"
    small_study.config["models"]["tiny"]["checkpoint"] = "raw/encoder"
    runs_before = read_files(small_study.results / "runs")
    output = small_study.run()
    assert "Retraining" not in output
    assert "Explained" not in output
    assert read_files(small_study.results / "runs") == runs_before
    assert "renamed.csv" in (small_study.results / "data/votes/audit.json").read_text()

    small_study.config["study"] |= {"modes": ["multi_perspective"], "seeds": [0, 1, 2]}
    small_study.run("train")
    assert len(read_bundle((small_study.results / RUN).parent).seeds) == 3


def shuffle_modification_times(directory):
    generator = random.Random(0)
    for path in sorted(directory.rglob("*")):
        os.utime(path, (timestamp := time.time() + generator.uniform(-1e6, 1e6), timestamp))


def test_a_copy_with_arbitrary_modification_times_runs_nothing(small_study):
    original = small_study.directory.rename(small_study.root / "original")
    subprocess.run(["cp", "-r", original, small_study.directory], check=True)
    shutil.rmtree(small_study.directory / ".snakemake")
    shuffle_modification_times(small_study.directory)
    assert small_study.plan_jobs() == set()


def test_changed_labels_retrain_after_a_copy_that_resets_modification_times(small_study):
    flip_first_label(small_study.directory / "votes.csv")
    assert "because the content of the source changed" in small_study.run("--dry-run")
    small_study.run("data")
    archive = small_study.root / "study.tar"
    subprocess.run(["tar", "-cf", archive, "-C", small_study.directory, "."], check=True)
    shutil.rmtree(small_study.directory)
    small_study.directory.mkdir()
    subprocess.run(["tar", "-xmf", archive, "-C", small_study.directory], check=True)
    shuffle_modification_times(small_study.directory)
    output = small_study.run("metrics")
    assert find_trained_runs(output) == ALL_RUNS
    notice = (
        "Retraining 4 runs, because the dataset's items changed: "
        "votes/tiny/{ensemble,multi_perspective}/{0,1}"
    )
    assert output.index(notice) < output.index("epoch 1")


@pytest.mark.parametrize("change", ["labels", "settings"])
def test_stale_runs_are_not_scored_where_training_is_not_allowed(small_study, change):
    if change == "labels":
        flip_first_label(small_study.directory / "votes.csv")
        small_study.run("data")
    else:
        small_study.config["training"]["epochs"] = 2
    arguments = ["results/tables/metrics.csv", "--force", "--allowed-rules", "score"]
    assert "so it is not scored" in small_study.run(*arguments, fails=True)


def test_a_source_that_changes_after_planning_is_not_recorded_as_read(small_study):
    statement = "    reading = ReaderConfig("
    appended = "    Path('votes.csv').write_text(Path('votes.csv').read_text() + '\\n')\n"
    small_study.edit_library(
        "stages/disaggregate.py", statement, "    from pathlib import Path\n" + appended + statement
    )
    output = small_study.run("data", "--forcerun", "disaggregate", fails=True)
    assert "votes.csv changed after the study had started" in output


def test_no_retraining_is_announced_for_jobs_that_until_leaves_out(small_study):
    small_study.config["training"]["epochs"] = 2
    assert "Retraining" not in small_study.run("--until", "disaggregate")


def test_a_current_job_returns_without_importing_torch(small_study, real_subprocesses):
    with (small_study.library / "stages/fine_tune.py").open("a") as module:
        module.write("\nraise RuntimeError('imported')\n")
    small_study.edit_library(
        "stages/runner.py",
        "        staging.remove_directory()\n        return",
        "        assert 'torch' not in sys.modules\n        return",
    )
    output = small_study.run("train", "--forcerun", "disaggregate")
    assert output.count("] The outputs are current") >= len(ALL_RUNS)


def test_touch_does_not_make_stale_runs_current(small_study):
    small_study.config["training"]["epochs"] = 2
    small_study.run("--touch")
    assert "Retraining 4 runs" in small_study.run("--dry-run")


def test_each_cause_of_retraining_has_one_line(small_study):
    small_study.config["study"]["seeds"].append(2)
    small_study.config["training"]["soft_labels"] = "softmax"
    (small_study.results / "runs/votes/tiny/ensemble/1/predictions.parquet").unlink()
    lines = [line for line in small_study.run("-n").splitlines() if line.startswith("Retraining")]
    assert lines == [
        'Retraining 2 runs, because `soft_labels` changed from "shares" to "softmax": '
        "votes/tiny/multi_perspective/{0,1}",
        "Retraining 1 run, because predictions.parquet is missing: votes/tiny/ensemble/1",
    ]


def test_keeping_fewer_weights_removes_only_those_and_keeping_more_retrains(small_study):
    runs = small_study.results / "runs"
    (runs / "votes/tiny/multi_perspective/1/model/notes.txt").write_text("mine")
    before = read_files(runs)
    small_study.config["keep_weights"] = {"seeds": [0]}
    small_study.config["ensemble"]["keep_members"] = False
    assert small_study.plan_jobs("train") == {"remove_obsolete"}
    assert "Deleting the weights of 3 runs" in small_study.run("train")
    expected = {
        path: content
        for path, content in before.items()
        if not {"model", "model.json"} & set(path.parts)
        or path.parts[2:4] == ("multi_perspective", "0")
        or path.name == "notes.txt"
    }
    assert read_files(runs) == expected
    assert small_study.plan_jobs("train") == set()

    small_study.config["ensemble"]["keep_members"] = True
    assert find_trained_runs(small_study.run("train")) == {"votes tiny ensemble 0"}
    small_study.config["ensemble"]["keep_members"] = False
    small_study.run("train")
    assert not (runs / "votes/tiny/ensemble/0/model").exists()


def test_a_failed_replacement_keeps_the_old_run_and_never_scores_it(small_study):
    small_study.config["study"] |= {"modes": ["multi_perspective"], "seeds": [0]}
    before = read_files(small_study.results / RUN)
    small_study.config["training"]["learning_rate"] = 1e30
    for _ in range(2):
        assert "Training diverged" in small_study.run("metrics", fails=True)
        assert read_files(small_study.results / RUN) == before
        assert not (small_study.results / "tables/metrics.csv").exists()
    assert not (small_study.directory / ".snakemake/backups").exists()
    small_study.config["training"]["learning_rate"] = 0.003
    assert find_trained_runs(small_study.run("metrics")) == set()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_replacement_keeps_the_old_run(small_study, signal_number):
    run_directory = small_study.results / "runs/votes/tiny/ensemble/0"
    before = read_files(run_directory)
    small_study.config["study"] |= {"modes": ["ensemble"], "seeds": [0]}
    endless = {"epochs": 10_000, "patience": 10_000}
    config = small_study.config | {"training": endless, "checkpoint_minutes": 0.001}
    with start_workflow(small_study.directory, config, "train") as controller:
        wait_until(lambda: list(run_directory.glob("checkpoint/*/*.training")))
        os.killpg(controller.pid, signal_number)
        controller.wait()
    assert before.items() <= read_files(run_directory).items()
    small_study.run("--unlock")
    assert find_trained_runs(small_study.run("train")) == set()


def test_every_deleted_output_is_made_again(finished_small_study, small_study):
    def list_outputs(study):
        paths = (path.relative_to(study.results) for path in study.results.rglob("*"))
        return {
            path
            for path in paths
            if path.parts[0] != "logs" and not any(part[0] == "." for part in path.parts)
        }

    deleted = {
        "data/votes/audit.json": "audit/votes",
        "data/votes/set_aside.parquet": "disaggregate/votes",
        "references/votes/scores.parquet": "score_references/votes",
        f"{RUN}/model/tokenizer.json": "fine_tune/votes/tiny/multi_perspective/0",
        "runs/votes/tiny/ensemble/1/member_predictions.parquet": "fine_tune/votes/tiny/ensemble/1",
        "explanations/votes/figures/*/sheet.png": "draw_explanations/votes",
        "tables/headline.tex": "score_tables",
    }
    for pattern, job in deleted.items():
        (path,) = small_study.results.glob(pattern)
        moved = path.rename(small_study.root / "moved")
        assert job in small_study.plan_jobs(), pattern
        moved.rename(path)
    for pattern in deleted:
        next(small_study.results.glob(pattern)).unlink()
    trained_runs = find_trained_runs(small_study.run())
    assert trained_runs == {"votes tiny multi_perspective 0", "votes tiny ensemble 1"}
    assert list_outputs(small_study) == list_outputs(finished_small_study)


def test_a_forced_run_trains_once(small_study):
    output = small_study.run("train", "--forcerun", f"results/{RUN}/run.json")
    assert find_trained_runs(output) == {"votes tiny multi_perspective 0"}
    assert find_trained_runs(small_study.run("train", "--forcerun", "fine_tune")) == ALL_RUNS
    assert find_trained_runs(small_study.run("train", "--forcerun", "disaggregate")) == set()


def test_pseudonyms_survive_appended_votes(small_study):
    def read_pseudonyms():
        table = pd.read_parquet(small_study.results / "data/votes/annotators.parquet")
        return table.set_index("annotator_id")["pseudonym"].to_dict()

    before = read_pseudonyms()
    source = small_study.directory / "votes.csv"
    votes = pd.read_csv(source)
    departed = next(iter(before))
    appended = votes.drop_duplicates("id").assign(annotator="newcomer")
    pd.concat([votes[votes["annotator"] != departed], appended]).to_csv(source, index=False)
    small_study.config["study"] |= {"modes": ["ensemble"], "seeds": [0]}
    small_study.run("data", "train")

    newcomer = f"annotator-{len(before) + 1}"
    del before[departed]
    assert read_pseudonyms() == before | {"newcomer": newcomer}
    audit = json.loads((small_study.results / "data/votes/audit.json").read_text())
    assert audit["each_annotator"][0]["annotator"] == newcomer
    assert (small_study.results / "runs/votes/tiny/ensemble/0/model" / newcomer).is_dir()


def test_a_study_stays_on_the_commit_that_it_first_resolved(
    small_study, tiny_checkpoint, monkeypatch, real_subprocesses
):
    repository = small_study.root / "hub/models--acme--tiny"
    first_commit, second_commit = "1" * 40, "2" * 40
    for commit in (first_commit, second_commit):
        shutil.copytree(tiny_checkpoint(), repository / "snapshots" / commit)
    weights_path = repository / "snapshots" / second_commit / "model.safetensors"
    save_file({name: 2 * tensor for name, tensor in load_file(weights_path).items()}, weights_path)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(first_commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    small_study.config["models"]["tiny"]["checkpoint"] = "acme/tiny"
    small_study.config["study"] |= {"modes": ["multi_perspective"], "seeds": [0]}
    small_study.run("train")

    (repository / "refs/main").write_text(second_commit)
    shutil.rmtree(small_study.results / "pretrained")
    small_study.config["study"]["seeds"] = [0, 2]
    assert find_trained_runs(small_study.run("train")) == {"votes tiny multi_perspective 2"}
    record = json.loads((small_study.results / RUN).with_name("2").joinpath("run.json").read_text())
    assert record["pretrained"]["revision"] == first_commit


def test_the_report_names_library_versions_that_differ_between_runs(small_study):
    assert "different versions" not in (small_study.results / "report.html").read_text()
    small_study.edit_library("training/run.py", "str(torch.__version__)", '"9.9.9"')
    small_study.config["study"] |= {"modes": ["multi_perspective"], "seeds": [0, 2]}
    small_study.config["explain"]["items"] = 0
    small_study.run("report")
    page = (small_study.results / "report.html").read_text()
    assert "These runs used different versions of torch" in page
    assert "9.9.9 for votes/tiny/multi_perspective/2" in page
    assert "different versions of transformers" not in page
