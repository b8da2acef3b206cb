"""What a vote is, in each way of writing one, and which votes count."""

import json
import unicodedata

import pandas as pd
import pytest

from dissensus.errors import UserError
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


def read_labels(directory, cells, **settings):
    """Return the label of each of `cells`, or None if it is set aside."""
    rows = [[index, f"text {index}", "w", cell] for index, cell in enumerate(cells)]
    labels = read_rows(directory, rows, **settings).votes.set_index("item_id")["label"]
    return [labels.get(str(index)) for index in range(len(cells))]


@pytest.mark.parametrize(
    "cell",
    ['["B"]', "['b']", '{"choices": ["b"]}', '[{"Q": {"label": "b"}}]', '{"a": false, "b": true}'],
)
def test_wrapped_label_is_unwrapped(tmp_path, cell):
    assert read_labels(tmp_path, ["a", cell, "[]"]) == ["a", "b", None]


def test_dotted_name_selects_a_field_of_json_in_a_cell(tmp_path):
    cells = [json.dumps([{"tone": {"label": tone}, "sure": True}]) for tone in "ab"]
    assert read_labels(tmp_path, cells, label="label.tone") == ["a", "b"]
    with pytest.raises(UserError, match=r"no column 'label\.tome'"):
        read_labels(tmp_path, cells, label="label.tome")


@pytest.mark.parametrize(
    "cells", [["a", "b", "None"], ["0", "1", "none"], ["true", "false", "NONE"], ["a", "b", "\\N"]]
)
def test_missing_value_spelling_is_not_a_class(tmp_path, cells):
    with pytest.raises(UserError, match=r"row 4.*may be a class or a missing vote"):
        read_labels(tmp_path, cells)
    assert read_labels(tmp_path, cells, not_votes=cells[2])[2] is None


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["racism", "sexism", "none"], {}, None),
        (["None", "Mild"], {"order": ["None", "Mild"]}, ["none", "mild"]),
        (["yes, fully", "yes, partly", "yes"], {}, None),
        (["0,0", "1,0", "1,5", "5,0"], {}, ["0", "1", "1.5", "5"]),
    ],
)
def test_class_that_resembles_a_missing_or_joined_label_is_kept(
    tmp_path, cells, settings, expected
):
    assert read_labels(tmp_path, cells, **settings) == (expected or cells)


@pytest.mark.parametrize(
    ("cells", "settings", "expected"),
    [
        (["b; a", "a", "b;b", "[]", ""], {}, ["a|b", "a", "b", "", None]),
        (["b,a", "c,a"], {}, ["a|b", "a|c"]),
        (["10,2", "1,0", "1"], {}, ["2|10", "0|1", "1"]),
        (['["x, y", "a"]', "x, y"], {}, ["a|x, y", "x, y"]),
        (["b+a", "x, y"], {"label_separator": "+"}, ["a|b", "x, y"]),
        (["a|b", "none", ""], {"empty_labels": ["none", ""]}, ["a|b", "", ""]),
        (["a|b", "?", "a|?", "[]"], {"not_votes": ["?", "[]"]}, ["a|b", None, "a", None]),
        (["1,2,3", "3"], {"labels": {"Low": [1, 2], "High": 3}}, ["High|Low", "High"]),
    ],
)
def test_multi_label_vote_lists_its_classes_in_class_order(tmp_path, cells, settings, expected):
    assert read_labels(tmp_path, cells, multi_label=True, **settings) == expected


def test_multi_label_items_count_the_votes_that_include_each_class(tmp_path):
    rows = [["x", "t", f"w{n}", cell] for n, cell in enumerate(["a|b", "a", "a|c", "[]", "b"])]
    (item,) = read_rows(tmp_path, rows, multi_label=True).items.to_dict("records")
    expected = {"vote_count": 5, "n_a": 3, "n_b": 2, "n_c": 1, "majority": "a"}
    assert {name: item[name] for name in expected} == expected


def test_scale_keeps_a_point_that_nobody_chose(tmp_path):
    items = read_rows(tmp_path, build_vote_rows(), order=["Yes", "Maybe", "No"]).items
    counts = items.filter(regex="^n_").sum()
    assert list(counts.items()) == [("n_yes", 90), ("n_maybe", 0), ("n_no", 90)]


