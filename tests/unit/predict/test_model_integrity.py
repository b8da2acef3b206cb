"""`predict` and `export` verify a model's files, and overwrite none of their inputs."""

import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from dissensus.cli import main
from dissensus.errors import UserError
from dissensus.io.digests import digest_files
from dissensus.predict.bundle import export, read_bundle
from dissensus.predict.predictor import Predictor
from helpers import CHECKOUT

MODE_DIRECTORY = Path("results/runs/007/tiny/majority_vote")
MODEL_FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


@pytest.fixture(autouse=True)
def enter_study_copy(special_character_study, tmp_path, monkeypatch):
    for name in (MODE_DIRECTORY, "results/data", "results/tables"):
        shutil.copytree(special_character_study / name, tmp_path / name)
    shutil.copy(special_character_study / "votes.csv", tmp_path)
    monkeypatch.chdir(tmp_path)


def edit_json(path, **changes):
    """Set keys of a JSON file, and remove those whose new value is None."""
    content = json.loads(path.read_text()) | changes
    removed_keys = {key for key, value in changes.items() if value is None}
    path.write_text(json.dumps({key: content[key] for key in content if key not in removed_keys}))


def record_digests(run_directory, has_digests=True):
    digests = digest_files(run_directory / "model") if has_digests else None
    edit_json(run_directory / "run.json", model_files=digests)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:-10])


