"""`dissensus predict`, `dissensus export` and the Python interface."""

import io
import json
import shutil
import sys
from contextlib import contextmanager
from itertools import count, islice

import numpy as np
import pandas as pd
import pytest
import torch
from openpyxl import load_workbook
from scipy.special import softmax

from dissensus.cli import main
from dissensus.config import EnsembleConfig, RunConfig, TrainingConfig
from dissensus.corpus.members import select_member_votes
from dissensus.errors import UserError
from dissensus.io.spreadsheet import read_csv
from dissensus.io.storage import read_json, read_parquet, write_parquet
from dissensus.predict import input_file
from dissensus.predict.bundle import export, read_bundle
from dissensus.predict.predictor import Item, Predictor
from dissensus.training.run import fine_tune
from helpers.special_characters import CLASSES
from helpers.workflow import run_command

CPU = torch.device("cpu")
RUNS_PATH = "results/runs/007/tiny"
MODE_PATH = f"{RUNS_PATH}/majority_vote"
RUN_PATH = f"{MODE_PATH}/0"
ITEMS_PATH = "results/data/007/items.parquet"
PROBABILITY_COLUMNS = [f"p_{name}" for name in CLASSES.values()]
TEXTS = [
    "the report is useless",
    'see, "my" notes',
    "NA",
    "text",
    "café 🙂",
    "the report is useless",
]


@pytest.fixture
def study_copy(special_character_study, tmp_path):
    return shutil.copytree(special_character_study, tmp_path / "study")


@pytest.fixture
def run_predict(special_character_study, capsysbinary):
    """Return a function that runs `dissensus predict` on a file, and parses standard output."""

    def run_and_parse(input_path, *flags):
        main(["predict", str(special_character_study / RUN_PATH), str(input_path), *flags])
        output = io.BytesIO(capsysbinary.readouterr().out)
        return pd.read_csv(output, keep_default_na=False, na_values=[""])

    return run_and_parse


def read_calibrated_predictions(study, mode, seed):
    """Return a run's stored predictions at the temperature in metrics.csv, joined with items."""
    metrics = read_csv(study / "results/tables/metrics.csv").query("calibrated")
    temperature = metrics.query("mode == @mode and seed == @seed")["temperature"].iloc[0]
    predictions = read_parquet(study / RUNS_PATH / mode / str(seed) / "predictions.parquet")
    logits = np.log(predictions[PROBABILITY_COLUMNS].to_numpy())
    predictions[PROBABILITY_COLUMNS] = softmax(logits / temperature, axis=1)
    return predictions.merge(read_parquet(study / ITEMS_PATH))


def find_pretrained_directory(study):
    (directory,) = (study / "results/pretrained").glob("[!.]*")
    return directory


@contextmanager
def edit_json(path):
    content = json.loads(path.read_text())
    yield content
    path.write_text(json.dumps(content))


@pytest.mark.parametrize("mode", ["majority_vote", "annotator_heads"])
def test_export_reproduces_calibrated_predictions_without_the_results(study_copy, mode):
    expected = read_calibrated_predictions(study_copy, mode, 1).query("split == 'test'")
    main(["export", str(study_copy / RUNS_PATH / mode / "1"), str(study_copy / "exported")])
    shutil.rmtree(study_copy / "results")
    command = [shutil.which("dissensus", path=sys.prefix + "/bin"), "predict", "exported"]
    output = run_command([*command, "votes.csv", "-o", "out.csv"], study_copy)
    assert output.endswith(" predicted\n")  # no library prints anything at interpreter exit

    actual, votes = read_csv(study_copy / "out.csv"), pd.read_csv(study_copy / "votes.csv")
    assert actual["id"].tolist() == votes["id"].tolist()
    assert actual["row"].tolist() == list(range(2, len(votes) + 2))
    actual = actual.drop_duplicates("id").set_index("id").loc[expected["item_id"]]
    np.testing.assert_allclose(
        actual[PROBABILITY_COLUMNS], expected[PROBABILITY_COLUMNS], atol=1e-5
    )
    assert actual["predicted"].tolist() == expected["predicted"].tolist()
    assert "spread" not in actual


