"""A study never deletes or replaces a file that Dissensus did not write."""

import shutil

import pytest

from helpers.study import RUN, read_files


def assert_refused(study, *expected_texts, arguments=()):
    before = read_files(study.results)
    output = study.run(*arguments, fails=True)
    for text in expected_texts:
        assert text in output
    assert "`results`" in output
    assert "Traceback" not in output
    assert read_files(study.results) == before


@pytest.mark.parametrize(
    "name",
    [
        "report.html",
        "tables/metrics.csv",
        "data/votes/items.parquet",
        f"{RUN}/run.json",
        f"{RUN}/model/weights.bin",
        "explanations/votes/figures/mine.png",
        "logs/score.log",
        "tables",
    ],
)
def test_a_foreign_file_at_an_output_path_is_refused_before_any_job(small_study, name):
    shutil.rmtree(small_study.results)
    (small_study.results / name).parent.mkdir(parents=True)
    (small_study.results / name).write_text("mine")
    assert_refused(small_study, f"results/{name}".partition("/model/")[0].removesuffix("/mine.png"))


@pytest.mark.parametrize("name", ["tables/verdict.md", f"{RUN}/model/notes.txt"])
def test_an_edited_output_or_a_file_added_to_one_is_not_replaced(small_study, name):
    with (small_study.results / name).open("a") as file:
        file.write("My notes")
    small_study.config["training"]["epochs"] = 2
    assert_refused(small_study, f"results/{name}")


def test_delete_all_output_deletes_no_foreign_file(small_study):
    (small_study.results / "report.html").write_text("mine")
    assert_refused(small_study, "results/report.html", arguments=["--delete-all-output"])


def test_a_failed_job_leaves_a_foreign_report_alone(small_study):
    (small_study.results / "report.html").write_text("mine")
    (small_study.results / "tables/summaries.csv").write_text("also mine")
    small_study.config["datasets"]["votes"]["label"] = "absent"
    assert "absent" in small_study.run("data", fails=True)
    assert (small_study.results / "report.html").read_text() == "mine"
    assert (small_study.results / "tables/summaries.csv").read_text() == "also mine"


def test_a_failed_job_renames_the_last_report_until_there_is_a_new_one(small_study):
    report = (small_study.results / "report.html").read_bytes()
    (small_study.results / "tables/metrics.outdated.csv").write_text("mine")
    small_study.config["datasets"]["votes"]["label"] = "absent"
    for _ in range(2):
        small_study.run(fails=True)
        assert not (small_study.results / "report.html").exists()
        assert (small_study.results / "report.outdated.html").read_bytes() == report
    assert (small_study.results / "tables/metrics.outdated-2.csv").exists()

    small_study.config["datasets"]["votes"]["label"] = "label"
    small_study.run()
    assert (small_study.results / "report.html").exists()
    assert list(read_files(small_study.results, "**/*.outdated*").values()) == [b"mine"]


@pytest.mark.parametrize(
    "name", ["data/votes/votes.parquet", "tables/test_items.csv", "logs/score.log"]
)
@pytest.mark.parametrize("is_symlink", [False, True])
def test_a_source_at_a_path_that_a_rule_writes_is_refused(small_study, name, is_symlink):
    source = f"results/{name}"
    if is_symlink:
        (small_study.directory / "link.csv").symlink_to(source)
        source = "link.csv"
    small_study.config["datasets"]["votes"]["source"] = source
    assert_refused(small_study, f"`datasets.votes.source` is {source}", arguments=["data"])


def test_a_checkpoint_that_the_study_trains_is_refused(small_study):
    small_study.config["models"]["tiny"]["checkpoint"] = f"results/{RUN}/model"
    assert_refused(small_study, "`models.tiny.checkpoint`")


def test_a_failed_training_target_renames_the_report(small_study):
    small_study.config["study"] |= {"modes": ["multi_perspective"], "seeds": [0]}
    small_study.config["training"]["learning_rate"] = 1e30
    small_study.run("train", fails=True)
    pages = {path.name for path in small_study.results.glob("*.html")}
    assert pages == {"report.outdated.html", "audit.html"}  # the audit depends on no run


def test_retraining_replaces_a_link_to_moved_weights_and_keeps_them(small_study):
    weights = small_study.results / RUN / "model"
    moved_weights = weights.rename(small_study.root / "scratch")
    weights.symlink_to(moved_weights)
    before = read_files(moved_weights)
    small_study.config["study"] |= {"modes": ["multi_perspective"], "seeds": [0]}
    small_study.config["training"]["epochs"] = 2
    small_study.run("train")
    assert read_files(moved_weights) == before != read_files(weights)


def test_a_foreign_model_directory_does_not_make_the_migration_claim_files(small_study):
    (small_study.results / "pretrained/mine").mkdir()
    (small_study.results / "tables/.fingerprints/verdict.md.json").write_text("{}")
    (small_study.results / "tables/verdict.md").write_text("mine")
    assert_refused(small_study, "results/tables/verdict.md")


def test_other_files_in_the_results_directory_are_read_and_kept(small_study):
    names = ["votes.csv", "tables/notes.md", f"{RUN}/notes.txt", f"{RUN}/checkpoint/mine/weights"]
    for name in names:
        (small_study.results / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(small_study.directory / "votes.csv", small_study.results / name)
    small_study.config["datasets"]["votes"]["source"] = "results/votes.csv"
    small_study.config["study"] |= {"modes": ["multi_perspective"], "seeds": [0]}
    small_study.config["training"]["epochs"] = 2
    assert "epoch 2" in small_study.run("metrics")
    assert all((small_study.results / name).is_file() for name in names)
