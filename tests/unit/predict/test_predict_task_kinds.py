"""Prediction and export for each kind of task, per annotator, and with a minimum precision."""

import json
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, softmax
from scipy.stats import poisson_binom
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from dissensus.cli import main
from dissensus.config import EnsembleConfig, InputColumns, RunConfig, TrainingConfig
from dissensus.corpus.members import select_head_votes, select_member_votes
from dissensus.corpus.pseudonyms import assign_pseudonyms
from dissensus.errors import UserError
from dissensus.io.paths import ResultPaths, RunKey
from dissensus.io.storage import read_json, read_parquet, write_parquet
from dissensus.predict.bundle import export, read_bundle
from dissensus.predict.predictor import Predictor
from dissensus.scoring.calibration import Calibration
from dissensus.tasks import build_task
from dissensus.training.run import fine_tune
from helpers import CHECKOUT

pytestmark = pytest.mark.slow

TEXTS = ["the report is useless", "see my notes", "we meet at ten"]
CLASSES = {"categorical": ["0", "1"], "ordinal": list("1234"), "multi_label": ["rude", "brief"]}
# Each annotator's vote on each of `TEXTS`.
VOTES = {
    "categorical": {"Ann1": "100", "Ann2": "100", "Ann3": "110"},
    "ordinal": {"Ann1": "311", "Ann2": "321", "Ann3": "443"},
    "multi_label": {
        "Ann1": ["rude", "brief", ""],
        "Ann2": ["rude", "brief", ""],
        "Ann3": ["rude|brief", "brief", "rude"],
    },
}
ITEMS = pd.DataFrame({"text": TEXTS, "context": "", "prefix": ""})


