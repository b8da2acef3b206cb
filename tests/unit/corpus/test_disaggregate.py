"""`build_corpus`: items, votes, classes and splits, and the selection of members."""

import random
import subprocess
import sys

import pandas as pd
import pytest

from dissensus.config import EnsembleConfig
from dissensus.corpus.members import select_member_votes
from dissensus.errors import UserError
from helpers import EXAMPLE
from helpers.corpora import (
    HEADER,
    LONG,
    assert_same_corpus,
    build_vote_rows,
    count_set_aside,
    read_corpus,
    read_rows,
    write_csv,
)


def get_splits(corpus):
    return corpus.items.set_index("item_id")["split"]


def test_items_have_vote_counts_and_majority_labels(tmp_path):
    tied_rows = [["tied", "a tie", "worker 0", "yes"], ["tied", "a tie", "worker 1", "no"]]
    items = read_rows(tmp_path, build_vote_rows() + tied_rows).items.set_index("item_id")
    assert items["n_yes"][:5].tolist() == [0, 1, 2, 3, 0]
    assert items["majority"][:4].tolist() == ["no", "no", "yes", "yes"]
    assert items.index[items["majority"].isna()].tolist() == ["tied"]
    corpus = read_rows(tmp_path, build_vote_rows() + tied_rows, ties="drop")
    assert count_set_aside(corpus) == {("item", "tied item"): 1, ("vote", "tied item"): 2}


@pytest.mark.parametrize("id_settings", [{}, {"id": None}])
def test_empty_texts_are_excluded_despite_conflicting_splits_and_groups(tmp_path, id_settings):
    rows = [[*row, row[0], "test" if row[0] > "050" else "train"] for row in build_vote_rows()]
    empty_rows = [
        ["x", "", "worker 0", "yes", "a", "train"],
        ["x", "", "worker 1", "no", "b", "test"],
    ]
    header = [*HEADER, "thread", "part"]
    settings = {"group": "thread", "split": "part"} | id_settings
    corpus = read_rows(tmp_path, rows + empty_rows, header, **settings)
    assert_same_corpus(corpus, read_rows(tmp_path, rows, header, **settings))
    assert count_set_aside(corpus) == {("item", "empty text"): 1, ("vote", "empty text"): 2}


def test_texts_and_ids_stay_strings_and_numeric_labels_are_normalized(tmp_path):
    rows = [[*row[:3], str(int(row[3] == "yes"))] for row in build_vote_rows()]
    rows += [["7", "NA", "01", "1.0"], ["7", "NA", "1", " +1"], ["7.0", "null", "NA", "0.0"]]
    corpus = read_rows(tmp_path, rows)
    items = corpus.items.set_index("item_id")
    assert items["text"][["007", "7", "7.0"]].tolist() == ["message number 7", "NA", "null"]
    assert list(items.filter(regex="^n_").loc["7"].items()) == [("n_0", 0), ("n_1", 2)]
    assert {"01", "1", "NA"} < set(corpus.votes["annotator_id"])


def test_labels_are_mapped_and_ordered(tmp_path):
    rows = [[*row[:3], str(index % 5 + 1)] for index, row in enumerate(build_vote_rows())]
    labels = {"Toxic": [4, 5], "fine": [1, 2]}
    corpus = read_rows(tmp_path, rows, labels=labels, not_votes=[3], order=["toxic", "fine"])
    assert list(corpus.items.filter(regex="^n_").sum().items()) == [("n_Toxic", 72), ("n_fine", 72)]
    assert count_set_aside(corpus) == {("vote", "not a vote"): 36}


