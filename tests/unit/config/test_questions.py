"""`questions`: one entry gives a dataset for each question."""

import pytest

from dissensus.config.loading import load_config
from dissensus.corpus.disaggregate import build_corpus
from dissensus.corpus.source import build_dataset_files
from dissensus.errors import UserError
from helpers.corpora import HEADER, LONG, build_vote_rows, write_csv

QUESTIONS = {"rude": {}, "why": {"label": "why", "multi_label": True, "skip": {"label": "no"}}}


@pytest.fixture
def load_entry(tmp_path):
    # Each retweet shares its original's split, and only the retweets have a second answer.
    rows = [[*row[:3], "no", ""] for row in build_vote_rows()]
    rows += [[f"rt{row[0]}", f"RT @a: {row[1]}", row[2], "yes", "a|b"] for row in build_vote_rows()]
    source = str(write_csv(tmp_path / "votes.csv", [[*HEADER, "why"], *rows]))

    def load_entry(selection="mine", **keys):
        entry = LONG | {"source": source, "questions": QUESTIONS} | keys
        return load_config(
            overrides={"study": {"datasets": selection}, "datasets": {"mine": entry}}
        )

    return load_entry


def test_study_selects_all_questions_or_one(load_entry):
    assert load_entry().study.datasets == ["mine-rude", "mine-why"]
    assert load_entry(["mine-why", "example"]).study.datasets == ["mine-why", "example"]


def test_questions_share_their_splits_and_an_unasked_one_has_no_vote(load_entry):
    datasets = load_entry().datasets
    rude, why = (
        build_corpus(build_dataset_files(datasets[name]), datasets[name]).items.set_index("item_id")
        for name in ("mine-rude", "mine-why")
    )
    assert (len(rude), len(why), why["vote_count"].sum()) == (120, 60, 180)
    assert why["split"].equals(rude["split"][why.index])


def test_question_extends_the_shared_skip(load_entry):
    skip = load_entry(skip={"who": "worker 0"}).datasets["mine-why"].skip
    assert skip == {"who": ["worker 0"], "label": ["no"]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"questions": ["a", "b"]}, "give each question its keys"),
        ({"questions": {"a": {"text": "why"}}}, r"questions\.a\.text: not a key of a question"),
        ({"questions": {"a": {"multi_label": True, "order": [1, 2]}}}, "mine-a: set either"),
        ({"exclude_annotators": ["annotator-2"]}, "each question has its own pseudonyms"),
    ],
)
def test_invalid_questions_are_rejected(load_entry, keys, message):
    with pytest.raises(UserError, match=message):
        load_entry(**keys)