def test_several_seeds_give_mean_spread_and_calibrated_split(special_character_study):
    tables = [
        read_calibrated_predictions(special_character_study, "majority_vote", seed)
        for seed in (0, 1)
    ]
    items = tables[0]
    predictor = Predictor(special_character_study / MODE_PATH)
    predictions = list(predictor.predict(map(Item, items["text"], items["context"])))
    seed_0, seed_1 = (table[f"p_{CLASSES['rude']}"].to_numpy() for table in tables)
    means = [prediction.distribution[CLASSES["rude"]] for prediction in predictions]
    np.testing.assert_allclose(means, (seed_0 + seed_1) / 2, atol=1e-5)
    spreads = [prediction.spread for prediction in predictions]
    np.testing.assert_allclose(spreads, abs(seed_0 - seed_1) / 2**0.5, atol=1e-5)

    counts, other_counts = (items[f"n_{name}"] for name in CLASSES.values())
    vote_counts = counts + other_counts
    disagreement = 2 * counts * other_counts / (vote_counts * (vote_counts - 1))
    dev_disagreement = disagreement[items["split"] == "dev"].dropna()
    splits = np.array([prediction.split for prediction in predictions])[dev_disagreement.index]
    assert splits.mean() == pytest.approx(dev_disagreement.mean(), abs=1e-4)


def test_ensemble_requires_its_members_and_reproduces_its_stored_labels(study_copy):
    items = read_parquet(study_copy / ITEMS_PATH)
    votes = read_parquet(study_copy / "results/data/007/votes.parquet")
    member_votes = select_member_votes(items, votes, EnsembleConfig(max_members=3))
    run_directory = study_copy / RUNS_PATH / "ensemble/0"
    pretrained_directory = find_pretrained_directory(study_copy)

    def train_ensemble(keep_members):
        run_key = {"dataset": "007", "model": "tiny", "mode": "ensemble", "seed": 0}
        training = TrainingConfig(epochs=4, learning_rate=0.003)
        config = RunConfig(**run_key, training=training, keep_members=keep_members)
        fine_tune(config, items, member_votes, pretrained_directory, CPU, run_directory)

    train_ensemble(keep_members=False)
    with pytest.raises(UserError, match="keep_members"):
        Predictor(run_directory)
    train_ensemble(keep_members=True)
    export(run_directory, study_copy / "exported")
    expected = read_parquet(run_directory / "predictions.parquet").merge(items)
    actual = Predictor(study_copy / "exported").predict_table(expected)
    assert actual["predicted"].tolist() == expected["predicted"].tolist()
    assert actual[PROBABILITY_COLUMNS[0]].corr(expected[PROBABILITY_COLUMNS[0]]) > 0.95

    with edit_json(run_directory / "run.json") as record:
        del record["model_files"]
    member = record["fits"][-1]["member"]
    shutil.rmtree(run_directory / "model" / member)
    with pytest.raises(UserError, match=f"model/{member} is missing"):
        Predictor(run_directory)


def test_predictor_consumes_its_input_lazily_and_rejects_other_types(special_character_study):
    predictor = Predictor(special_character_study / RUN_PATH)
    infinite_texts = ("report " * (201 if index % 2 else 1) for index in count())
    short, long = islice(predictor.predict(infinite_texts), 2)
    assert (short.cut, long.cut, short.spread) == (False, True, None)
    with pytest.raises(TypeError, match="a list"):
        predictor.predict("one text")
    with pytest.raises(TypeError, match=r"Expected a string.*got 'nan'"):
        list(predictor.predict([float("nan")]))


WRITERS_BY_FILE_NAME = {
    "plain.csv": lambda table, path: table.to_csv(path, index=False),
    "titled.csv": lambda table, path: path.write_text(
        "\ufeffMy export\n\n" + table.rename(columns=str.upper).to_csv(index=False, sep=";") + ";\n"
    ),
    "part_names.tsv": lambda table, path: table.set_axis(["text", "context"], axis=1).to_csv(
        path, sep="\t"
    ),
    "tab_separated.txt": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    "titled.txt": lambda table, path: path.write_text("My export\n" + table.to_csv(index=False)),
    "concatenated.csv": lambda table, path: path.write_text(
        table[:3].to_csv(index=False) + table[3:].to_csv(index=False)
    ),
    "lewidi.jsonl": lambda table, path: path.write_text(
        "\n".join(json.dumps({"text": json.dumps(row)}) for row in table.to_dict("records"))
    ),
    "workbook.xlsx": lambda table, path: table.to_excel(path, index=False),
    "records.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "table.parquet": lambda table, path: table.to_parquet(path),
}


