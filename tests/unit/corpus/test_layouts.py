"""Each layout gives the same tables as a row per vote does."""

import json
from itertools import groupby

import pytest

from dissensus.errors import UserError
from helpers.corpora import (
    assert_same_corpus,
    build_vote_rows,
    count_set_aside,
    read_corpus,
    read_rows,
    write_csv,
)

ITEMS = [
    (item_id, text, {annotator: label for *_, annotator, label in rows})
    for (item_id, text), rows in groupby(build_vote_rows(), key=lambda row: row[:2])
]


@pytest.fixture
def long_corpus(tmp_path):
    return read_rows(tmp_path, build_vote_rows())


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


def build_lewidi_2023(format_text=str):
    return {
        item_id: {
            "text": format_text(text),
            "annotators": ",".join(votes),
            "annotations": ",".join(votes.values()),
        }
        for item_id, text, votes in ITEMS
    }


def test_lewidi_2023_matches_long(tmp_path, long_corpus):
    assert_same_corpus(
        read_corpus(write_json(tmp_path / "v.json", build_lewidi_2023()), layout="lewidi"),
        long_corpus,
    )


def test_lewidi_2025_matches_long(tmp_path, long_corpus):
    content = {
        item_id: {"text": {"post": "the post", "reply": text}, "annotations": votes}
        for item_id, text, votes in ITEMS
    }
    corpus = read_corpus(write_json(tmp_path / "v.json", content), layout="lewidi")
    assert corpus.votes.equals(long_corpus.votes)
    assert corpus.items["text"].equals(long_corpus.items["text"])
    assert set(corpus.items["context"]) == {"the post"}


def test_lewidi_dialogue_has_the_user_turn_as_text_and_ids_per_split(tmp_path):
    def format_turns(text):
        return json.dumps({"prev_agent": "c", "prev_user": "b", "agent": "a", "user": text})

    parts = ("train", "dev", "test")
    source = {
        part: write_json(tmp_path / f"{part}.json", build_lewidi_2023(format_turns))
        for part in parts
    }
    items = read_corpus(source, layout="lewidi").items
    assert items["split"].value_counts().to_dict() == dict.fromkeys(parts, 60)
    assert items.loc[0, ["text", "context"]].tolist() == ["message number 0", "a\nb\nc"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"annotators": "a,b"}, "entry 2 has 3 annotations and 2 annotators"),
        ({"annotations": [{"a": 1, "b": 2}] * 3}, "entry 2 has the label .* several fields"),
        ({"text": {"left": "a", "right": "b"}}, "Set `text` to the annotated part"),
    ],
)
def test_invalid_lewidi_entry_is_rejected(tmp_path, overrides, message):
    content = build_lewidi_2023()
    content["001"] |= overrides
    with pytest.raises(UserError, match=message):
        read_corpus(write_json(tmp_path / "v.json", content), layout="lewidi")


WORKERS = ["worker 0", "worker 1", "worker 2", "absent"]
WIDE = {"layout": "wide", "id": "id", "text": "text", "votes": WORKERS}
COUNTS = {"layout": "counts", "id": "id", "text": "text", "votes": ["yes", "no"]}


def write_wide_file(directory):
    rows = [[item_id, text, *votes.values()] for item_id, text, votes in ITEMS]
    return write_csv(directory / "v.csv", [["id", "text", *map(str.upper, WORKERS)], *rows])


def write_counts_file(directory, *extra_rows):
    rows = []
    for item_id, text, votes in ITEMS:
        labels = list(votes.values())
        rows.append([item_id, text, labels.count("yes") or "", float(labels.count("no"))])
    return write_csv(directory / "v.csv", [["id", "text", "yes", "no"], *rows, *extra_rows])


def test_wide_matches_long(tmp_path, long_corpus):
    corpus = read_corpus(write_wide_file(tmp_path), **WIDE)
    assert_same_corpus(corpus, long_corpus)
    assert corpus.set_aside.empty, "an empty cell is not an excluded vote"


