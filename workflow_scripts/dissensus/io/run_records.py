"""Reading `run.json` and `dissensus.json` of any release in the current shape."""

from pathlib import Path
from typing import Any

from dissensus.io.storage import read_json


def read_run_record(path: Path) -> dict[str, Any]:
    """Read a `run.json`, and add the keys that its release did not write.

    A setting gets the value that gives that release's behavior. A digest or a measurement that
    was not recorded is None, and `model_files` is then empty.
    """
    record = read_json(path)
    record_defaults: dict[str, Any] = {
        "items_digest": None,  # added in 0.2
        "resumed": False,  # added in 0.3, as were the two durations
        "loop_seconds": None,
        "prediction_seconds": None,
        "texts_digest": None,  # added in 0.4
        "model_files": {},  # added in 0.5
    }
    # Added in 0.2, 0.3 and 0.6. Before 0.6, a scale was trained and decoded as unordered classes.
    settings: dict[str, Any] = {"columns": None, "keep_weights": True, "task_kind": "categorical"}
    settings |= record["settings"]
    # Before 0.3, all layers had the same learning rate.
    uniform_rates = {"embedding_rate": 1.0, "head_rate": 1.0}
    settings["training"] = uniform_rates | record["settings"]["training"]
    return record_defaults | record | {"settings": settings}


def read_export_manifest(path: Path) -> dict[str, Any]:
    """Read a `dissensus.json`, and add `sha256` (since 0.5) and `task_kind` (0.6) if absent."""
    return {"sha256": {}, "task_kind": "categorical"} | read_json(path)
