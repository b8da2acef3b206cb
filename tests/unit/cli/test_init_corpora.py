"""`dissensus init` without flags on real corpora, against their published counts."""

import pytest

from helpers.init import count_corpus, run_init_command

CSC_FILES = "CSC_train.json CSC_dev.json CSC_test.json CSC_annotators_meta.json"
# The kind of task, the numbers of items, annotators and votes, and the votes by class.
EXPECTED_RESULTS = {
    "annotations_g1.csv": ("categorical", (200, 20, 4000), [2628, 1372]),
    "dices_350_crowdsourced.json": ("categorical", (350, 0, 43050), [26292, 2694, 14064]),
    CSC_FILES: ("ordinal", (7036, 872, 31984), [12248, 4874, 3992, 5156, 3513, 2201]),
}


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("names", EXPECTED_RESULTS)
def test_corpus_gives_its_published_counts(corpora_directory, names):
    (dataset,) = run_init_command(*(corpora_directory / name for name in names.split())).values()
    sizes, class_counts = count_corpus(dataset)
    assert (dataset.task_kind, sizes, list(class_counts.values())) == EXPECTED_RESULTS[names]
    assert dataset.traits == (["Gender", "Age"] if names == CSC_FILES else [])


def test_ambient_is_multi_label(corpora_directory, capsys):
    (dataset,) = run_init_command(corpora_directory / "linguist_annotations.jsonl").values()
    assert (dataset.task_kind, dataset.context) == ("multi_label", ["premise"])
    assert count_corpus(dataset)[0][:2] == (2020, 28)
    assert "Votes: 4,090 read" in capsys.readouterr().out


def test_full_convabuse_has_four_questions(corpora_directory, capsys):
    datasets = run_init_command(corpora_directory / "ConvAbuseEMNLPfull.csv")
    questions = {name.partition("-")[2]: dataset for name, dataset in datasets.items()}
    assert {name: dataset.task_kind for name, dataset in questions.items()} == {
        "is_abuse": "ordinal",
        "type": "multi_label",
        "target": "categorical",
        "direction": "categorical",
    }
    assert list(questions["type"].skip) == ["is_abuse.1", "is_abuse.0"]
    assert count_corpus(questions["is_abuse"])[0][:2] == (4185, 8)
    assert "Votes: 12,768 read" in capsys.readouterr().out