def test_decomposed_unicode_equals_its_composed_form(tmp_path):
    rows = [[item_id, f"café {text}", *vote] for item_id, text, *vote in build_vote_rows()]
    expected = read_rows(tmp_path, rows, id=None)
    rows[4][1] = unicodedata.normalize("NFD", rows[4][1])
    assert_same_corpus(read_rows(tmp_path, rows, id=None), expected)


def test_equal_texts_in_different_groups_are_different_items(tmp_path):
    rows = [["", "hi", "w", "no", "a"], ["", "hi", "w", "yes", "b"], ["", "hi", "v", "no", "b"]]
    items = read_rows(tmp_path, rows, [*HEADER, "thread"], id=None, group="thread").items
    assert items.set_index("group")["n_no"].to_dict() == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("policy", "expected_rows_by_reason"),
    [
        ("drop", {"contradicted": [2, 3], "repeated": [4]}),
        ("first", {"contradicted": [3], "repeated": [4]}),
        ("last", {"contradicted": [2], "repeated": [3]}),
    ],
)
def test_conflicting_votes_selects_the_vote_that_counts(tmp_path, policy, expected_rows_by_reason):
    rows = [["x", "t", "w", label] for label in ("yes", "no", "no")]
    corpus = read_rows(tmp_path, rows + build_vote_rows(), conflicting_votes=policy)
    votes = corpus.set_aside.query("kind == 'vote'")
    rows_by_reason = votes.groupby(votes["reason"].str.split().str[0])["row"].agg(list)
    assert rows_by_reason.to_dict() == expected_rows_by_reason
    assert set(votes["annotator_id"]) == {"w"}


def test_rejected_vote_does_not_contradict_its_replacement(tmp_path):
    rows = [["000", "message number 0", "worker 0", "???", "too fast"], *build_vote_rows()]
    corpus = read_rows(tmp_path, rows, [*HEADER, "Reject"], skip={"Reject": "*"})
    assert count_set_aside(corpus) == {("vote", "skipped: Reject is not empty"): 1}


@pytest.mark.parametrize("name", ["Worker 1", "annotator-2"])
def test_excluded_annotator_keeps_the_pseudonyms_and_splits(tmp_path, name):
    rows = [
        *build_vote_rows(),
        ["x", "only theirs", "worker 1", "odd"],
        ["y", "t", "worker 0", "no"],
    ]
    complete = read_rows(tmp_path, rows)
    corpus = read_rows(tmp_path, rows, exclude_annotators=name)
    assert count_set_aside(corpus) == {("vote", "excluded annotator"): 61, ("item", "no vote"): 1}
    assert corpus.pseudonyms.equals(complete.pseudonyms)
    assert_same_corpus(corpus, read_rows(tmp_path, [row for row in rows if row[2] != "worker 1"]))


def test_candidate_votes_count_nowhere_and_keep_their_labels(tmp_path):
    rows = [*build_vote_rows(), ["000", "message number 0", "LLM", "refused"]]
    corpus = read_rows(tmp_path, rows, candidate_annotators="llm")
    expected = read_rows(tmp_path, build_vote_rows())
    assert_same_corpus(corpus, expected)
    assert corpus.pseudonyms.equals(expected.pseudonyms)
    details = corpus.set_aside[["reason", "annotator_id", "label"]].to_numpy().tolist()
    assert details == [["candidate annotator", "LLM", "refused"]]


@pytest.mark.parametrize("key", ["exclude_annotators", "candidate_annotators"])
def test_unknown_annotator_is_rejected(tmp_path, key):
    with pytest.raises(UserError, match=f"`{key}` lists 'wroker 1'.*Did you mean 'worker 1'"):
        read_rows(tmp_path, build_vote_rows(), **{key: "wroker 1"})


def get_votes(corpus):
    return corpus.votes[["annotator_id", "label"]].to_numpy().tolist()


LISTS = LONG | {"layout": "lists"}


@pytest.mark.parametrize(
    ("annotators", "labels"),
    [
        ('["v", "w"]', "[1, 2.0]"),
        ("['v', 'w']", "['1', '2']"),
        ("['v' 'w']", "[1 2]"),
        ("[v, w]", "1; 2"),
        ("v,w,x", "[1, 2, None]"),
        ("", '{"v": 1, "w": 2}'),
    ],
)
def test_list_of_votes_is_read_in_each_notation(tmp_path, annotators, labels):
    corpus = read_rows(tmp_path, [["x", "t", annotators, labels]], **LISTS)
    assert get_votes(corpus) == [["v", "1"], ["w", "2"]]


