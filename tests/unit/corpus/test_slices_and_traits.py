"""`read_metadata`: the items' slices and the annotators' traits."""

import pandas as pd
import pytest

from dissensus.config import MetadataConfig, ReaderConfig
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.metadata import read_metadata
from dissensus.errors import UserError
from helpers.corpora import HEADER, LONG, build_vote_rows, read_rows, write_csv


def build_rows(get_cells):
    """Append to each vote the cells of lang and age that `get_cells(item_id, annotator)` gives."""
    return [[*row, *get_cells(row[0], row[2])] for row in build_vote_rows()]


def read_row_metadata(directory, rows, **settings):
    corpus = read_rows(directory, rows, [*HEADER, "lang", "age"])
    files = {"all": SourceFile(directory / "votes.csv", "votes.csv")}
    return read_metadata(
        files, ReaderConfig(**LONG), MetadataConfig(**settings), corpus.items, corpus.votes
    )


def test_slices_and_traits_are_read_from_source_columns(tmp_path):
    def get_cells(item_id, annotator):
        language = {"000": "", "001": "EN "}.get(item_id, "en")
        ages = {"worker 0": "30" if item_id > "005" else "30.0", "worker 1": "EXPIRED"}
        return [language, ages.get(annotator, "41")]

    settings = {"slices": "lang", "traits": "age", "unknown_traits": "expired"}
    slices, annotators = read_row_metadata(tmp_path, build_rows(get_cells), **settings)
    assert slices["slice_lang"].fillna("unknown").tolist() == ["unknown"] + ["en"] * 59
    ages = annotators.set_index("annotator_id")["trait_age"].dropna().to_dict()
    assert ages == {"worker 0": "30", "worker 2": "41"}


def test_numerically_equal_slices_stay_distinct(tmp_path):
    values = ["3.1", "3.10", "01", "1", "1.0", "1,000"]
    rows = build_rows(lambda item_id, _: [values[int(item_id) % 6], ""])
    slices, _ = read_row_metadata(tmp_path, rows, slices="lang")
    assert slices["slice_lang"].tolist() == ["3.1", "3.10", "01", "1", "1", "1,000"] * 10


def test_unknown_trait_does_not_match_a_numerically_equal_value(tmp_path):
    rows = build_rows(lambda _, annotator: ["", "3.1" if annotator == "worker 0" else "3.10"])
    _, annotators = read_row_metadata(tmp_path, rows, traits="age", unknown_traits="3.1")
    assert annotators["trait_age"].dropna().tolist() == ["3.10"] * 2


def test_items_with_empty_text_may_have_conflicting_slices(tmp_path):
    rows = build_rows(lambda *_: ["en"])
    rows += [["x", "", "a", "no", "a"], ["x", "", "b", "no", "b"]]
    slices, _ = read_row_metadata(tmp_path, rows, slices="lang")
    assert slices["slice_lang"].tolist() == ["en"] * 60


def test_traits_are_read_from_the_traits_file(tmp_path):
    path = write_csv(tmp_path / "people.csv", [["pid", "Sex"], ["worker 2", "f"], ["other", "m"]])
    settings = {"traits": "sex", "traits_file": str(path)}
    _, annotators = read_row_metadata(tmp_path, build_vote_rows(), **settings, traits_id="pid")
    expected = pd.Series([None, None, "f"], dtype="str", name="trait_sex")
    pd.testing.assert_series_equal(annotators["trait_sex"], expected)
    with pytest.raises(UserError, match=r"people\.csv has none of the annotators"):
        read_row_metadata(tmp_path, build_vote_rows(), **settings, traits_id="sex")


@pytest.mark.parametrize("prefix", ["worker ", ""])
def test_lewidi_annotator_file_is_a_traits_file(tmp_path, prefix):
    """Those files have trailing commas, and MultiPICo's has the annotators' numbers only."""
    ages = ["22.0", '"nan"', '"DATA_EXPIRED"']
    entries = [f'"{prefix}{n}": {{"Age": {age}, "Note": "a,}}",}},' for n, age in enumerate(ages)]
    path = tmp_path / "meta.json"
    path.write_text("{\n" + "\n".join(entries) + "\n}")
    settings = {"traits": ["Age", "Note"], "traits_file": str(path)}
    _, annotators = read_row_metadata(tmp_path, build_vote_rows(), **settings)
    assert annotators["trait_Age"].fillna("unknown").tolist() == ["22.0", "unknown", "unknown"]
    assert set(annotators["trait_Note"]) == {"a,}"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"slices": "lang"}, "row 3: item '000' has the lang 'worker 1'.*row 2"),
        ({"traits": "age"}, "row 5: annotator 'worker 0' has the age '001'.*row 2"),
    ],
)
def test_conflicting_slice_or_trait_is_rejected(tmp_path, settings, message):
    rows = build_rows(lambda item_id, annotator: [annotator, item_id])
    with pytest.raises(UserError, match=message):
        read_row_metadata(tmp_path, rows, **settings)
