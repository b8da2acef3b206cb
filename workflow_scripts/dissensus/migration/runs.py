"""Verifying a run of release 0.4.0 against the stored tables, and recovering its recipe."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from dissensus.config import RunConfig, TrainingConfig
from dissensus.io.paths import RunPaths
from dissensus.io.storage import read_json, read_parquet
from dissensus.migration.changes import STAGE_VERSION, Migration
from dissensus.provenance.fingerprints import strip_exclusion_marks
from dissensus.provenance.jobs import JobSpec
from dissensus.provenance.records import read_record
from dissensus.provenance.revisions import hash_pretrained
from dissensus.provenance.settings import get_earlier_values
from dissensus.registries.modes import MODES
from dissensus.summaries.model_inputs import read_model_inputs
from dissensus.tasks.votes import hash_item_texts, hash_item_votes
from dissensus.workflow.params.training import dump_run_settings

REQUIRED_KEYS = {"settings", "pretrained", "fits", "items_digest", "texts_digest"}
REQUIRED_MODEL_FILES = (
    "config.json",
    "model.safetensors*",
    "tokenizer.json",
    "tokenizer_config.json",
)


def adopt_run_again(job: JobSpec) -> None:
    """Repeat `adopt_run` for the job's unverified outputs, and store the result."""
    migration = Migration(
        {path: record for path in job.output_paths if (record := read_record(path))}
    )
    run = RunConfig(**strip_exclusion_marks(job.settings)["run"])
    adopt_run(RunPaths(job.output_paths[0].parent), run.training, migration)
    migration.write_changes()


def adopt_run(paths: RunPaths, configured: TrainingConfig | None, migration: Migration) -> None:
    """Give the run's outputs a recipe if it was trained on the tables that are stored now."""
    if paths.record not in migration.records:
        return
    record = read_json(paths.record)
    if not REQUIRED_KEYS.issubset(record):
        return
    stored = record["settings"]
    run = RunConfig(
        **stored | {"training": get_earlier_values(TrainingConfig) | stored["training"]}
    )
    dataset, votes_table = paths.results.get_dataset(run.dataset), MODES[run.mode].votes_table
    inputs = {
        "items_table": [dataset.items],
        "summaries": [dataset.summaries] if run.columns and run.columns.summarized else [],
        "members": [dataset.directory / votes_table] if votes_table else [],
    }
    if not all(path.exists() for input_paths in inputs.values() for path in input_paths):
        return
    items, digests = _read_items(dataset.items, *inputs["summaries"])
    if (record["items_digest"], record["texts_digest"]) != digests:
        return
    if votes_table and not _has_same_members(paths, record, items, *inputs["members"]):
        return

    outputs = [paths.record, paths.predictions, paths.member_predictions]
    if _has_complete_weights(paths.weights, record):
        outputs.append(paths.weights)
    training = _recover_training_settings(run, configured, _list_model_copies(paths, record))
    settings = dump_run_settings(run.model_copy(update={"training": training}))
    input_digests = {name: migration.get_digests(files) for name, files in inputs.items()}
    input_digests["pretrained"] = [hash_pretrained(record["pretrained"]["revision"], STAGE_VERSION)]
    migration.set_recipe(migration.records.keys() & outputs, "fine_tune", settings, input_digests)


def _list_model_copies(paths: RunPaths, record: dict[str, Any]) -> list[Path]:
    """Return the directories that may hold the config of the run's model."""
    origins = paths.results.pretrained.glob("[!.]*/origin.json")
    return [
        *paths.weights.glob("**/"),
        *(path.parent for path in origins if read_json(path) == record["pretrained"]),
        Path(record["pretrained"]["checkpoint"]),
    ]


@cache
def _read_items(items_path: Path, *summaries: Path) -> tuple[pd.DataFrame, tuple[str, str]]:
    items = read_model_inputs(items_path, summaries)
    return items, (hash_item_votes(items), hash_item_texts(items))


def _has_same_members(
    paths: RunPaths, record: dict[str, Any], items: pd.DataFrame, members_path: Path
) -> bool:
    votes = read_parquet(members_path).merge(items[["item_id", "split"]])
    if MODES[record["settings"]["mode"]].has_members:
        vote_counts: dict[str, int] = (
            votes[votes["split"] == "train"].groupby("member").size().to_dict()
        )
        return vote_counts == {fit["member"]: fit["train_items"] for fit in record["fits"]}
    if not paths.member_predictions.exists():
        return False
    tables = votes[votes["split"] != "train"], read_parquet(paths.member_predictions)
    expected, predicted = (
        set(zip(table["member"], table["item_id"], strict=True)) for table in tables
    )
    return expected == predicted


def _has_complete_weights(model_directory: Path, record: dict[str, Any]) -> bool:
    directories = (model_directory / (fit["member"] or "") for fit in record["fits"])
    return all(
        any(directory.glob(name)) for directory in directories for name in REQUIRED_MODEL_FILES
    )


def _recover_training_settings(
    run: RunConfig, configured: TrainingConfig | None, model_directories: Sequence[Path]
) -> TrainingConfig:
    """Return the settings as a config gave them: `run.json` holds a number for each `auto` rate."""
    # These take seconds to import, and only a directory with runs needs them.
    from transformers import AutoConfig

    from dissensus.training.optimizer import resolve_learning_rates

    directory = next((path for path in model_directories if (path / "config.json").exists()), None)
    if directory is None:
        return run.training
    model_config = AutoConfig.from_pretrained(directory, local_files_only=True)
    for candidate in _list_candidate_settings(run.training, configured):
        if resolve_learning_rates(candidate, model_config) == run.training:
            return candidate
    return run.training


def _list_candidate_settings(
    stored: TrainingConfig, configured: TrainingConfig | None
) -> Iterator[TrainingConfig]:
    rate_keys = ["learning_rate", "embedding_rate", "head_rate"]
    if configured:
        yield stored.model_copy(update={key: getattr(configured, key) for key in rate_keys})
    yield stored.model_copy(update=dict.fromkeys(rate_keys, "auto"))
    yield stored.model_copy(update=dict.fromkeys(rate_keys[1:], "auto"))