@pytest.fixture(scope="module")
def train_runs(tmp_path_factory, fetched_checkpoint):
    """Return a function that trains a mode on `VOTES`, once, and returns its paths."""

    @cache
    def train_mode(kind, mode, seed_count=1):
        results = ResultPaths(tmp_path_factory.mktemp(kind))
        task, dataset = build_task(CLASSES[kind], kind), results.get_dataset("toy")
        splits = ["train"] * 60 + ["dev"] * 30 + ["test"] * 3
        items = pd.concat([ITEMS] * (len(splits) // 3), ignore_index=True)
        items = items.assign(item_id=items.index.astype("str"), split=splits, group="")
        votes = pd.DataFrame(
            {"item_id": str(index), "annotator_id": name, "label": labels[index % 3], "slot": None}
            for index in items.index
            for name, labels in VOTES[kind].items()
        )
        counts = task.tally_votes(votes["label"], votes["item_id"].astype(int), len(items))
        items = items.assign(**task.build_count_columns(counts))
        items["majority"] = task.format_labels(task.compute_hard_labels(counts)[0])
        write_parquet(dataset.items, items)
        write_parquet(dataset.votes, votes)
        write_parquet(dataset.pseudonyms, assign_pseudonyms(votes))
        member_votes = {
            "annotator_heads": select_head_votes(items, votes),
            "ensemble": select_member_votes(items, votes, EnsembleConfig(max_members=2)),
        }.get(mode)
        for seed in range(seed_count):
            key = RunKey("toy", "tiny", mode, seed)
            config = RunConfig(
                **vars(key),
                training=TrainingConfig(epochs=15, learning_rate=0.005, patience=15),
                task_kind=kind,
                keep_members=True,
                columns=InputColumns(text="text"),
            )
            run = results.get_run(key)
            pretrained_directory, device = fetched_checkpoint(), torch.device("cpu")
            fine_tune(config, items, member_votes, pretrained_directory, device, run.directory)
        return SimpleNamespace(mode=run.directory.parent, run=run, dataset=dataset)

    return train_mode


def select_probabilities(table):
    return table.filter(regex="^p_").to_numpy()


@pytest.mark.parametrize(
    ("kind", "problem_type", "link"),
    [
        ("ordinal", "single_label_classification", lambda logits: softmax(logits, axis=1)),
        ("multi_label", "multi_label_classification", expit),
    ],
)
def test_export_gives_the_same_probabilities_in_transformers(
    train_runs, tmp_path, kind, problem_type, link
):
    export(train_runs(kind, "multi_perspective").mode, tmp_path / "exported")
    model = AutoModelForSequenceClassification.from_pretrained(tmp_path / "exported/seed-0")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "exported/seed-0")
    logits = model(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits.detach().numpy()
    (seed,) = read_json(tmp_path / "exported/dissensus.json")["seeds"]
    actual = Predictor(tmp_path / "exported").predict_table(ITEMS)
    assert model.config.problem_type == problem_type
    expected = link(logits / seed["calibration"]["temperature"])
    np.testing.assert_allclose(select_probabilities(actual), expected, atol=1e-4)


def test_ordinal_prediction_has_the_median_and_the_expected_rating(train_runs):
    predictions = list(Predictor(train_runs("ordinal", "multi_perspective").mode).predict(TEXTS))
    assert [prediction.label for prediction in predictions] == ["3", "2", "1"]
    for prediction in predictions:
        expected = sum(int(name) * share for name, share in prediction.distribution.items())
        assert prediction.expected_rating == pytest.approx(expected)


def test_multi_label_prediction_joins_its_classes(train_runs):
    predictions = Predictor(train_runs("multi_label", "multi_perspective").mode).predict(TEXTS)
    assert [prediction.label for prediction in predictions] == ["rude", "brief", ""]


@pytest.mark.parametrize("kind", VOTES)
def test_each_annotator_gets_their_vote_and_an_unknown_one_the_population(train_runs, kind):
    predictor = Predictor(train_runs(kind, "annotator_heads", 2).mode)
    panel = ["Ann3", "stranger", " ann1"]
    actual = predictor.predict_per_annotator(ITEMS.assign(annotators=[panel] * 3))
    assert actual.index.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert actual["has_annotator_model"].tolist() == [True, False, True] * 3
    assert actual["predicted"][0::3].tolist() == list(VOTES[kind]["Ann3"])
    assert actual["predicted"][2::3].tolist() == list(VOTES[kind]["Ann1"])
    expected = select_probabilities(predictor.predict_table(ITEMS))
    np.testing.assert_allclose(select_probabilities(actual[1::3]), expected)


@pytest.mark.parametrize("mode", ["ensemble", "annotator_heads"])
def test_annotators_reproduce_the_stored_member_predictions(train_runs, mode):
    run = train_runs("categorical", mode, 1 if mode == "ensemble" else 2).run
    stored = read_parquet(run.member_predictions).query("split == 'test'")
    items = ITEMS.iloc[stored["item_id"].astype(int) % 3]
    items = items.assign(annotators=[[name] for name in stored["member"]])
    actual = Predictor(run.directory).predict_per_annotator(items)
    temperature = read_bundle(run.directory).seeds[0].annotator_temperature
    expected = softmax(np.log(select_probabilities(stored)) / temperature, axis=1)
    np.testing.assert_allclose(select_probabilities(actual), expected, atol=1e-3)


def test_mode_without_annotator_models_gives_everyone_the_same_vote(train_runs, tmp_path):
    (tmp_path / "new.csv").write_text(f"id,text\na,{TEXTS[0]}\nb,\n")
    run_directory = train_runs("ordinal", "multi_perspective").mode
    flags = ["--per-annotator", "-o", str(tmp_path / "out.parquet")]
    main(["predict", str(run_directory), str(tmp_path / "new.csv"), *flags])
    actual = pd.read_parquet(tmp_path / "out.parquet")
    assert actual["id"].tolist() == list("aaabbb")
    assert actual["annotator"].tolist() == ["annotator-1", "annotator-2", "annotator-3"] * 2
    assert actual["predicted"].fillna("").tolist() == ["3"] * 3 + [""] * 3


@pytest.mark.parametrize("name", ["google_forms.csv", "qualtrics.csv"])
def test_survey_gives_a_row_for_each_item_and_respondent(train_runs, tmp_path, name):
    run_directory, inputs = (
        train_runs("ordinal", "multi_perspective").mode,
        CHECKOUT / "tests/fixtures/inputs",
    )
    flags = ["--per-annotator", "-o", str(tmp_path / "out.csv")]
    main(["predict", str(run_directory), str(inputs / name), *flags])
    actual = pd.read_csv(tmp_path / "out.csv")
    assert (len(actual), actual["annotator"].nunique()) == (54, 3)
    assert set(actual["text"]) == set(pd.read_csv(inputs / "control.csv")["text"])


def write_submission(run_directory, directory, *flags):
    """Predict `TEXTS` for the panel Ann3, Ann1, and return the lists of both files."""
    entries = {
        f"0{index}": {"text": {"response": text, "context": "so"}, "annotators": "Ann3, Ann1"}
        for index, text in enumerate(TEXTS)
    }
    (directory / "Toy_test.json").write_text(json.dumps(entries))
    flags = ["--format", "lewidi", "-o", str(directory / "out"), "--force", *flags]
    main(["predict", str(run_directory), str(directory / "Toy_test.json"), *flags])
    files = []
    for name in ("soft", "pe"):
        lines = (directory / f"out/Toy_test_{name}.tsv").read_text().splitlines()
        item_ids, lists = zip(*(line.split("\t") for line in lines), strict=True)
        assert list(item_ids) == list(entries)
        files.append(list(map(json.loads, lists)))
    return files


@pytest.mark.parametrize(
    ("kind", "first_shares", "first_votes"),
    [
        ("categorical", [0, 1], [1, 1]),
        ("ordinal", [0, 0, 0, 0.5, 0.5], [4, 3]),
        ("multi_label", [[0.5, 0.5], [0, 1]], [[1, 0], [1, 1]]),  # brief, rude
    ],
)
def test_lewidi_files_have_the_panel_shares_and_votes(
    train_runs, tmp_path, kind, first_shares, first_votes
):
    shares, votes = write_submission(train_runs(kind, "annotator_heads", 2).mode, tmp_path)
    assert (shares[0], votes[0]) == (first_shares, first_votes)


def test_lewidi_files_have_one_line_for_an_item_with_a_row_per_vote(train_runs, tmp_path):
    rows = [f"7,{TEXTS[0]},Ann3", f"8,{TEXTS[1]},Ann1", f"7,{TEXTS[0]},Ann1"]
    (tmp_path / "new.csv").write_text("\n".join(["id,text,annotator", *rows]))
    run_directory = train_runs("ordinal", "annotator_heads", 2).mode
    flags = ["--format", "lewidi", "-o", str(tmp_path / "out")]
    main(["predict", str(run_directory), str(tmp_path / "new.csv"), *flags])
    assert (tmp_path / "out/new_pe.tsv").read_text() == "7\t[4, 3]\n8\t[1]\n"


def test_default_panel_is_not_confused_by_ids_that_equal_pseudonyms(train_runs):
    bundle = read_bundle(train_runs("ordinal", "annotator_heads", 2).mode)
    pseudonyms = dict(zip(bundle.annotators, reversed(bundle.annotators), strict=True))
    actual = Predictor(replace(bundle, pseudonyms=pseudonyms)).predict_per_annotator(ITEMS[:1])
    assert actual["predicted"].tolist() == ["3", "3", "4"]


def test_annotator_without_a_member_gets_the_vote_that_is_scored(train_runs):
    bundle = read_bundle(train_runs("ordinal", "ensemble").mode)
    # A high temperature moves the median from the members' vote, 1, to the middle of the scale.
    seeds = [replace(bundle.seeds[0], calibration=Calibration(1000))]
    items = ITEMS[2:].assign(annotators=[["stranger"]])
    actual = Predictor(replace(bundle, seeds=seeds)).predict_per_annotator(items)
    assert actual["predicted"].tolist() == ["2"]


def test_lewidi_shares_of_a_pooled_model_are_binomial_medians(train_runs, tmp_path):
    run_directory = train_runs("ordinal", "multi_perspective").mode
    shares, _ = write_submission(run_directory, tmp_path)
    cdfs = select_probabilities(Predictor(run_directory).predict_table(ITEMS)).cumsum(axis=1)
    expected = [[poisson_binom([p, p]).median() / 2 for p in cdf[:-1]] for cdf in cdfs]
    np.testing.assert_allclose(np.cumsum(shares, axis=1)[:, 1:-1], expected)


def test_export_has_no_annotator_id_and_resolves_ids_with_pseudonyms(train_runs, tmp_path, caplog):
    paths, exported = train_runs("ordinal", "annotator_heads", 2), tmp_path / "exported"
    export(paths.mode, exported)
    assert not any(b"ann3" in path.read_bytes().lower() for path in exported.rglob("*config.json"))
    assert "ann3" not in (exported / "dissensus.json").read_text().lower()
    expected = write_submission(paths.mode, tmp_path)
    flags = ["--pseudonyms", str(paths.dataset.pseudonyms)]
    assert write_submission(exported, tmp_path, *flags) == expected
    _, votes = write_submission(exported, tmp_path)
    assert all(first == second for first, second in votes)


def test_min_precision_accepts_only_what_dev_establishes(train_runs, tmp_path):
    run_directory = train_runs("categorical", "annotator_heads", 2).mode
    export(run_directory, exported := tmp_path / "exported")
    items = pd.concat([ITEMS, ITEMS[:1].assign(text="ᚠᚢᚦ ᚨᚱᚲ")])
    for directory in (run_directory, exported):
        # The 30 dev items are all correct, which establishes 0.8 and not 0.95.
        actual = Predictor(directory, min_precision=0.8).predict_table(items)
        assert actual["accepted"].tolist() == [True, True, True, False]
        assert actual["unreadable"].tolist() == [False, False, False, True]
        assert not Predictor(directory, min_precision=0.95).predict_table(items)["accepted"].any()
    with pytest.raises(UserError, match="below 1; got 95"):
        Predictor(exported, min_precision=95)


def test_manifest_of_release_0_5_predicts_the_same(train_runs, tmp_path):
    export(train_runs("categorical", "annotator_heads", 2).mode, exported := tmp_path / "exported")
    expected = Predictor(exported).predict_table(ITEMS)
    manifest = json.loads((exported / "dissensus.json").read_text())
    for key in ("task_kind", "reader", "annotators", "dev_grades"):
        del manifest[key]
    for seed in manifest["seeds"]:
        del seed["annotator_temperature"]
    (exported / "dissensus.json").write_text(json.dumps(manifest))
    pd.testing.assert_frame_equal(Predictor(exported).predict_table(ITEMS), expected)
    with pytest.raises(UserError, match="Export the run again"):
        Predictor(exported, min_precision=0.8)
