"""Reading a `Bundle` from the runs in a results directory."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import pandas as pd

from dissensus.config import InputColumns, ReaderConfig, RunConfig, TrainingConfig
from dissensus.corpus.pseudonyms import get_pseudonyms
from dissensus.errors import UserError
from dissensus.io.paths import DatasetPaths, RunPaths
from dissensus.io.run_records import read_run_record
from dissensus.io.storage import read_parquet
from dissensus.io.text_normalization import normalize_key
from dissensus.predict.integrity import (
    convert_to_user_error,
    list_model_files,
    verify_contents,
    verify_no_added_files,
    verify_structure,
)
from dissensus.predict.schema import Bundle, DevGrades, SeedModel
from dissensus.provenance.fingerprints import select_fingerprinted
from dissensus.provenance.records import read_record
from dissensus.provenance.settings import mark_added_keys
from dissensus.scoring.acceptance import grade_predictions
from dissensus.scoring.runs import RunPredictions, load_predictions, select_held_out_splits
from dissensus.tasks.votes import hash_item_votes

log = logging.getLogger(__name__)

PLACEHOLDER_NAME = "README.txt"  # the only file in `model/` where earlier releases kept no weights
REMEDY = (
    "Restore the seed's directory from a backup, or delete it and run the study again. "
    "To use another seed alone, name its directory."
)


@dataclass(frozen=True)
class StoredRun:
    paths: RunPaths
    record: dict[str, Any]
    config: RunConfig


def read_runs(directory: Path) -> Bundle:
    """Read and verify the run in `directory`, or all seeds if it is a mode's directory."""
    runs = _select_runs_with_weights(directory)
    for run in runs:
        _verify_weights(run)
    _check_same_training(runs)

    first_run = runs[0]
    dataset = first_run.paths.results.get_dataset(first_run.config.dataset)
    items_path = dataset.items
    if not items_path.is_file():
        raise UserError(
            f"{items_path} is missing, and calibration needs its dev votes. Keep a run in its "
            "results directory, and move it only with `dissensus export`."
        )
    items = read_parquet(items_path)
    _check_items_unchanged(runs, items, items_path)

    votes, pseudonyms = _read_votes(dataset)
    splits = select_held_out_splits(items, first_run.config.task_kind, votes=votes)
    predictions = [load_predictions(run.paths.directory, splits) for run in runs]
    grades = grade_predictions(predictions, "dev")
    order = grades.confidences.argsort()  # so that an export does not identify the items
    origin = first_run.config.model_dump(include={"dataset", "model", "mode"})
    return Bundle(
        classes=first_run.record["classes"],
        task_kind=first_run.config.task_kind,
        columns=_get_input_columns(runs, items),
        reader=_read_reader_config(items_path),
        origin=origin | first_run.record["pretrained"],
        seeds=list(map(_build_seed_model, predictions)),
        dev_grades=DevGrades(grades.confidences[order].tolist(), grades.is_correct[order].tolist()),
        annotators=list(pseudonyms.values()),
        pseudonyms=pseudonyms,
    )


def _read_votes(dataset: DatasetPaths) -> tuple[pd.DataFrame | None, dict[str, str]]:
    """Return the votes with a pseudonym as `annotator`, and the pseudonyms by normalized id."""
    if not dataset.votes.is_file():
        return None, {}
    votes = read_parquet(dataset.votes)
    table = read_parquet(dataset.pseudonyms) if dataset.pseudonyms.is_file() else None
    pseudonyms = get_pseudonyms(votes, table)
    votes["annotator"] = votes["annotator_id"].map(pseudonyms).astype("str")
    return votes, pseudonyms.rename(normalize_key).to_dict()


def _read_reader_config(items_path: Path) -> ReaderConfig | None:
    record = read_record(items_path)
    settings = record.recipe.settings if record and record.recipe else {}
    return ReaderConfig(**settings["reading"]) if "reading" in settings else None


def _build_seed_model(run: RunPredictions) -> SeedModel:
    paths, temperature = RunPaths(run.directory), run.calibration.temperature
    if run.predicts_per_annotator:
        with convert_to_user_error(paths.member_predictions, REMEDY):
            temperature = run.member_temperature
    return SeedModel(
        run.key.seed, paths.weights, run.calibration, run.flags["collapsed"], temperature
    )