def test_lists_of_different_lengths_are_rejected(tmp_path):
    with pytest.raises(UserError, match="row 2 has 3 annotations and 2 annotators"):
        read_rows(tmp_path, [["x", "t", "v,w", "1,2,2"]], **LISTS)


def test_parquet_lists_are_skipped_by_a_parallel_status(tmp_path):
    statuses = ["submitted", "draft", "submitted"]
    responses = [
        {"value": v, "user": u, "status": s} for v, u, s in zip("aab", "uvw", statuses, strict=True)
    ]
    table = pd.DataFrame({"id": [1, 2], "text": ["t", "unanswered"], "Q": [responses, None]})
    table.to_parquet(tmp_path / "v.parquet")
    settings = {"label": "Q.value", "annotator": "Q.user", "skip": {"Q.status": "draft"}}
    corpus = read_corpus(tmp_path / "v.parquet", **LISTS | settings)
    assert get_votes(corpus) == [["u", "a"], ["w", "b"]]
    assert count_set_aside(corpus)["vote", "skipped: Q.status is draft"] == 1


def read_indicators(directory, columns, marks, **settings):
    rows = [["x", "t", f"w{index}", *cells] for index, cells in enumerate(marks)]
    keys = {"layout": "indicators", "label": None, "votes": columns} | settings
    return read_rows(directory, rows, [*HEADER[:3], *columns], **keys).votes["label"].tolist()


@pytest.mark.parametrize(
    ("columns", "marks", "expected"),
    [
        (["q.-1", "q.-2"], [["1.0", "0"], ["0", "1"], ["0", "0"]], ["-1", "-2"]),
        (["q:::yes", "q:::no"], [["yes", ""], ["", "no"]], ["yes", "no"]),
        (["q:::a", "q:::b"], [["0", ""], ["", "1"], ["", ""]], ["a", "b"]),
        (["q.a", "q.b", "q.c"], [["0", "1", ""], ["", "", "1"]], ["b", "c"]),
        (["Answer.a.on", "Answer.b.on"], [["true", "false"], ["false", "true"]], ["a", "b"]),
        (["q.yes", "q.no"], [["yes", "no"], ["no", "yes"]], ["yes", "no"]),
        (["not_a", "not_b"], [["x", ""], ["NA", "TRUE"]], ["not_a", "not_b"]),
    ],
)
def test_marked_column_is_the_vote(tmp_path, columns, marks, expected):
    assert read_indicators(tmp_path, columns, marks) == expected


def test_several_marks_require_multi_label(tmp_path):
    marks = [[1, 1], [0, 0], ["", ""]]
    assert read_indicators(tmp_path, ["a", "b"], marks, multi_label=True) == ["a|b", ""]
    with pytest.raises(UserError, match="row 2 has a vote with the labels 'a', 'b'"):
        read_indicators(tmp_path, ["a", "b"], marks)
    with pytest.raises(UserError, match="row 2 has '-1' under 'b'"):
        read_indicators(tmp_path, ["a", "b"], [[1, -1]], multi_label=True)


@pytest.mark.parametrize("header", ["Rude? - {}", "{} - Rude? [Field-1]", "Rude? [{}]"])
def test_survey_with_texts_under_the_header_loses_the_question_and_previews(tmp_path, header):
    rows = [
        ["Status", "Q1_1", "Q1_2", "Q1_3"],
        ["Response Type", *map(header.format, ["one", "two - too", "three"])],
        ["Survey Preview", "yes", "yes", "yes"],
        ["IP Address", "yes", "no", ""],
        ["IP Address", "no", "no", "no"],
    ]
    settings = {"layout": "survey", "votes": rows[0][1:], "skip": {"Status": "Survey Preview"}}
    corpus = read_corpus(write_csv(tmp_path / "v.csv", rows), **settings)
    counts = corpus.items.set_index("text")["n_no"].to_dict()
    assert counts == {"one": 1, "two - too": 2, "three": 1}
    assert set(corpus.votes["annotator_id"]) == {"v.csv, row 4", "v.csv, row 5"}
    assert corpus.set_aside["row"].tolist() == [3, 3, 3]