def test_every_vote_is_kept_or_excluded_with_a_reason(tmp_path):
    invalid_rows = [
        ["000", "message number 0", "worker 0", "no"],
        ["001", "message number 1", "worker 0", "no"],
        ["empty", " ", "worker 0", "yes"],
        ["unrated", "nobody voted", "worker 0", ""],
    ]
    corpus = read_rows(tmp_path, build_vote_rows() + invalid_rows)
    assert count_set_aside(corpus) == {
        ("vote", "repeated vote"): 1,
        ("vote", "contradicted by the same annotator"): 2,
        ("vote", "empty text"): 1,
        ("vote", "not a vote"): 1,
        ("item", "empty text"): 1,
        ("item", "no vote"): 1,
    }
    assert len(corpus.votes) == 184 - 5
    assert corpus.set_aside.query("reason == 'repeated vote'")["row"].tolist() == [182]


@pytest.mark.parametrize("id_column", ["id", None])
def test_splits_are_stable_under_shuffled_and_appended_rows(tmp_path, id_column):
    rows = build_vote_rows(100)
    before = read_rows(tmp_path, rows, id=id_column)
    random.Random(0).shuffle(rows)
    assert_same_corpus(read_rows(tmp_path, rows, id=id_column), before)
    after = get_splits(read_rows(tmp_path, build_vote_rows(3000), id=id_column))
    assert after[get_splits(before).index].equals(get_splits(before))
    fractions = after.value_counts(normalize=True).to_dict()
    assert fractions == pytest.approx({"train": 0.7, "dev": 0.15, "test": 0.15}, abs=0.025)


def test_duplicate_texts_have_the_same_split(tmp_path):
    duplicate_rows = [
        [f"copy{item_id}", text.upper().replace(" ", "  "), *vote]
        for item_id, text, *vote in build_vote_rows()
    ]
    splits = get_splits(read_rows(tmp_path, build_vote_rows() + duplicate_rows))
    assert splits[:60].tolist() == splits[60:].tolist()


def test_items_of_a_group_have_the_same_split(tmp_path):
    rows = [[*row, f"thread {int(row[0]) // 4}"] for row in build_vote_rows(200)]
    items = read_rows(tmp_path, rows, [*HEADER, "thread"], group="thread").items
    assert items.groupby("group")["split"].nunique().tolist() == [1] * 50


def test_split_column_is_used_and_missing_dev_is_taken_from_train(tmp_path):
    rows = [[*row, "Test" if row[0] < "010" else "TRAIN"] for row in build_vote_rows()]
    splits = get_splits(read_rows(tmp_path, rows, [*HEADER, "part"], split="part"))
    assert set(splits[:10]) == {"test"}
    assert set(splits[10:]) == {"train", "dev"}


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        (
            ["x", "t", "w", "maybe"],
            {"labels": {"a": "yes", "b": "no"}},
            "row 182.*'maybe'.*not_votes",
        ),
        (["x", "t", "w", "N/A"], {}, "row 182.*'N/A'.*missing vote"),
        (["000", "other", "w", "no"], {}, "row 182: item '000' has the text 'other'.*row 2"),
        (["x", "t", "w", "#REF!"], {}, "row 182.*'#REF!'.*missing vote"),
        (["", "", "w", "no"], {}, "row 182 has a vote, but neither a text nor an id.*merged"),
        (["", "t", "w", "no"], {}, "row 182 has a text and nothing under 'id'"),
        (["x", "t", "w", "no", "more"], {}, "row 182 has 5 cells"),
        (["x", "t", "w", "no"], {"text": "txt"}, "no column 'txt'. Did you mean 'text'"),
    ],
)
def test_error_names_file_row_and_value(tmp_path, row, settings, message):
    with pytest.raises(UserError, match=f"votes.csv.*{message}"):
        read_rows(tmp_path, [*build_vote_rows(), row], **settings)