def _select_runs_with_weights(directory: Path) -> list[StoredRun]:
    """Return the finished runs that should have weights, sorted by seed."""
    runs = sorted(_read_finished_runs(directory), key=lambda run: run.config.seed)
    if not runs:
        raise UserError(
            f"{directory} contains no finished run. Pass results/runs/DATASET/MODEL/MODE for all "
            "seeds, one seed's directory in it, or an export."
        )
    selected_runs = [run for run in runs if _expects_weights(run)]
    if not selected_runs:
        raise UserError(
            f"{directory} has no weights. Check `keep_weights`, and for an ensemble "
            "`ensemble.keep_members`, and run the study again."
        )
    if skipped_seeds := [str(run.config.seed) for run in runs if run not in selected_runs]:
        log.info("Seeds without weights are not used: %s", ", ".join(skipped_seeds))
    return selected_runs


def _read_finished_runs(directory: Path) -> list[StoredRun]:
    is_single_run = RunPaths(directory).record.exists()
    run_directories = [directory] if is_single_run else sorted(directory.glob("[0-9]*"))
    runs = []
    for paths in map(RunPaths, run_directories):
        if paths.record.exists() or _has_model_files(paths):  # otherwise it is still training
            with convert_to_user_error(paths.record, REMEDY):
                record = read_run_record(paths.record)
            runs.append(StoredRun(paths, record, RunConfig(**record["settings"])))
    return runs


def _has_model_files(paths: RunPaths) -> bool:
    return bool(list_model_files(paths.weights).keys() - {PLACEHOLDER_NAME})


def _expects_weights(run: StoredRun) -> bool:
    """Return False if `keep_weights` or `ensemble.keep_members` left the run without weights."""
    weights = run.paths.weights
    if not weights.exists(follow_symlinks=False):
        return False
    if _has_model_files(run.paths):
        return True
    return run.config.keep_weights and not (weights / PLACEHOLDER_NAME).is_file()


def _verify_weights(run: StoredRun) -> None:
    weights = run.paths.weights
    with convert_to_user_error(run.paths.record, REMEDY):
        if digests := run.record["model_files"]:
            sizes = {name: digest["bytes"] for name, digest in digests.items()}
            sha256s = {name: digest["sha256"] for name, digest in digests.items()}
            verify_contents(weights, sizes, sha256s)
            verify_no_added_files(weights, {weights / name for name in digests})
        verify_structure(weights, (weights / (fit["member"] or "") for fit in run.record["fits"]))


def _check_same_training(runs: Sequence[StoredRun]) -> None:
    """Raise `UserError` if two runs record a difference other than the seed."""
    for run, other_run in combinations(runs, 2):
        pairs = zip(_list_training_inputs(run), _list_training_inputs(other_run), strict=True)
        if any(_are_known_to_differ(*pair) for pair in pairs):
            raise UserError(
                f"{other_run.paths.directory} was trained with other settings or texts than "
                f"{run.paths.directory}, for example because its seed was removed from the study. "
                "Delete the outdated run, or pass one seed's directory."
            )


def _list_training_inputs(run: StoredRun) -> list[object]:
    """Return the values that seeds must share to be averaged. An unrecorded one is None."""
    config = run.config
    return [
        (config.dataset, config.model, config.mode, run.record["pretrained"]["revision"]),
        select_fingerprinted(mark_added_keys(run.record["settings"]["training"], TrainingConfig)),
        [fit["member"] for fit in run.record["fits"]],
        config.columns.model_dump(exclude={"id"}) if config.columns else None,
        run.record["texts_digest"],
    ]


def _are_known_to_differ(value: object, other_value: object) -> bool:
    return value is not None and other_value is not None and value != other_value


def _check_items_unchanged(
    runs: Sequence[StoredRun], items: pd.DataFrame, items_path: Path
) -> None:
    items_digest = hash_item_votes(items)
    held_out_ids = set(items["item_id"][items["split"] != "train"])
    for run in runs:
        with convert_to_user_error(run.paths.predictions, REMEDY):
            predicted_ids = set(read_parquet(run.paths.predictions)["item_id"])
        has_other_votes = _are_known_to_differ(run.record["items_digest"], items_digest)
        if has_other_votes or predicted_ids != held_out_ids:
            raise UserError(
                f"{items_path} has changed since {run.paths.directory} was trained. "
                "Run the study again."
            )


def _get_input_columns(runs: Sequence[StoredRun], items: pd.DataFrame) -> InputColumns:
    """Return the source file's column names, or those of `items` if no run records any."""
    for run in runs:
        if run.config.columns and run.config.columns.text:
            return run.config.columns
    recorded = runs[0].config.columns or InputColumns()  # the lewidi layout need not name its text
    parts = {
        part: getattr(recorded, part) or [part]
        for part in ("context", "prefix")
        if (items[part] != "").any()
    }
    return recorded.model_copy(update={"text": "text", **parts})
