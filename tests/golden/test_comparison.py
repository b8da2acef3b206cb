"""A golden file fails when its values or its versions change alone."""

import json

import pytest

from golden.comparison import check_golden_file

VERSIONS = {"fine_tune": 2, "disaggregate": 1}
VALUES = {"rows": [["a", 0.5, 1], ["b", None, 2]]}
CHANGED_VALUES = {"rows": [["a", 0.50003, 1], ["b", None, 2]]}
ROUNDED_VALUES = {"rows": [["a", 0.500001, 1], ["b", None, 2]]}


@pytest.fixture
def golden_path(tmp_path):
    check_golden_file(path := tmp_path / "stage.json", VERSIONS, VALUES, regenerate=True)
    return path


def test_missing_file_fails(tmp_path):
    with pytest.raises(pytest.fail.Exception, match="does not exist"):
        check_golden_file(tmp_path / "stage.json", VERSIONS, VALUES, regenerate=False)


@pytest.mark.parametrize("regenerate", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        CHANGED_VALUES,
        {"rows": [["a", float("nan"), 1], ["b", None, 2]]},
        {"rows": [["a", 0.5, True], ["b", None, 2]]},
        {"rows": [["a", 0.5, 1], ["c", None, 2]]},
        {"rows": [["a", 0.5, 1]]},
        VALUES | {"columns": []},
    ],
)
def test_changed_values_are_refused_under_the_same_versions(golden_path, values, regenerate):
    original_text = golden_path.read_text()
    with pytest.raises(pytest.fail.Exception, match="raise the version of `fine_tune`"):
        check_golden_file(golden_path, VERSIONS, values, regenerate=regenerate)
    assert golden_path.read_text() == original_text


def test_listing_another_stage_does_not_permit_changed_values(golden_path):
    with pytest.raises(pytest.fail.Exception, match="under the same versions"):
        check_golden_file(golden_path, VERSIONS | {"summarize": 1}, CHANGED_VALUES, regenerate=True)


@pytest.mark.parametrize("stage", VERSIONS)
def test_raised_version_fails_until_the_file_is_regenerated(golden_path, stage):
    versions = VERSIONS | {stage: VERSIONS[stage] + 1}
    with pytest.raises(pytest.fail.Exception, match="To record the new versions"):
        check_golden_file(golden_path, versions, CHANGED_VALUES, regenerate=False)
    check_golden_file(golden_path, versions, CHANGED_VALUES, regenerate=True)
    check_golden_file(golden_path, versions, CHANGED_VALUES, regenerate=False)
    assert json.loads(golden_path.read_text()) == {"versions": versions, "values": CHANGED_VALUES}


def test_raised_version_with_equal_values_fails_and_regeneration_keeps_them(golden_path):
    versions = VERSIONS | {"fine_tune": 3}
    with pytest.raises(pytest.fail.Exception, match="The output is unchanged"):
        check_golden_file(golden_path, versions, ROUNDED_VALUES, regenerate=False)
    check_golden_file(golden_path, versions, ROUNDED_VALUES, regenerate=True)
    assert json.loads(golden_path.read_text()) == {"versions": versions, "values": VALUES}


def test_lowered_version_is_refused(golden_path):
    with pytest.raises(pytest.fail.Exception, match="must never decrease"):
        check_golden_file(golden_path, VERSIONS | {"fine_tune": 1}, VALUES, regenerate=True)
