"""Migration of the `run.json` of each earlier release."""

import json

import pytest

from dissensus.io.run_records import read_run_record
from dissensus.io.storage import read_json

RUN_PATH = "results/runs/007/tiny/majority_vote/0"
# The dotted keys that each release added, with the values that replace them in older records.
ADDED_KEYS = {
    "0.2": {"items_digest": None, "settings.columns": None},
    "0.3": {
        "resumed": False,
        "loop_seconds": None,
        "prediction_seconds": None,
        "settings.keep_weights": True,
        "settings.training.embedding_rate": 1,
        "settings.training.head_rate": 1,
    },
    "0.4": {"texts_digest": None},
    "0.5": {"model_files": {}},
}


def find_parent(record, dotted_key):
    """Return the nested dictionary that contains `dotted_key`, and the key's last component."""
    *parent_keys, key = dotted_key.split(".")
    for parent_key in parent_keys:
        record = record[parent_key]
    return record, key


@pytest.mark.parametrize("release", ["0.1", *ADDED_KEYS])
def test_record_of_any_release_has_the_current_keys(special_character_study, tmp_path, release):
    current_path = special_character_study / RUN_PATH / "run.json"
    stored, expected = json.loads(current_path.read_text()), read_json(current_path)
    for later_release in (version for version in ADDED_KEYS if version > release):
        for dotted_key, default in ADDED_KEYS[later_release].items():
            parent, key = find_parent(stored, dotted_key)
            del parent[key]
            parent, key = find_parent(expected, dotted_key)
            parent[key] = default
    (tmp_path / "run.json").write_text(json.dumps(stored))
    assert read_run_record(tmp_path / "run.json") == expected
