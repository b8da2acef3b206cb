"""The published counts of real corpora with scales, several labels and several questions."""

import pandas as pd

from dissensus.config.loading import load_config
from dissensus.corpus.disaggregate import build_corpus
from dissensus.corpus.metadata import read_metadata
from dissensus.corpus.source import build_dataset_files
from helpers.corpora import read_dataset


def list_file_labels(corpus):
    """Return the label of every vote in the file, including an annotator's second on an item."""
    return pd.concat([corpus.votes["label"], corpus.set_aside["label"].dropna()])


def test_csc_from_the_catalogue(corpora_directory):
    source = {s: str(corpora_directory / f"CSC_{s}.json") for s in ("train", "dev", "test")}
    entry = {"source": source, "traits_file": str(corpora_directory / "CSC_annotators_meta.json")}
    config = load_config(overrides={"datasets": {"csc": entry}}).datasets["csc"]
    files = build_dataset_files(config)
    corpus = build_corpus(files, config)
    counts = corpus.items.set_index("split").filter(regex="^n_")
    assert counts.sum().tolist() == [12248, 4874, 3992, 5156, 3513, 2201]
    sizes = counts.sum(axis=1).groupby("split").agg(["size", "sum"]).T.to_dict("list")
    assert sizes == {"train": [5628, 25574], "dev": [704, 3186], "test": [704, 3224]}
    _, annotators = read_metadata(files, config, config, corpus.items, corpus.votes)
    assert len(annotators) == 872
    assert annotators["trait_Gender"].value_counts().to_dict() == {"Male": 418, "Female": 397}


def test_ambient(corpora_directory):
    columns = {"id": "id", "text": "hypothesis", "label": "annotations", "annotator": "worker_ids"}
    path = corpora_directory / "linguist_annotations.jsonl"
    corpus = read_dataset(path, layout="lists", multi_label=True, **columns)
    labels = list_file_labels(corpus).str.split("|")
    assert (len(corpus.items), len(corpus.pseudonyms), len(labels)) == (2020, 28, 4090)
    assert (labels.str.len() > 1).sum() == 1235
    expected = {"entailment": 1812, "neutral": 2414, "contradiction": 1117}
    assert labels.explode().value_counts().to_dict() == expected


def test_full_convabuse(corpora_directory):
    scale = ["1", "0", "-1", "-2", "-3"]
    corpus = read_dataset(
        corpora_directory / "ConvAbuseEMNLPfull.csv",
        layout="indicators",
        text="user",
        context=["agent", "prev_user", "prev_agent"],
        group="conv_id",
        annotator="annotator_id",
        votes=[f"is_abuse.{point}" for point in scale],
        order=scale,
        conflicting_votes="first",
    )
    assert (len(corpus.items), len(corpus.pseudonyms), len(corpus.set_aside)) == (4185, 8, 357)
    assert list_file_labels(corpus).value_counts()[scale].tolist() == [10068, 671, 813, 934, 282]


def test_dices(corpora_directory):
    columns = {"text": "instance.response", "label": "annotations.safety.individual_human_scores"}
    path = corpora_directory / "dices_350_crowdsourced.json"
    corpus = read_dataset(path, layout="lists", **columns)
    assert len(corpus.items) == 350
    expected = {"no": 26292, "yes": 14064, "unsure": 2694}
    assert corpus.votes["label"].value_counts().to_dict() == expected