def flip_last_bit(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def assert_rejected(directory, message):
    with pytest.raises(SystemExit, match=message):
        main(["predict", str(directory), "votes.csv", "-o", "rejected.csv"])
    with pytest.raises(SystemExit, match=message):
        main(["export", str(directory), "second"])
    with pytest.raises(UserError, match=message):
        Predictor(directory)
    assert not Path("rejected.csv").exists() and not Path("second").exists()


@pytest.mark.parametrize("has_digests", [True, False])
@pytest.mark.parametrize("damage_file", [Path.unlink, truncate_file])
@pytest.mark.parametrize("name", MODEL_FILES)
def test_damaged_seed_is_rejected_beside_an_intact_one(name, damage_file, has_digests):
    record_digests(MODE_DIRECTORY / "1", has_digests)
    damage_file(MODE_DIRECTORY / "1/model" / name)
    assert_rejected(
        MODE_DIRECTORY, f"1/model/{name} (is missing|is truncated|has changed).*run the study"
    )
    assert len(read_bundle(MODE_DIRECTORY / "0").seeds) == 1


def test_changed_weights_of_the_same_size_are_rejected():
    record_digests(MODE_DIRECTORY / "0")
    export(MODE_DIRECTORY / "0", "exported")
    flip_last_bit(MODE_DIRECTORY / "0/model/model.safetensors")
    flip_last_bit(Path("exported/seed-0/model.safetensors"))
    assert_rejected(MODE_DIRECTORY, r"model\.safetensors has changed: its SHA-256")
    assert_rejected("exported", r"model\.safetensors has changed: its SHA-256.*export again")


def test_added_file_is_rejected_only_if_transformers_may_load_it():
    record_digests(MODE_DIRECTORY / "0")
    for name in ("notes.txt", ".DS_Store"):
        (MODE_DIRECTORY / "0/model" / name).write_text("user data")
    assert len(read_bundle(MODE_DIRECTORY).seeds) == 2
    (MODE_DIRECTORY / "0/model/added_tokens.json").write_text('{"new": 9}')
    assert_rejected(MODE_DIRECTORY, r"added_tokens\.json was added")


@pytest.mark.parametrize("damage_file", [Path.unlink, truncate_file])
@pytest.mark.parametrize("name", ["run.json", "predictions.parquet"])
def test_seed_with_a_damaged_record_is_rejected(name, damage_file):
    damage_file(MODE_DIRECTORY / "1" / name)
    assert_rejected(MODE_DIRECTORY, f"1/{name} is (missing|truncated)")


@pytest.mark.parametrize("has_digests", [True, False])
def test_emptied_model_directory_is_rejected(has_digests):
    record_digests(MODE_DIRECTORY / "1", has_digests)
    for name in MODEL_FILES:
        (MODE_DIRECTORY / "1/model" / name).unlink()
    assert_rejected(MODE_DIRECTORY, r"1/model/config\.json is missing")


@pytest.mark.parametrize("has_readme", [True, False])
def test_seed_without_kept_weights_is_skipped_unless_it_is_the_only_one(has_readme, caplog):
    record_digests(MODE_DIRECTORY / "1", has_digests=not has_readme)
    shutil.rmtree(MODE_DIRECTORY / "1/model")
    if has_readme:
        (MODE_DIRECTORY / "1/model").mkdir()
        (MODE_DIRECTORY / "1/model/README.txt").write_text(
            "The config's `keep_weights` left these out.\n"
        )
    (MODE_DIRECTORY / "2/checkpoint").mkdir(parents=True)  # a seed that is still training
    main(["export", str(MODE_DIRECTORY), "exported"])
    assert [seed.seed for seed in read_bundle(Path("exported")).seeds] == [0]
    assert "Seeds without weights are not used: 1" in caplog.text
    assert_rejected(MODE_DIRECTORY / "1", "has no weights")


def test_export_without_sha256s_is_accepted_unless_damaged():
    export(MODE_DIRECTORY, "exported")
    manifest = Path("exported/dissensus.json")
    edit_json(manifest, sha256=None)
    assert len(read_bundle(manifest.parent).seeds) == 2
    sizes = json.loads(manifest.read_text())["bytes"]
    del sizes["seed-1/model.safetensors"]
    edit_json(manifest, bytes=sizes)
    Path("exported/seed-1/model.safetensors").unlink()
    assert_rejected("exported", r"seed-1/model\.safetensors is missing")
    truncate_file(manifest)
    assert_rejected("exported", r"dissensus\.json is truncated")


@pytest.mark.parametrize("directory", ["exported", "results/runs/votes/tiny/multi_perspective"])
def test_format_1_run_and_export_reproduce_their_predictions(directory, monkeypatch):
    with tarfile.open(CHECKOUT / "tests/fixtures/format_1.tar.xz") as archive:
        archive.extractall("format_1", filter="data")
    monkeypatch.chdir("format_1")
    export(directory, "copy")
    for source in (directory, "copy"):
        main(["predict", source, "votes.csv", "-o", "out.csv", "--force"])
        actual, expected = pd.read_csv("out.csv"), pd.read_csv("predicted.csv")
        pd.testing.assert_frame_equal(actual.iloc[:, : expected.shape[1]], expected, atol=1e-5)
    next(Path(directory).rglob("tokenizer.json")).unlink()
    assert_rejected(directory, r"tokenizer\.json is missing")


def test_python_tokenizer_needs_no_tokenizer_json():
    edit_json(MODE_DIRECTORY / "0/model/tokenizer_config.json", backend="custom")
    (MODE_DIRECTORY / "0/model/tokenizer.json").unlink()
    record_digests(MODE_DIRECTORY / "0", has_digests=False)
    assert len(read_bundle(MODE_DIRECTORY).seeds) == 2


def test_export_contains_no_absolute_path(tmp_path, tmp_path_factory):
    run_directory, labels = MODE_DIRECTORY / "0", {"0": "/r/funny", "1": "/r/news"}
    checkpoint = {"checkpoint": str(tmp_path / "my-bert"), "revision": "1"}
    edit_json(run_directory / "run.json", pretrained=checkpoint)
    edit_json(run_directory / "model/config.json", _name_or_path=str(tmp_path), id2label=labels)
    edit_json(run_directory / "model/tokenizer_config.json", name_or_path=str(tmp_path))
    record_digests(run_directory)
    export(run_directory, "exported")

    root = str(tmp_path_factory.getbasetemp()).encode()
    files = [path for path in Path("exported").rglob("*") if path.is_file()]
    assert len(files) == 5
    assert [path for path in files if root in path.read_bytes()] == []
    assert read_bundle(Path("exported")).origin["checkpoint"] == "my-bert"
    assert json.loads(Path("exported/seed-0/config.json").read_text())["id2label"] == labels
    predictions = (list(Predictor(path).predict(["so"])) for path in ("exported", run_directory))
    assert next(predictions) == next(predictions)


@pytest.mark.parametrize("target", ["0/model/copy", "0/new/copy", "copy"])
def test_export_rejects_a_target_inside_its_source(target):
    Path("link").symlink_to(MODE_DIRECTORY)
    expected = digest_files(MODE_DIRECTORY)
    with pytest.raises(UserError, match="it is inside"):
        export(MODE_DIRECTORY, Path("link", target))
    assert digest_files(MODE_DIRECTORY) == expected


def test_export_accepts_an_empty_directory():
    Path("exported").mkdir()
    export(MODE_DIRECTORY, "exported")
    assert len(read_bundle(Path("exported")).seeds) == 2


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("missing/../votes.csv", "it is the input"),
        ("votes-link.csv", "it is the input"),
        ("weights-link.csv", "it is the input"),
        ("metrics-link.csv", "it is the input"),
        ("results/tables/metrics.csv", "holds a study's results"),
        ("results/data/007/new.csv", "holds a study's results"),
        (f"{MODE_DIRECTORY}/0/run.json", r"must name a \.csv, "),
        ("directory.csv", "is a directory"),
    ],
)
def test_predict_does_not_replace_an_input_or_a_result(output, message):
    Path("votes-link.csv").hardlink_to("votes.csv")
    Path("metrics-link.csv").hardlink_to("results/tables/metrics.csv")
    Path("weights-link.csv").symlink_to(MODE_DIRECTORY / "0/model/model.safetensors")
    Path("directory.csv").mkdir()
    expected = digest_files(Path())
    with pytest.raises(SystemExit, match=message):
        main(["predict", str(MODE_DIRECTORY), "votes.csv", "-o", output, "--force"])
    assert digest_files(Path()) == expected


def test_predict_with_an_export_protects_its_files_and_the_tables_but_not_its_own_output():
    export(MODE_DIRECTORY / "0", "exported")
    Path("manifest.csv").symlink_to("exported/dissensus.json")
    Path("texts.csv").write_text("message,note\nhello,\n")
    for output in ("manifest.csv", "results/tables/metrics.csv"):
        with pytest.raises(SystemExit, match="Cannot write to"):
            main(["predict", "exported", "texts.csv", "-o", output, "--force"])
    for output in (Path("exported/out.csv"), Path("results/out.csv")):
        output.write_text("earlier")
        main(["predict", "exported", "texts.csv", "-o", str(output), "--force"])
        assert output.read_text().startswith("row,message,predicted")
