"""The catalogue's LeWiDi 2025 entries, on generated files with the fields of the released ones."""

import json

import pytest

from dissensus.config import SPLITS
from dissensus.config.loading import load_config
from dissensus.corpus.disaggregate import build_corpus
from dissensus.corpus.metadata import read_metadata
from dissensus.corpus.source import build_source_files
from helpers import CHECKOUT


@pytest.mark.parametrize(
    ("name", "text_parts", "values", "expected_counts"),
    [
        ("multipico", ("post", "reply"), ["0", "1"], {"n_0": 3, "n_1": 3}),
        (
            "paraphrase",
            ("Question1", "Question2"),
            ["-5", "4"],
            {f"n_{point}": 3 if point in (-5, 4) else 0 for point in range(-5, 6)},
        ),
        (
            "varierrnli",
            ("context", "statement"),
            ["contradiction,neutral", "neutral"],
            {"n_contradiction": 3, "n_neutral": 6},
        ),
    ],
)
def test_entry_reads_its_format(tmp_path, name, text_parts, values, expected_counts):
    config = load_config([CHECKOUT / "resources/studies/lewidi2025.yaml"]).datasets[name]
    entry = {
        "text": dict(zip(text_parts, ["first", "second"], strict=True)),
        "annotators": "Ann1,Ann1,Ann2",
        "annotations": dict(zip(["Ann1", "Ann2"], values, strict=True)),
        "lang": "en",
        "other_info": {"source": "reddit"},
    }
    for split in SPLITS:
        (tmp_path / split).write_text(json.dumps({"7": entry | {"split": split}}))
    traits = {"Gender": "Female", "Age": 30.0, "Nationality": "Peru"}
    (tmp_path / "traits").write_text(json.dumps({"1": traits}))
    files = build_source_files({s: tmp_path / s for s in SPLITS}, config.get_file_names(), config)

    corpus = build_corpus(files, config)
    assert corpus.items.filter(regex="^n_").sum().to_dict() == expected_counts
    assert corpus.items[["text", "context"]].to_numpy().tolist() == [["second", "first"]] * 3
    tables = corpus.items, corpus.votes, corpus.pseudonyms
    _, annotators = read_metadata(files, config, config, *tables, tmp_path / "traits")
    first_traits = annotators.filter(regex="^trait_").iloc[0].tolist()
    assert first_traits == (["Female", "30.0", "Peru"] if config.traits else [])