@pytest.mark.parametrize("file_name", WRITERS_BY_FILE_NAME)
def test_every_file_format_matches_the_python_interface(
    special_character_study, run_predict, tmp_path, file_name, monkeypatch
):
    monkeypatch.setattr(input_file, "CHUNK_ROW_COUNT", 4)
    table = pd.DataFrame({"message": TEXTS, "note": ["the budget", "", "", "", "", ""]})
    WRITERS_BY_FILE_NAME[file_name](table, tmp_path / file_name)
    predictor = Predictor(special_character_study / RUN_PATH)
    predictions = predictor.predict(map(Item, table["message"], table["note"]))
    expected = [list(prediction.distribution.values()) for prediction in predictions]
    actual = run_predict(tmp_path / file_name)
    assert actual.iloc[:, 1].tolist() == TEXTS
    np.testing.assert_allclose(actual[PROBABILITY_COLUMNS], expected, atol=1e-5)


def test_plain_text_has_one_item_per_line_and_needs_the_context_disabled(run_predict, tmp_path):
    input_path = tmp_path / "texts.txt"
    input_path.write_text("\n\n".join(TEXTS))
    with pytest.raises(SystemExit, match=r"context from 'note'.*--context alone"):
        run_predict(input_path)
    actual = run_predict(input_path, "--context")
    assert (actual["text"].tolist(), actual["row"].tolist()) == (TEXTS, [1, 3, 5, 7, 9, 11])


@pytest.mark.parametrize("title", ["", "My export\n"])
def test_comma_in_a_single_column_csv_is_not_a_delimiter(run_predict, tmp_path, title):
    input_path = tmp_path / "texts.csv"
    input_path.write_text(title + "Message\nno, really\nwell, then\n")
    assert run_predict(input_path, "--context")["message"].tolist() == ["no, really", "well, then"]


@pytest.mark.parametrize("file_name", ["chat.csv", "chat.txt"])
def test_cell_with_the_value_text_is_not_a_header(run_predict, tmp_path, file_name):
    (tmp_path / file_name).write_text("id\tbody\ttype\n1\thello\timage\n2\tso\ttext\n3\tno\ttext\n")
    with pytest.raises(SystemExit, match="has only 'id', 'body', 'type'"):
        run_predict(tmp_path / file_name, "--context")


def test_carriage_return_does_not_end_an_output_row(run_predict, tmp_path):
    input_path = tmp_path / "texts.jsonl"
    input_path.write_text(json.dumps({"message": "hi\r=1+1", "self": "x"}))
    actual = run_predict(input_path, "--context", "--keep", "message", "self")
    assert actual["message"].tolist() == ["hi\n=1+1"]


def test_dropped_context_counts_as_truncation(special_character_study):
    items = [Item("report " * 125, context) for context in ("", "the budget")]
    predictions = Predictor(special_character_study / RUN_PATH).predict(items)
    assert [prediction.cut for prediction in predictions] == [False, True]


def test_export_has_uniform_permissions_and_is_rejected_if_a_file_is_missing(
    special_character_study, tmp_path
):
    export(special_character_study / RUN_PATH, tmp_path / "exported")
    assert len({path.stat().st_mode for path in tmp_path.rglob("*.*")}) == 1
    (tmp_path / "exported/seed-0/tokenizer.json").unlink()
    with pytest.raises(UserError, match=r"tokenizer\.json is missing"):
        Predictor(tmp_path / "exported")


def test_export_of_an_unregistered_mode_is_rejected(special_character_study, tmp_path):
    export(special_character_study / RUN_PATH, tmp_path / "exported")
    with edit_json(tmp_path / "exported/dissensus.json") as manifest:
        manifest["origin"]["mode"] = "future_mode"
    with pytest.raises(UserError, match="unknown mode 'future_mode'"):
        Predictor(tmp_path / "exported")


