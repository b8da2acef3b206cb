"""Sources of several files: batches, annotators, splits, and a file of items."""

import json

import pandas as pd
import pytest
from pydantic import ValidationError

from dissensus.config import DatasetConfig, ReaderConfig
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.items import read_items
from dissensus.errors import UserError
from helpers.corpora import (
    HEADER,
    LONG,
    assert_same_corpus,
    build_vote_rows,
    count_set_aside,
    read_dataset,
    read_rows,
    write_csv,
)

ROWS = build_vote_rows()
WORKERS = ["worker 0", "worker 1", "worker 2"]
PER_ANNOTATOR = LONG | {"annotator": None, "annotator_per_file": True}


@pytest.fixture
def expected_corpus(tmp_path_factory):
    return read_rows(tmp_path_factory.mktemp("expected"), ROWS)


def write_files(directory, rows_by_name, header=HEADER):
    for name, rows in rows_by_name.items():
        (directory / name).parent.mkdir(exist_ok=True)
        write_csv(directory / name, [header, *rows])
    return [str(directory / name) for name in rows_by_name]


def test_list_glob_and_directory_give_the_same_corpus(tmp_path, expected_corpus):
    paths = write_files(tmp_path, {"batch1.csv": ROWS[:100], "batch2.csv": ROWS[100:]})
    (tmp_path / "~$batch1.csv").write_text("Excel's lock file")
    (tmp_path / "notes.txt").write_text("no votes")
    for source in (paths, tmp_path / "*.csv", tmp_path):
        assert_same_corpus(read_dataset(source, **LONG), expected_corpus)


@pytest.mark.parametrize(("policy", "expected_label"), [("first", "yes"), ("last", "no")])
def test_rounds_are_read_in_numeric_order(tmp_path, policy, expected_label):
    rounds = {"round2.csv": [["x", "t", "w", "yes"]], "round10.csv": [["x", "t", "w", "no"], *ROWS]}
    write_files(tmp_path, rounds)
    corpus = read_dataset(tmp_path / "round*.csv", **LONG, conflicting_votes=policy)
    assert corpus.votes.query("item_id == 'x'")["label"].tolist() == [expected_label]


def test_batches_may_restart_their_ids(tmp_path):
    other_rows = [[item_id, f"another {text}", *vote] for item_id, text, *vote in ROWS]
    paths = write_files(tmp_path, {"a.csv": ROWS, "b.csv": other_rows})
    item_ids = read_dataset(paths, **LONG).items["item_id"]
    assert (len(item_ids), item_ids[0], item_ids[60]) == (120, "a-000", "b-000")


def test_files_that_number_the_same_texts_differently_are_rejected(tmp_path):
    renumbered_rows = [[f"{59 - int(item_id):03}", *cells] for item_id, *cells in ROWS]
    paths = write_files(tmp_path, {"a.csv": ROWS, "b.csv": renumbered_rows})
    with pytest.raises(UserError, match=r"b\.csv, row \d+: item '\d+' has the text"):
        read_dataset(paths, **LONG)


def test_wide_batches_may_have_different_annotators(tmp_path):
    write_files(tmp_path, {"a.csv": [["one", "yes"], ["two", "no"]]}, ["text", "first"])
    write_files(tmp_path, {"b.csv": [["two", "yes"], ["one", "yes"]]}, ["text", "second"])
    settings = {"layout": "wide", "text": "text"}
    items = read_dataset(tmp_path, **settings, votes=["first", "second"]).items
    assert items.set_index("text")["n_yes"].to_dict() == {"one": 2, "two": 1}
    with pytest.raises(UserError, match="no column 'third'"):
        read_dataset(tmp_path, **settings, votes=["first", "second", "third"])
    with pytest.raises(UserError, match=r"b\.csv has no column 'first'"):
        read_dataset(tmp_path, **settings, votes=["first"])


