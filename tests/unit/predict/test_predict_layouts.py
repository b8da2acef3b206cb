"""`dissensus predict` finds the texts and annotators of every layout. No model is loaded."""

import json

import pandas as pd
import pytest

from dissensus.config import InputColumns, ReaderConfig
from dissensus.corpus.formats.file import SourceFile
from dissensus.predict.export_format import _dump_reader
from dissensus.predict.input_file import open_input_file
from dissensus.predict.panels import attach_panels

TEXTS = ["so useless", "see my notes"]
PANELS = [["b", "a"], ["a"]]
PAIRS = [(text, name) for text, panel in zip(TEXTS, PANELS, strict=True) for name in panel]
NO_OVERRIDES = dict.fromkeys(["text", "context", "prefix"])
# The training file's keys, and the records of a new file.
CASES = {
    "long": (
        {"layout": "long", "text": "body", "annotator": "worker", "label": "vote"},
        [{"body": text, "worker": name} for text, name in PAIRS],
    ),
    "lists": (
        {"layout": "lists", "text": "body", "annotator": "workers", "label": "votes"},
        [{"body": text, "workers": panel} for text, panel in zip(TEXTS, PANELS, strict=True)],
    ),
    "objects": (
        {"layout": "lists", "text": "a.body", "annotator": "votes.by", "label": "votes.label"},
        [
            {"a": {"body": text}, "votes": [{"by": name, "label": "x"} for name in panel]}
            for text, panel in zip(TEXTS, PANELS, strict=True)
        ],
    ),
    "label_studio": (
        {"layout": "label_studio", "text": "body"},
        [
            {
                "data": {"body": text},
                "annotations": [{"completed_by": name, "result": []} for name in panel],
            }
            for text, panel in zip(TEXTS, PANELS, strict=True)
        ],
    ),
    "lewidi": (
        {"layout": "lewidi"},
        [
            {"text": {"post": "so", "reply": text}, "annotators": ", ".join(panel), "lang": "en"}
            for text, panel in zip(TEXTS, PANELS, strict=True)
        ],
    ),
}


def read_items(path, reader, context=()):
    columns = InputColumns(text=reader.text or "text", context=list(context))
    input_file = open_input_file(SourceFile(path, path.name), columns, NO_OVERRIDES)
    input_file = attach_panels(input_file, reader, None)
    return pd.concat(map(input_file.build_items, input_file.iter_chunks()))


@pytest.mark.parametrize("case", CASES)
def test_texts_and_annotators_are_read_as_in_training(tmp_path, case):
    keys, records = CASES[case]
    (tmp_path / "new.json").write_text(json.dumps(records))
    items = read_items(tmp_path / "new.json", ReaderConfig(**keys)).explode("annotators")
    assert list(zip(items["text"], items["annotators"], strict=True)) == PAIRS


@pytest.mark.parametrize(("context", "expected"), [([], ""), (["context"], "so"), (["lang"], "en")])
def test_lewidi_context_is_read_as_in_training(tmp_path, context, expected):
    keys, records = CASES["lewidi"]
    (tmp_path / "new.json").write_text(json.dumps(records))
    items = read_items(tmp_path / "new.json", ReaderConfig(**keys), context)
    assert items["context"].tolist() == [expected] * 2


def test_export_splits_multi_label_lists_as_in_training(tmp_path):
    reader = ReaderConfig(**CASES["lists"][0], multi_label=True, label_separator=",")
    (tmp_path / "new.tsv").write_text("body\tworkers\tvotes\nhello\ta;b\tx,y;x,z\n")
    items = read_items(tmp_path / "new.tsv", ReaderConfig(**_dump_reader(reader)))
    assert items["annotators"].tolist() == [["a", "b"]]


def test_wide_file_names_its_annotators_in_the_header(tmp_path):
    reader = ReaderConfig(layout="wide", text="body", votes=["a", "b", "c"])
    (tmp_path / "new.csv").write_text("body,a,b\nhello,x,y\nhello,,y\nbye,,\n")
    assert read_items(tmp_path / "new.csv", reader)["annotators"].tolist() == [
        ["a", "b"],
        ["b"],
        [""],
    ]
    (tmp_path / "new.csv").write_text("body\nhello\n")
    assert "annotators" not in read_items(tmp_path / "new.csv", reader)