def test_wide_with_slots_has_no_annotator_ids(tmp_path, long_corpus):
    votes = read_corpus(write_wide_file(tmp_path), **WIDE, slots=True).votes
    assert votes["annotator_id"].isna().all()
    assert votes["slot"].tolist() == [1, 2, 3] * 60
    assert votes["label"].equals(long_corpus.votes["label"])


def test_counts_matches_long(tmp_path, long_corpus):
    corpus = read_corpus(write_counts_file(tmp_path), **COUNTS)
    assert corpus.items.equals(long_corpus.items)
    assert corpus.votes["annotator_id"].isna().all()


def test_counts_without_id_keeps_equal_texts_as_items_of_one_split(tmp_path):
    path = write_counts_file(tmp_path, ["x", "message number 1", 2, 2])
    items = read_corpus(path, **COUNTS | {"id": None}).items
    duplicates = items[items["text"] == "message number 1"]
    assert len(items) == 61
    assert duplicates["n_yes"].tolist() == [1, 2]
    assert duplicates["split"].nunique() == 1


@pytest.mark.parametrize("cell", ["0.33", "-1", "two", "1,000", "2.000"])
def test_invalid_count_is_rejected(tmp_path, cell):
    with pytest.raises(UserError, match=f"row 62 has '{cell}' under 'yes'"):
        read_corpus(write_counts_file(tmp_path, ["x", "text", cell, 1]), **COUNTS)


def test_row_of_totals_is_rejected(tmp_path):
    with pytest.raises(UserError, match="row 62 holds the columns' totals"):
        read_corpus(write_counts_file(tmp_path, ["sum", "Total", 90, 90]), **COUNTS)


def test_counts_over_the_limit_are_rejected_before_expansion(tmp_path):
    with pytest.raises(UserError, match="the limit is 10,000,000"):
        read_corpus(write_counts_file(tmp_path, ["x", "text", "1e30", 1]), **COUNTS)


LABEL_STUDIO = {"layout": "label_studio", "id": "id", "text": "text"}


def build_choice_result(*choices, question="rude"):
    return {"from_name": question, "type": "choices", "value": {"choices": choices}}


def build_tasks():
    note = {"from_name": "note", "type": "textarea", "value": {"text": ["hm"]}}
    return [
        {
            "id": item_id,
            "data": {"text": text},
            "annotations": [
                {
                    "completed_by": {"id": annotator} if index else annotator,
                    "result": [note, build_choice_result(label)],
                }
                for index, (annotator, label) in enumerate(votes.items())
            ],
            "predictions": [{"result": [build_choice_result("a model's guess")]}],
        }
        for item_id, text, votes in ITEMS
    ]


def test_label_studio_ignores_predictions_and_skipped_or_rejected_work(tmp_path, long_corpus):
    content = build_tasks()
    skipped = {"completed_by": 9, "was_cancelled": True, "result": [build_choice_result("yes")]}
    rejected = skipped | {"completed_by": 10, "was_cancelled": False, "last_action": "rejected"}
    content[0]["annotations"] += [skipped, rejected]
    corpus = read_corpus(write_json(tmp_path / "v.json", content), **LABEL_STUDIO)
    assert_same_corpus(corpus, long_corpus)
    assert count_set_aside(corpus) == {
        ("vote", "skipped"): 1,
        ("vote", "skipped: rejected in review"): 1,
    }


def test_label_studio_with_two_questions_requires_the_label_key(tmp_path, long_corpus):
    content = build_tasks()
    content[0]["annotations"][0]["result"].append(build_choice_result("a", "b", question="topic"))
    path = write_json(tmp_path / "v.json", content)
    with pytest.raises(UserError, match=r"questions 'rude', 'topic'\. Set `label`"):
        read_corpus(path, **LABEL_STUDIO)
    with pytest.raises(UserError, match="entry 1 has a vote with the labels 'a', 'b'"):
        read_corpus(path, **LABEL_STUDIO, label="topic")
    assert_same_corpus(read_corpus(path, **LABEL_STUDIO, label="rude"), long_corpus)
