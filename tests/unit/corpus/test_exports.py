"""Each annotation tool's export gives the votes of the same work saved as a row per vote."""

import csv

import pytest

from dissensus.errors import UserError
from helpers import CHECKOUT
from helpers.corpora import count_set_aside, read_dataset

INPUTS = CHECKOUT / "tests/fixtures/inputs"
LONG = {"layout": "long", "id": "id", "text": "text", "annotator": "annotator", "label": "label"}
PER_ANNOTATOR = LONG | {"annotator": None, "annotator_per_file": True}
PRODIGY = LONG | {"id": "_input_hash", "annotator": "_annotator_id"}
MTURK = {"id": "HITId", "text": "Input.text", "annotator": "WorkerId"}
LABEL_STUDIO = {"layout": "label_studio", "text": "text"}
RATINGS = {"labels": {"calm": 1, "cross": 2}}


def read_first_row(name):
    with (INPUTS / name).open() as file:
        return next(csv.reader(file))


def get_counts_by_text(corpus):
    return corpus.items.set_index("text")[["n_calm", "n_cross"]].to_dict("index")


COMPLETE_EXPORTS = {
    "argilla_records.json": {
        "layout": "lists",
        "text": "fields.text",
        "label": "responses.mood.value",
        "annotator": "responses.mood.user_id",
    },
    "doccano": PER_ANNOTATOR,
    "google_forms.csv": {"layout": "survey", "votes": read_first_row("google_forms.csv")[1:]},
    "label_studio_completions.json": LABEL_STUDIO,
    "label_studio_projects_joined.json": LABEL_STUDIO | {"merge_duplicates": True},
    "label_studio_rating.json": LABEL_STUDIO | RATINGS,
    "label_studio_rating_and_choice.json": LABEL_STUDIO | RATINGS | {"label": "mood"},
    "lines_named_json.json": LONG,
    "per_annotator/*.csv": PER_ANNOTATOR,
    "potato.tsv": {
        "layout": "indicators",
        "text": "displayed_text",
        "annotator": "user",
        "votes": ["mood:::calm", "mood:::cross"],
    },
    "qualtrics.csv": {
        "layout": "survey",
        "annotator": "ResponseId",
        "votes": read_first_row("qualtrics.csv")[4:],
    },
    "toloka.tsv": {
        "layout": "long",
        "text": "INPUT:text",
        "annotator": "ASSIGNMENT:worker_id",
        "label": "OUTPUT:result",
    },
    "two_files": LONG
    | {
        "items_file": str(INPUTS / "two_files/comments.csv"),
        "id": "comment",
        "annotator": "workerId",
        "label": "answer",
    },
}


@pytest.mark.parametrize("name", COMPLETE_EXPORTS)
def test_export_has_the_votes_of_the_control_file(name):
    corpus = read_dataset(INPUTS / name, **COMPLETE_EXPORTS[name])
    expected = read_dataset(INPUTS / "control.csv", **LONG)
    assert get_counts_by_text(corpus) == get_counts_by_text(expected)
    assert corpus.votes["annotator_id"].value_counts().tolist() == [18, 18, 18]
    assert corpus.set_aside.empty


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        (
            "prodigy_choice.jsonl",
            PRODIGY | {"label": "accept", "skip": {"answer": ["ignore", "reject"]}},
            "skipped: answer is ignore",
        ),
        (
            "prodigy_binary.jsonl",
            PRODIGY | {"label": "answer", "skip": {"answer": "ignore"}},
            "skipped: answer is ignore",
        ),
        (
            "mturk_rejected.csv",
            LONG | MTURK | {"label": "Answer.mood", "skip": {"AssignmentStatus": "rejected"}},
            "skipped: AssignmentStatus is Rejected",
        ),
        (
            "missing_as_None.csv",
            {
                "layout": "wide",
                "text": "text",
                "votes": ["rater1", "rater2", "rater3"],
                "not_votes": "None",
            },
            "not a vote",
        ),
    ],
)
def test_skipped_work_is_set_aside_with_its_reason(name, settings, reason):
    corpus = read_dataset(INPUTS / name, **settings)
    assert corpus.votes["label"].value_counts().tolist() == [24, 24]
    assert count_set_aside(corpus) == {("vote", reason): 6}


def test_mturk_radio_buttons_are_one_vote_per_row():
    votes = ["Answer.mood.calm", "Answer.mood.cross"]
    corpus = read_dataset(INPUTS / "mturk_radio.csv", layout="indicators", votes=votes, **MTURK)
    assert corpus.votes["label"].value_counts().to_dict() == {"calm": 28, "cross": 26}


def test_list_of_votes_has_no_annotator_ids():
    settings = {"layout": "lists", "text": "text", "label": "annotator_labels"}
    corpus = read_dataset(INPUTS / "votes_in_a_list.jsonl", **settings)
    assert (len(corpus.items), len(corpus.votes)) == (18, 54)
    assert corpus.votes["annotator_id"].isna().all()


@pytest.mark.parametrize(
    ("name", "settings"),
    [("joined_labels.csv", LONG), ("lewidi_two_labels.json", {"layout": "lewidi"})],
)
def test_joined_labels_require_multi_label(name, settings):
    with pytest.raises(UserError, match=r"joins other labels.*`multi_label`"):
        read_dataset(INPUTS / name, **settings)
    labels = read_dataset(INPUTS / name, **settings, multi_label=True).votes["label"]
    assert set(labels) == {"calm", "cross", "calm|cross"}
    assert (len(labels), (labels == "calm|cross").sum()) == (54, 5)


@pytest.mark.parametrize(
    ("name", "expected_sizes"),
    [
        ("nine_items.csv", (9, 27)),
        ("rare_class.csv", (18, 54)),
        ("rare_class_in_first_row.csv", (18, 54)),
    ],
)
def test_pilot_that_cannot_be_trained_on_is_read(name, expected_sizes):
    corpus = read_dataset(INPUTS / name, **LONG)
    assert (len(corpus.items), len(corpus.votes)) == expected_sizes
