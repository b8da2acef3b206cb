"""`dissensus init` on the files in tests/fixtures/inputs, which are model-written."""

from pathlib import Path

import pytest
import yaml

from helpers import CHECKOUT
from helpers.init import count_corpus, run_init_command

INPUTS = CHECKOUT / "tests/fixtures/inputs"
# The numbers of items, annotators and votes, the votes by class, and a line of the output.
BASE = ((18, 3, 54), [27, 27], "0.564")
SKIPPED = ((18, 3, 48), [24, 24], "0.510")
TWO_LABELS = ((18, 3, 54), None, "multi_label: true")
PILOT = "can be audited, but not trained on"
EXPECTED_RESULTS = {
    "control.csv": BASE,
    "prodigy_choice.jsonl": SKIPPED,
    "prodigy_binary.jsonl": SKIPPED,
    "missing_as_None.csv --not-votes None": SKIPPED,
    "missing_as_minus_one.csv": ((18, 3, 54), [6, 24, 24], "pass --not-votes -1"),
    "missing_as_minus_one.csv --not-votes -1": SKIPPED,
    "mturk_rejected.csv": SKIPPED,
    "two_files": BASE,
    f"two_files/votes.csv --items-file {INPUTS}/two_files/comments.csv": BASE,
    "text_pair.csv": ((18, 3, 54), None, "context: [hypothesis]"),
    "text_pair_no_id.csv": ((18, 3, 54), None, "context: [hypothesis]"),
    "label_studio_projects_joined.json": BASE,
    "label_studio_rating_and_choice.json --label mood": ((18, 3, 54), [27, 27], "ordinal"),
    "lewidi_two_labels.json": TWO_LABELS,
    "joined_labels.csv": TWO_LABELS,
    "two_rounds.csv --conflicting-votes last": ((9, 3, 27), None, "annotator: User"),
    "potato.tsv": BASE,
    "mturk_radio.csv": ((18, 3, 54), [28, 26], "layout: indicators"),
    "per_annotator": BASE,
    "doccano": BASE,
    "argilla_records.json": BASE,
    "votes_in_a_list.jsonl": ((18, 0, 54), [27, 27], "0.564"),
    "google_forms.csv": BASE,
    "qualtrics.csv": BASE,
    "label_studio_rating.json": ((18, 3, 54), [27, 27], "order: ['1', '2']"),
    "label_studio_completions.json": BASE,
    "lines_named_json.json": BASE,
    "suffixed_columns.csv": ((18, 4, 72), None, "layout: wide"),
    "toloka.tsv": BASE,
    "nine_items.csv": ((9, 3, 27), None, PILOT),
    "rare_class.csv": ((18, 3, 54), None, PILOT),
    "rare_class_in_first_row.csv": ((18, 3, 54), None, "odd 1"),
}
EXPECTED_ERRORS = {
    "missing_as_None.csv": "(?s)'None'.*--not-votes",
    "two_files/votes.csv": "'comment' holds values.*--items-file",
    "label_studio_rating_and_choice.json": "'mood', 'sure'.*--label",
    "two_rounds.csv": "'User'.*'Phase'.*--conflicting-votes",
}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", EXPECTED_RESULTS, ids=lambda command: command[:50])
def test_input_gives_the_expected_counts(command, capsys):
    name, *flags = command.split(" ", 2)
    (dataset,) = run_init_command(INPUTS / name, *flags).values()
    expected_sizes, expected_class_counts, expected_output = EXPECTED_RESULTS[command]
    sizes, class_counts = count_corpus(dataset)
    assert sizes == expected_sizes
    if expected_class_counts:
        assert list(class_counts.values()) == expected_class_counts
    assert expected_output in capsys.readouterr().out


@pytest.mark.parametrize("name", EXPECTED_ERRORS)
def test_ambiguous_input_is_an_error_that_names_the_cause_and_the_flag(name):
    with pytest.raises(SystemExit, match=EXPECTED_ERRORS[name]):
        run_init_command(INPUTS / name)
    assert not Path("study.yaml").exists()


@pytest.mark.parametrize("name", ["lewidi_two_labels.json", "joined_labels.csv"])
def test_five_votes_have_both_labels(name):
    (dataset,) = run_init_command(INPUTS / name).values()
    _, class_counts = count_corpus(dataset)
    assert list(class_counts) == ["calm", "cross"]
    assert sum(class_counts.values()) == 54 + 5


def test_questions_flag_gives_a_dataset_for_each_question():
    datasets = run_init_command(INPUTS / "label_studio_rating_and_choice.json", "--questions")
    kinds = {name.partition("-")[2]: dataset.task_kind for name, dataset in datasets.items()}
    assert kinds == {"mood": "ordinal", "sure": "categorical"}


@pytest.mark.parametrize(
    ("name", "expected_model"), [("emoji.csv", "multilingual-minilm"), ("control.csv", "minilm")]
)
def test_proposed_model_can_read_the_texts(name, expected_model):
    run_init_command(INPUTS / name)
    assert yaml.safe_load(Path("study.yaml").read_text())["study"]["models"] == [expected_model]


def test_near_duplicates_are_in_one_split(capsys):
    run_init_command(INPUTS / "near_duplicates.csv")
    assert "Texts repeated across splits: none" in capsys.readouterr().out