def test_empty_text_has_no_prediction_and_copied_columns_are_escaped(run_predict, tmp_path):
    input_path = tmp_path / "texts.csv"
    input_path.write_text("split,message,note\n=1+1,,so\nb,hello,\n")
    actual = run_predict(input_path, "--keep", "split")
    assert actual["input_split"].tolist() == ["'=1+1", "b"]
    assert actual["split"].isna().tolist() == actual["predicted"].isna().tolist() == [True, False]


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "xlsx"])
def test_typed_output_has_exact_texts(special_character_study, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(input_file, "CHUNK_ROW_COUNT", 1)  # the first chunk has no prediction
    texts = ["", "@user hi", "=1+1", "-3", "#N/A", "007", " a\nb ", "'quoted", "café 🙂"]
    input_path, output_path = tmp_path / "texts.parquet", tmp_path / f"out.{suffix}"
    pd.DataFrame({"id": range(len(texts)), "message": texts, "note": ""}).to_parquet(input_path)
    run_directory = special_character_study / RUN_PATH
    main(["predict", str(run_directory), str(input_path), "-o", str(output_path)])
    if suffix == "xlsx":
        sheet = load_workbook(output_path).active
        assert not {cell.data_type for row in sheet.rows for cell in row} & {"f", "e"}
        header, *rows = sheet.values
        actual = pd.DataFrame(rows, columns=header)
    elif suffix == "jsonl":
        actual = pd.DataFrame(map(json.loads, output_path.read_bytes().splitlines()))
    else:
        actual = pd.read_parquet(output_path)
    assert actual["message"].fillna("").tolist() == texts
    assert actual["predicted"].isna().tolist() == [text == "" for text in texts]
    expected = [list(row.distribution.values()) for row in Predictor(run_directory).predict(texts)]
    np.testing.assert_allclose(actual[PROBABILITY_COLUMNS][1:], expected[1:], atol=1e-5)


def test_failure_overwrites_nothing_and_leaves_no_partial_output(
    special_character_study, run_predict, tmp_path, monkeypatch
):
    monkeypatch.setattr(input_file, "CHUNK_ROW_COUNT", 2)
    input_path = tmp_path / "texts.csv"
    input_path.write_text("message,note\n" + "a,b\n" * 5 + "a,b,c\n")
    with pytest.raises(SystemExit, match="row 7 has 3 cells"):
        run_predict(input_path, "-o", str(tmp_path / "out.csv"))
    with pytest.raises(SystemExit, match="it is the input"):
        run_predict(input_path, "-o", str(input_path), "--force")
    with pytest.raises(UserError, match="in use"):
        export(special_character_study / MODE_PATH, tmp_path)
    assert list(tmp_path.iterdir()) == [input_path]


def test_seeds_with_different_settings_and_changed_votes_are_rejected(study_copy):
    with edit_json(study_copy / MODE_PATH / "1/run.json") as record:
        record["settings"]["training"]["epochs"] = 1
    with pytest.raises(UserError, match="other settings"):
        read_bundle(study_copy / MODE_PATH)
    items = read_parquet(study_copy / ITEMS_PATH)
    items.loc[0, f"n_{CLASSES['rude']}"] += 1
    write_parquet(study_copy / ITEMS_PATH, items)
    with pytest.raises(UserError, match="has changed since"):
        read_bundle(study_copy / RUN_PATH)


def test_seed_trained_on_other_texts_with_the_same_ids_is_rejected(study_copy):
    mode_directory = study_copy / MODE_PATH
    run_directory = mode_directory / "1"
    config = RunConfig(**read_json(run_directory / "run.json")["settings"])
    items = read_parquet(study_copy / ITEMS_PATH)
    items["text"] = items["text"].str[:9]
    shutil.rmtree(run_directory / "model")
    fine_tune(config, items, None, find_pretrained_directory(study_copy), CPU, run_directory)
    with pytest.raises(UserError, match="other settings or texts"):
        read_bundle(mode_directory)

    with edit_json(run_directory / "run.json") as record:
        del record["texts_digest"]
    assert len(read_bundle(mode_directory).seeds) == 2, "the difference is no longer recorded"
    with edit_json(run_directory / "run.json") as record:
        record["settings"]["columns"]["context"] = []
    with pytest.raises(UserError, match="other settings or texts"):
        read_bundle(mode_directory)


def test_record_without_layer_rates_matches_a_seed_with_a_uniform_rate(study_copy):
    mode_directory = study_copy / MODE_PATH
    with edit_json(mode_directory / "0/run.json") as record:
        del record["settings"]["training"]["embedding_rate"]
        del record["settings"]["training"]["head_rate"]
    assert len(read_bundle(mode_directory).seeds) == 2
    with edit_json(mode_directory / "1/run.json") as record:
        record["settings"]["training"]["head_rate"] = 5
    with pytest.raises(UserError, match="other settings"):
        read_bundle(mode_directory)


def test_record_without_items_digest_and_columns_is_readable(study_copy):
    run_directory = study_copy / RUN_PATH
    original = read_bundle(run_directory)
    with edit_json(run_directory / "run.json") as record:
        del record["items_digest"]
        del record["settings"]["columns"]
    migrated = read_bundle(run_directory)
    assert migrated.seeds == original.seeds
    assert (migrated.columns.text, migrated.columns.context) == ("text", ["context"])
    assert read_bundle(run_directory.parent).columns == original.columns, "from the other seed"
