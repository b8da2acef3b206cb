import json
import re

import pandas as pd
import pytest

from dissensus.annotation.analysis import analyze_votes
from dissensus.annotation.audit import audit_corpus
from dissensus.corpus.pseudonyms import assign_pseudonyms
from dissensus.report.findings import DatasetAudit, list_findings
from dissensus.report.page.audit import render_audit_page
from dissensus.tasks import build_task
from dissensus.tasks.votes import get_class_names
from helpers.corpora import HEADER, LONG, build_vote_rows, read_corpus, write_csv
from helpers.simulated_votes import TASKS, plant_annotators, simulate_votes

SETTINGS_BY_KIND = {
    "categorical": {},
    "ordinal": {"order": list("123456")},
    "multi_label": {"multi_label": True, "label_separator": "|"},
}
METADATA = {"synthetic": False, "citation": None, "reported": {}, "sha256": {}}


def analyze_rows(directory, rows, kind="categorical", include_text=True, **settings):
    """Return the tables, the findings as one text, and audit.html."""
    path = write_csv(directory / "votes.csv", [HEADER, *rows])
    corpus = read_corpus(path, **LONG | SETTINGS_BY_KIND[kind] | settings)
    pseudonyms = assign_pseudonyms(pd.concat([corpus.votes, corpus.set_aside]))
    annotators = pseudonyms.assign(trait_age=(20 + pseudonyms.index).astype("str"))
    data = vars(corpus) | {"pseudonyms": pseudonyms, "annotators": annotators}
    tables, analysis = analyze_votes(build_task(get_class_names(corpus.items), kind), data, 0.1)
    audit = audit_corpus(corpus.items, corpus.votes, corpus.set_aside, kind, pseudonyms) | METADATA
    dataset = DatasetAudit("mine", *json.loads(json.dumps([audit, analysis], allow_nan=False)))
    return tables, " ".join(list_findings(dataset)), render_audit_page([dataset], include_text)


def convert_to_rows(votes):
    return [
        [item, f"<b>text</b> {item}", f"secret {annotator}", label]
        for item, annotator, label in votes.to_numpy()
    ]


@pytest.mark.parametrize("kind", SETTINGS_BY_KIND)
def test_page_has_pseudonyms_flags_and_binned_groups(tmp_path, kind):
    votes = simulate_votes(TASKS[kind], 0, item_count=400, annotator_count=24)
    votes = plant_annotators(TASKS[kind], votes, ["random"], 200, 0)
    tables, findings, page = analyze_rows(tmp_path, convert_to_rows(votes), kind)
    assert "(random): annotator-1." in findings
    assert "20 to 25" in set(tables["group_differences"]["group"])
    assert "data/mine/pseudonyms.parquet" in page
    assert "secret" not in page and "<b>" not in page and "&lt;b&gt;text" in page


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("kind", "rows", "settings", "expected"),
    [
        ("categorical", build_vote_rows(8), {}, "No annotator can be checked"),
        ("categorical", build_vote_rows(), {"annotator": None}, "does not say who cast"),
        ("categorical", build_vote_rows()[::3], {}, "No item has two votes"),
        ("multi_label", build_vote_rows()[::3], {}, "No item has two votes"),
        ("ordinal", [[*row[:3], "2"] for row in build_vote_rows()], {}, "have only one class"),
        ("ordinal", [["1", "a", "x", "1"], ["1", "a", "y", "2"]], {}, "leaves 1 item without"),
    ],
)
def test_small_or_incomplete_corpus_is_explained(tmp_path, kind, rows, settings, expected):
    tables, findings, page = analyze_rows(tmp_path, rows, kind, **settings)
    assert expected in findings
    assert len(tables["labels"]) == len(tables["review_queue"]) == len({row[0] for row in rows})
    assert not tables["annotators"]["flag"].any()
    assert ">nan" not in page


@pytest.mark.parametrize("id_column", ["id", "text"])
def test_page_without_text_has_none_in_its_ids(tmp_path, id_column):
    _, _, page = analyze_rows(tmp_path, build_vote_rows(8), include_text=False, id=id_column)
    assert "message number" not in page
    assert ("(its text)" in page) == (id_column == "text")


def test_exclusion_is_measured(tmp_path):
    """Without worker 0, the items with two votes for yes are tied, and one has no vote."""
    rows = [*build_vote_rows(), ["x", "alone", "worker 0", "yes"]]
    _, findings, _ = analyze_rows(tmp_path, rows, exclude_annotators=["worker 0"])
    assert "annotator-1 removed 61 votes, left 1 item without a vote, and changed 15 " in findings
    assert "With those votes, alpha (nominal) is 0.337" in findings


@pytest.mark.parametrize(("kind", "label"), [("categorical", "maybe"), ("multi_label", "maybe|no")])
def test_exclusion_counts_a_class_that_only_the_excluded_annotator_chose(tmp_path, kind, label):
    rows = build_vote_rows()
    rows += [[*row[:2], "worker 3", label] for row in rows[::3]]
    _, complete_findings, _ = analyze_rows(tmp_path, rows, kind)
    expected_alpha = re.search(r"is (\S+ \(95% interval .*?\))", complete_findings)[1]
    _, findings, _ = analyze_rows(tmp_path, rows, kind, exclude_annotators=["worker 3"])
    assert f"is {expected_alpha}; without" in findings


def test_candidate_is_tested_and_is_no_annotator(tmp_path):
    rows = build_vote_rows()
    rows += [[*row[:2], "llm", row[3]] for row in rows[1::3]]
    tables, findings, _ = analyze_rows(tmp_path, rows, candidate_annotators=["llm"])
    assert "180 votes on 60 items, by 3 annotators" in findings
    assert "llm passes" in findings
    assert tables["replacement_test"].iloc[0].tolist() == ["llm", 1, 1, True, 0.1]


@pytest.mark.parametrize("policy", ["drop", "first", "last"])
def test_self_consistency_counts_repeats_and_contradictions(tmp_path, policy):
    rows = build_vote_rows()
    rows += [rows[0], rows[3], rows[6], [*rows[9][:3], "no"]]
    tables, _, _ = analyze_rows(tmp_path, rows, conflicting_votes=policy)
    assert tables["annotators"]["self_consistency"].dropna().tolist() == [0.75]


@pytest.mark.parametrize("kind", SETTINGS_BY_KIND)
def test_unlabelled_test_items_change_no_statistic(tmp_path, kind):
    rows = convert_to_rows(simulate_votes(TASKS[kind], 0, item_count=40))
    corpus = read_corpus(
        write_csv(tmp_path / "a.csv", [HEADER, *rows]), **LONG | SETTINGS_BY_KIND[kind]
    )
    unlabelled = corpus.items[:3].assign(split="test", text="other", item_id=["x", "y", "z"])
    unlabelled[list(unlabelled.select_dtypes("number"))] = 0
    expected, audit = (
        audit_corpus(items, corpus.votes, corpus.set_aside, kind)
        for items in (corpus.items, pd.concat([corpus.items, unlabelled], ignore_index=True))
    )
    assert audit["unlabelled_items"] == 3
    assert {key for key in audit if audit[key] != expected[key]} == {
        "items",
        "unlabelled_items",
        "splits",
    }
