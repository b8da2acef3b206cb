"""Writing and reading an export: a `seed-N/` directory for each seed, and a manifest."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dissensus.config import InputColumns, ReaderConfig
from dissensus.io.digests import digest_files
from dissensus.io.run_records import read_export_manifest
from dissensus.io.storage import write_json
from dissensus.predict.integrity import (
    convert_to_user_error,
    list_model_files,
    verify_contents,
    verify_no_added_files,
    verify_structure,
)
from dissensus.predict.portable import remove_absolute_paths, strip_checkpoint_directory
from dissensus.predict.schema import Bundle, DevGrades, SeedModel
from dissensus.registries.layouts import LAYOUTS
from dissensus.scoring.calibration import Calibration

MANIFEST_NAME = "dissensus.json"
REMEDY = "Copy the whole export again, or export the run again."
# The other keys may hold annotator ids or values from the corpus.
EXPORTED_READER_KEYS = {"layout", "id", "text", "context", "prefix", "annotator", "label", "labels"}
EXPORTED_READER_KEYS |= {"votes", "multi_label", "label_separator"}


def write_export(bundle: Bundle, directory: Path) -> None:
    seed_entries = []
    for seed in bundle.seeds:
        seed_name = f"seed-{seed.seed}"
        _copy_model_files(seed.weights, directory / seed_name)
        seed_entries.append(asdict(seed) | {"weights": seed_name})
    digests = digest_files(directory)
    manifest = {
        "classes": bundle.classes,
        "task_kind": bundle.task_kind,
        "columns": bundle.columns.model_dump(),
        "reader": bundle.reader and _dump_reader(bundle.reader),
        "annotators": bundle.annotators,
        "origin": strip_checkpoint_directory(bundle.origin),
        "seeds": seed_entries,
        "bytes": {name: digest["bytes"] for name, digest in digests.items()},
        "sha256": {name: digest["sha256"] for name, digest in digests.items()},
        "dev_grades": bundle.dev_grades and asdict(bundle.dev_grades),
    }
    write_json(directory / MANIFEST_NAME, manifest)


def _dump_reader(reader: ReaderConfig) -> dict[str, Any] | None:
    """Return the keys that locate items and annotators, or None if they name either."""
    if reader.votes and not LAYOUTS[reader.layout].has_class_columns:
        return None
    return reader.model_dump(include=EXPORTED_READER_KEYS, exclude_defaults=True)


def _copy_model_files(source_directory: Path, target_directory: Path) -> None:
    for name, source in list_model_files(source_directory).items():
        target = target_directory / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)  # without the mode: safetensors lets only the owner read
        if target.name in ("config.json", "tokenizer_config.json"):
            remove_absolute_paths(target)


def read_export(directory: Path) -> Bundle:
    """Read an export, after verifying its files against the manifest."""
    with convert_to_user_error(directory / MANIFEST_NAME, REMEDY):
        manifest = read_export_manifest(directory / MANIFEST_NAME)
        seeds = [
            SeedModel(
                entry["seed"],
                directory / entry["weights"],
                Calibration(**entry["calibration"]),
                entry["collapsed"],
                entry.get("annotator_temperature", entry["calibration"]["temperature"]),
            )
            for entry in manifest["seeds"]
        ]
        verify_contents(directory, manifest["bytes"], manifest["sha256"])
        recorded_paths = {directory / name for name in manifest["bytes"]}
        for seed in seeds:
            verify_no_added_files(seed.weights, recorded_paths)
            # An export without SHA-256s may have been made from a run that was already damaged.
            member_directories = {
                path.parent
                for path in recorded_paths
                if path.is_relative_to(seed.weights)
                and path.name in ("config.json", "model.safetensors", "tokenizer_config.json")
            }
            verify_structure(seed.weights, member_directories or [seed.weights])
        reader, dev_grades = manifest.get("reader"), manifest.get("dev_grades")  # since 0.6
        return Bundle(
            classes=manifest["classes"],
            task_kind=manifest["task_kind"],
            columns=InputColumns(**manifest["columns"]),
            reader=ReaderConfig(**reader) if reader else None,
            origin=manifest["origin"],
            seeds=seeds,
            dev_grades=DevGrades(**dev_grades) if dev_grades else None,
            annotators=manifest.get("annotators", []),
            pseudonyms={},
        )