@pytest.mark.parametrize(
    ("row", "settings", "expected_keys"),
    [
        (["x", "t", "w", "N/A"], {}, ("labels", "not_votes")),
        (["x", "t", "w", "no"], {"order": ["no", "maybe"]}, ("order",)),
        (["", "t", "w", "no"], {}, ("id",)),
        (["x", "t", "w", "yes|no"], {}, ("multi_label", "labels")),
        (["x", "t", "w", "no"], {"encoding": "utf-16"}, ("encoding",)),
        (["x", "t", "w", "no"], {"text": "`text`s"}, ()),
    ],
)
def test_error_lists_the_config_keys_to_set(tmp_path, row, settings, expected_keys):
    with pytest.raises(UserError) as raised:
        read_rows(tmp_path, [*build_vote_rows(), row], **settings)
    assert raised.value.config_keys == expected_keys


def test_annotators_and_labels_ignore_case_and_character_width(tmp_path):
    rows = build_vote_rows()
    rows[7][2:] = ["Worker  1", "ｙｅｓ"]
    assert_same_corpus(read_rows(tmp_path, rows), read_rows(tmp_path, build_vote_rows()))


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (
            [
                [item_id, text if annotator == "worker 0" else "", annotator, label]
                for item_id, text, annotator, label in build_vote_rows()
            ],
            {"id": None},
            "merged cell",
        ),
        (
            [[item_id, text, "NA", label] for item_id, text, _, label in build_vote_rows()],
            {},
            "row 3 has a second vote.*'NA'",
        ),
        (
            [["Id", "The text", "Who?", "Rude?"], *build_vote_rows()],
            {},
            "row 2.*keep only one header",
        ),
    ],
    ids=["merged-cells", "unknown-annotator", "second-header"],
)
def test_ambiguous_file_is_rejected(tmp_path, rows, settings, message):
    with pytest.raises(UserError, match=message):
        read_rows(tmp_path, rows, **settings)


def test_ids_may_restart_per_split_file_but_items_may_not_repeat(tmp_path):
    def write_source(test_rows):
        parts = {"train": build_vote_rows(), "test": test_rows}
        return {
            part: write_csv(tmp_path / f"{part}.csv", [HEADER, *rows])
            for part, rows in parts.items()
        }

    other_rows = [[item_id, f"another {text}", *vote] for item_id, text, *vote in build_vote_rows()]
    assert read_corpus(write_source(other_rows), **LONG).items["item_id"].nunique() == 120
    with pytest.raises(UserError, match=r"test\.csv, row 2: item '000' has the split 'test'"):
        read_corpus(write_source(build_vote_rows(5)), **LONG)


def test_label_column_with_too_many_values_is_rejected(tmp_path):
    with pytest.raises(UserError, match="over 100 different labels"):
        read_rows(tmp_path, build_vote_rows(200), label="id")


def test_members_are_the_most_active_annotators_by_pseudonym(tmp_path):
    vote_counts = {"worker 0": 20, "worker 1": 200, "worker 2": 150}
    rows = [row for row in build_vote_rows(200) if int(row[0]) < vote_counts[row[2]]]
    corpus = read_rows(tmp_path, rows)
    members = select_member_votes(corpus.items, corpus.votes, EnsembleConfig())
    assert members["member"].value_counts().to_dict() == {"annotator-1": 200, "annotator-2": 150}
    with pytest.raises(UserError, match="needs two annotators"):
        select_member_votes(corpus.items, corpus.votes, EnsembleConfig(min_votes=130))


def test_slots_of_anonymous_votes_are_unbiased(tmp_path):
    corpus = read_rows(tmp_path, build_vote_rows(2000), annotator=None)
    members = select_member_votes(corpus.items, corpus.votes, EnsembleConfig())
    fractions = pd.crosstab(members["member"], members["label"], normalize="index")["yes"]
    expected = {f"slot-{slot}": 0.5 for slot in (1, 2, 3)}
    assert fractions.to_dict() == pytest.approx(expected, abs=0.03)


def test_bundled_example_matches_its_generator(tmp_path):
    subprocess.run([sys.executable, EXAMPLE / "generate.py", tmp_path], check=True)
    for name in ("synthetic_votes.csv", "synthetic_truth.csv"):
        assert (tmp_path / name).read_text() == (EXAMPLE / name).read_text()