@pytest.mark.parametrize("template", ["{}.csv", "{}/annotations.csv"])
def test_annotator_is_the_file_name_or_the_directory(tmp_path, expected_corpus, template):
    write_files(tmp_path, {template.format(name): ROWS[i::3] for i, name in enumerate(WORKERS)})
    corpus = read_dataset(tmp_path / template.format("*"), **PER_ANNOTATOR)
    assert_same_corpus(corpus, expected_corpus)


def test_annotator_is_ambiguous_if_names_and_directories_vary(tmp_path):
    paths = write_files(tmp_path, dict.fromkeys(["a/1.csv", "a/2.csv", "b/1.csv"], ROWS))
    with pytest.raises(UserError, match="both vary"):
        read_dataset(paths, **PER_ANNOTATOR)


def test_file_count_is_limited_by_the_length_of_a_job_argument():
    with pytest.raises(ValidationError, match=r"2,000 files, and .* the limit is 9\d\d"):
        DatasetConfig(source=[f"{number:06}.csv" for number in range(2000)], **LONG)


def write_votes_and_items(directory, item_rows):
    write_files(directory, {"votes.csv": [[row[0], *row[2:]] for row in ROWS]}, ["id", *HEADER[2:]])
    (items_file,) = write_files(directory, {"items.csv": item_rows}, ["key", "text"])
    return LONG | {"items_file": items_file, "items_id": "key"}


def test_items_file_gives_the_texts(tmp_path, expected_corpus):
    settings = write_votes_and_items(tmp_path, [row[:2] for row in ROWS[::-3]])
    assert_same_corpus(read_dataset(tmp_path / "*.csv", **settings), expected_corpus)


def test_votes_on_an_item_that_items_file_lacks_are_set_aside(tmp_path):
    settings = write_votes_and_items(tmp_path, [row[:2] for row in ROWS[3::3]])
    corpus = read_dataset(tmp_path, **settings)
    assert count_set_aside(corpus) == {("item", "empty text"): 1, ("vote", "empty text"): 3}


@pytest.mark.parametrize(
    ("item_rows", "message"),
    [
        ([["x", "t"]], "items.csv has none of the items under 'key'"),
        ([["000", "t"], ["000", "u"]], "items.csv, row 3: item '000' has the text 'u'"),
    ],
)
def test_invalid_items_file_is_rejected(tmp_path, item_rows, message):
    with pytest.raises(UserError, match=message):
        read_dataset(tmp_path, **write_votes_and_items(tmp_path, item_rows))


@pytest.mark.parametrize("header", [HEADER, HEADER[:2]], ids=["empty-labels", "no-label-column"])
def test_test_split_without_labels_keeps_its_items(tmp_path, header):
    (train,) = write_files(tmp_path, {"train.csv": [*ROWS, ["y", "unrated", "w", ""]]})
    (test,) = write_files(tmp_path, {"test.csv": [["x", "unlabelled"]]}, header)
    corpus = read_dataset({"train": train, "test": test}, **LONG, ties="drop")
    test_items = corpus.items.query("split == 'test'")
    assert test_items[["item_id", "n_no", "n_yes"]].to_numpy().tolist() == [["x", 0, 0]]
    assert test_items["majority"].isna().all()
    assert corpus.set_aside.query("kind == 'item'")["item_id"].tolist() == ["y"]


@pytest.mark.parametrize(
    "annotations", [{"annotations": {"B": "", "A": ""}}, {"annotations": ""}, {}]
)
def test_items_and_their_annotators_are_read_without_votes(tmp_path, annotations):
    entry = {"text": {"context": "c", "response": "r"}, "annotators": "B, A,A"} | annotations
    path = tmp_path / "test.json"
    path.write_text(json.dumps({"9": entry, "10": entry | {"annotators": "B,A,C"}}))
    items = read_items({"all": SourceFile(path, path.name)}, ReaderConfig(layout="lewidi"))
    expected = {
        "item_id": ["9", "10"],
        "row": [1, 2],
        "text": "r",
        "context": "c",
        "prefix": "",
        "annotators": [["B", "A"], ["B", "A", "C"]],
    }
    pd.testing.assert_frame_equal(items, pd.DataFrame(expected))
