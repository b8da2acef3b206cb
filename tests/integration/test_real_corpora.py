"""The published counts of real corpora, through `dissensus init` and `dissensus run data`."""

import json
import sys
from pathlib import Path

import pytest

from helpers.workflow import run_command, run_snakemake

DISSENSUS = Path(sys.executable).with_name("dissensus")
AUDIT_KEYS = ["items", "annotators", "tied_items", "items_not_unanimous", "votes_off_majority"]
# By file name: the values of AUDIT_KEYS, and the vote count of each class.
EXPECTED_COUNTS = {
    "ConvAbuse_train.json": ([4050, 8, 135, 557, 593], [1945, 10223]),
    "multipico_en.csv": ([2999, 74, 233, 2010, 2955], [4456, 9715]),
    "test_suite_annotations.csv": ([3728, 10, 0, 243, 243], [12868, 5772]),
    "labeled_data.csv": ([24783, 0, 0, 7301, 7672], [6952, 13612, 59819]),
}


def read_audit(directory):
    (path,) = directory.glob("results/data/*/audit.json")
    return json.loads(path.read_text())


@pytest.mark.parametrize("name", EXPECTED_COUNTS)
def test_audit_matches_published_counts(corpora_directory, tmp_path, name):
    run_command([DISSENSUS, "init", corpora_directory / name], tmp_path)
    run_command([DISSENSUS, "run", "data"], tmp_path)
    audit = read_audit(tmp_path)
    expected_values, expected_class_counts = EXPECTED_COUNTS[name]
    assert [audit[key] for key in AUDIT_KEYS] == expected_values
    assert list(audit["votes_by_class"].values()) == expected_class_counts


def test_built_in_convabuse_is_read_from_a_mirror(corpora_directory, tmp_path):
    run_snakemake(
        tmp_path, {"study": {"datasets": ["convabuse"]}, "mirror": str(corpora_directory)}, "data"
    )
    audit = read_audit(tmp_path)
    assert audit["votes_by_class"] == {"abusive": 1945, "not_abusive": 10223}
    assert audit["splits"] == {
        "train": {"items": 2398, "votes": 7144, "tied_items": 77},
        "dev": {"items": 812, "votes": 2414, "tied_items": 29},
        "test": {"items": 840, "votes": 2610, "tied_items": 29},
    }
