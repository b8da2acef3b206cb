import krippendorff
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from statsmodels.stats import inter_rater

from dissensus.annotation.agreement import compute_fleiss_kappa, compute_krippendorff_alpha
from dissensus.annotation.audit import audit_corpus
from dissensus.report.audit import build_corpus_table, format_findings
from dissensus.tasks import build_task
from helpers.corpora import HEADER, build_vote_rows, read_rows


def compute_audit(corpus):
    return audit_corpus(corpus.items, corpus.votes, corpus.set_aside, "categorical")


def compute_binary_alpha(counts):
    return compute_krippendorff_alpha(counts, build_task(["no", "yes"]))


@given(arrays(np.int64, (12, 4), elements=st.integers(0, 4)), st.booleans())
def test_alpha_matches_the_krippendorff_package(counts, ordered):
    assume(np.count_nonzero(counts[counts.sum(axis=1) > 1].sum(axis=0)) > 1)
    level = "ordinal" if ordered else "nominal"
    expected = krippendorff.alpha(value_counts=counts, level_of_measurement=level)
    task = build_task("abcd", "ordinal" if ordered else "categorical")
    assert compute_krippendorff_alpha(counts, task).value == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_kappa_matches_statsmodels_and_ignores_single_votes(seed):
    generator = np.random.default_rng(seed)
    counts = generator.multinomial(2 + seed, generator.dirichlet([1, 1, 1], 40))
    with_single_vote = np.vstack([counts, [1, 0, 0]])
    assert compute_fleiss_kappa(with_single_vote).value == pytest.approx(
        inter_rater.fleiss_kappa(counts)
    )


@pytest.mark.parametrize(
    ("compute_coefficient", "counts", "reason"),
    [
        (compute_binary_alpha, [[1, 0], [0, 1]], "no item has two votes"),
        (compute_binary_alpha, [[3, 0], [2, 0], [0, 1]], "only one class"),
        (compute_fleiss_kappa, [[3, 0], [3, 0]], "only one class"),
        (compute_fleiss_kappa, [[2, 1], [1, 1]], "differ in their number of votes"),
    ],
)
def test_undefined_coefficient_has_a_reason(compute_coefficient, counts, reason):
    coefficient = compute_coefficient(np.array(counts))
    assert coefficient.value is None
    assert reason in coefficient.undefined_because


def test_audit_matches_a_worked_example(tmp_path):
    """Of every four items, two are unanimous, one outvotes worker 0 and one outvotes worker 2."""
    single_vote = ["single", "one vote", "worker 3", "yes"]
    empty_vote = ["000", "", "worker 3", ""]
    audit = compute_audit(read_rows(tmp_path, [*build_vote_rows(), single_vote, empty_vote]))
    assert (audit["votes_read"], audit["votes"], audit["items"]) == (182, 181, 61)
    assert (audit["items_with_several_votes"], audit["items_not_unanimous"]) == (60, 30)
    agreement = {row["annotator"]: row["agreement"] for row in audit["each_annotator"]}
    assert list(agreement) == [f"annotator-{number}" for number in (1, 2, 3, 4)]
    assert list(agreement.values()) == [2.5 / 4, 3 / 4, 2.5 / 4, None]
    assert "Votes: 182 read = 181 kept + 1 set aside" in format_findings(audit)
    table = build_corpus_table({"mine": audit | {"synthetic": False}})
    assert dict(zip(table.header, table.rows[0], strict=True))["disagreement"] == f"{30 / 181:.3f}"


def test_texts_repeated_across_source_splits_are_counted(tmp_path):
    rows = [[*row, ["train", "dev", "test"][int(row[0]) % 3], "a"] for row in build_vote_rows()]
    rows += [
        ["x", "MESSAGE  number 0", "w", "no", "test", "a"],
        ["y", "message number 3", "w", "no", "test", "another context"],
        ["z", "RT @bob: message number 6!", "w", "no", "test", "a"],
    ]
    corpus = read_rows(tmp_path, rows, [*HEADER, "part", "parent"], split="part", context="parent")
    repeated = [row for row in compute_audit(corpus)["repeated_texts"] if row["same_text"]]
    counts = {"same_text": 2, "same_input": 1, "near_duplicates": 2}
    assert repeated == [{"split": "test", "also_in": "train"} | counts]
    assert list(format_findings(compute_audit(corpus)))[-1].endswith("2 in test with one in train")


def test_pilot_with_empty_splits_is_audited(tmp_path):
    corpus = read_rows(tmp_path, build_vote_rows())
    corpus.items["split"] = "train"
    audit = compute_audit(corpus) | {"synthetic": False}
    assert "Items: 60 (60 train, 0 dev, 0 test)" in format_findings(audit)
    assert build_corpus_table({"pilot": audit}).rows[0][:4] == ["pilot", "60", "0", "0"]


@pytest.mark.parametrize(("kind", "level"), [("categorical", "nominal"), ("ordinal", "ordinal")])
def test_printed_alpha_names_its_level(tmp_path, kind, level):
    corpus = read_rows(tmp_path, build_vote_rows())
    audit = audit_corpus(corpus.items, corpus.votes, corpus.set_aside, kind)
    assert f"Krippendorff's alpha ({level}): 0.337 (95%" in "".join(format_findings(audit))
    assert build_corpus_table({"mine": audit | {"synthetic": False}}).rows[0][-1] == level
