"""A real study with summaries: the training inputs, and the jobs that each edit invalidates."""

import copy
import shutil

import pandas as pd
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from helpers.corpora import HEADER, LONG, build_vote_rows, write_csv
from helpers.summarizer import generate_document, save_tiny_summarizer
from helpers.workflow import plan_jobs, run_snakemake

COMMON_SETTINGS = {
    "threshold": 40,
    "budget": 20,
    "tokenizer": "./tiny-bert",
    "scorer": "./tiny-bert",
}
SETTINGS_BY_DATASET = {
    "bart": COMMON_SETTINGS | {"backend": "seq2seq", "checkpoint": "./tiny-bart"},
    "column": COMMON_SETTINGS | {"backend": "column", "column": "gist"},
    "short": COMMON_SETTINGS | {"backend": "extractive", "threshold": 5000},
    "plain": "off",
}
CONFIG = {
    "study": {"datasets": ["bart", "plain"], "models": ["tiny"], "modes": ["multi_perspective"]}
    | {"seeds": [0]},
    "explain": {"items": 0},
    "datasets": {
        name: LONG | {"source": "votes.csv", "summarize": settings}
        for name, settings in SETTINGS_BY_DATASET.items()
    },
    "models": {"tiny": {"checkpoint": "./tiny-bert", "epochs": 1}},
    "device": "cpu",
}


@pytest.fixture(scope="module")
def finished_study(tmp_path_factory, tiny_checkpoint):
    directory = tmp_path_factory.mktemp("summaries")
    shutil.copytree(tiny_checkpoint(), directory / "tiny-bert")
    save_tiny_summarizer(directory / "tiny-bart")
    rows = [
        [item, generate_document(3, item) if int(item) % 2 else text, *vote, f"gist {item}"]
        for item, text, *vote in build_vote_rows(40)
    ]
    write_csv(directory / "votes.csv", [[*HEADER, "gist"], *rows])
    run_snakemake(directory, CONFIG)
    return directory


@pytest.fixture
def study(finished_study, tmp_path):
    shutil.copytree(finished_study, tmp_path, dirs_exist_ok=True)
    return tmp_path, copy.deepcopy(CONFIG)


def test_the_model_reads_the_summaries_and_the_items_keep_the_originals(finished_study):
    data_directory = finished_study / "results/data"
    run_directory = finished_study / "results/runs/bart/tiny/multi_perspective/0"
    texts = pd.read_parquet(data_directory / "bart/items.parquet").set_index("item_id")["text"]
    summaries = pd.read_parquet(data_directory / "bart/summaries.parquet").set_index("item_id")
    assert texts["001"] == generate_document(3, "001")
    assert summaries.index.tolist() == texts.index[1::2].tolist()
    assert summaries["summary_tokens"].between(1, 20).all()
    assert not (data_directory / "plain/summaries.parquet").exists()

    predictions = pd.read_parquet(run_directory / "predictions.parquet").set_index("item_id")
    assert 0 < predictions.index.isin(summaries.index).sum() < len(predictions)
    model_directory = run_directory / "model"
    model_texts = [summaries["summary"].get(item, texts[item]) for item in predictions.index]
    inputs = AutoTokenizer.from_pretrained(model_directory)(
        model_texts, padding=True, return_tensors="pt"
    )
    with torch.no_grad():
        logits = AutoModelForSequenceClassification.from_pretrained(model_directory)(
            **inputs
        ).logits
    assert predictions[["p_no", "p_yes"]].to_numpy() == pytest.approx(logits.softmax(1), abs=1e-5)


SCORING_JOBS = {"score_summaries/bart", "summary_tables", "build_report"}
DOWNSTREAM_JOBS = SCORING_JOBS | {
    "summarize/bart",
    "check_tokens/bart/tiny",
    "fine_tune/bart/tiny/multi_perspective/0",
    "score",
}


@pytest.mark.parametrize(
    ("edit", "expected_jobs"),
    [
        ({"batch_size": 2, "if_missing": "stop"}, set()),
        ({"scorer_layer": 1}, SCORING_JOBS),
        ({"budget": 19}, DOWNSTREAM_JOBS | {"score_tables", "score_references/bart"}),
    ],
)
def test_config_edit_reruns_only_the_affected_jobs(study, edit, expected_jobs):
    directory, config = study
    config["datasets"]["bart"]["summarize"] |= edit
    assert plan_jobs(directory, config) == expected_jobs


def test_disabling_summaries_retrains_only_that_dataset(study):
    directory, config = study
    config["datasets"]["bart"]["summarize"] = "off"
    expected = {"fine_tune/bart/tiny/multi_perspective/0", "remove_obsolete"}
    expected.add("check_tokens/bart/tiny")
    assert plan_jobs(directory, config, "train") == expected


def test_summary_tables_are_deleted_when_no_dataset_is_summarized(study):
    directory, config = study
    config["study"]["datasets"] = ["plain"]
    plan_jobs(directory, config, "data")
    assert len(list(directory.glob("results/tables/summaries.*"))) == 3
    run_snakemake(directory, config, "data")
    assert not list(directory.glob("results/tables/summaries.*"))


def test_edited_document_is_one_cache_miss_and_the_table_lists_every_backend(study):
    directory, config = study
    votes_path = directory / "votes.csv"
    old_document, new_document = generate_document(3, "001"), generate_document(4)
    votes_path.write_text(votes_path.read_text().replace(old_document, new_document))
    config["study"]["datasets"] += ["column", "short"]
    output = run_snakemake(directory, config, "summaries")
    assert "[bart] 19 summaries are in the cache, and 1 to make" in output
    assert (directory / "results/tables/summaries.md").read_text() in output

    column_summaries = pd.read_parquet(directory / "results/data/column/summaries.parquet")
    assert (column_summaries["summary"] == "gist " + column_summaries["item_id"]).all()
    table = pd.read_csv(directory / "results/tables/summaries.csv", index_col="dataset")
    assert table["summaries"].to_dict() == {"bart": 20, "column": 20, "short": 0}
    assert table["bertscore_f1"].between(0, 1).tolist() == [True, True, False]
