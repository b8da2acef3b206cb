"""The section Settings. A dataset's settings are omitted, since column names can name people."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from pathlib import PurePath
from typing import Any

import pandas as pd

from dissensus.provenance.scheduling import format_runs
from dissensus.registries.modes import list_unused_training_keys
from dissensus.report.markup import Table
from dissensus.report.page.blocks import Block, Section
from dissensus.report.page.study import DatasetResults


def build_settings_blocks(
    datasets: Sequence[DatasetResults], study_config: Mapping[str, Any]
) -> list[Block]:
    config_rows = list(_iter_config_rows(study_config))
    return [
        Table("The study.", ["key", "value"], config_rows, label_column_count=2),
        _build_model_table([record for dataset in datasets for record in dataset.records]),
        Section("Every run", [_build_resource_table(datasets)], is_folded=True),
    ]


def _iter_config_rows(config: Mapping[str, Any]) -> Iterator[list[str]]:
    """Yield each dotted key with its formatted value, except for empty lists."""
    # One section at a time, because json_normalize moves top-level values before nested ones.
    for name, section in config.items():
        for key, (value,) in pd.json_normalize({name: section}).items():
            if not isinstance(value, list):
                yield [key, str(value)]
            elif value:
                yield [key, ", ".join(map(str, value))]


def _build_model_table(records: Sequence[Mapping[str, Any]]) -> Table:
    run_settings = pd.DataFrame(list(map(_extract_run_settings, records)), dtype=object)
    # Runs of one model can differ, as when seeds were added after an upgrade.
    cells = run_settings.groupby("model", sort=False).agg(
        lambda values: ", ".join(map(str, values.dropna().unique()))
    )
    header = ["key", *cells.index]
    rows = [[key, *values] for key, values in cells.items()]
    return Table("The models.", header, rows, label_column_count=len(header))


def _extract_run_settings(record: Mapping[str, Any]) -> dict[str, Any]:
    settings, pretrained = record["settings"], dict(record["pretrained"])
    checkpoint_path = PurePath(pretrained["checkpoint"])
    if checkpoint_path.is_absolute():  # the page is shared, and the directory is private
        pretrained["checkpoint"] = checkpoint_path.name
    return {
        "model": settings["model"],
        **pretrained,
        **settings["training"],
        # The record holds the default of each key that its mode ignores.
        **dict.fromkeys(sorted(list_unused_training_keys(settings["mode"]))),
        "precision": record["precision"],
        "device": record["device_name"],
        **record["versions"],
    }


def _build_resource_table(datasets: Sequence[DatasetResults]) -> Table:
    rows = [
        [
            *map(str, astuple(run.key)),
            f"{record['seconds']:,.0f}",
            f"{record['peak_memory_bytes'] / 1e9:.1f}",
        ]
        for dataset in datasets
        for run, record in zip(dataset.runs, dataset.records, strict=True)
    ]
    header = ["dataset", "model", "mode", "seed", "seconds", "peak GB"]
    return Table("Time and memory.", header, rows, label_column_count=4)


def format_version_differences(dataset: DatasetResults) -> list[str]:
    """Return a sentence for each library whose version differs between the dataset's runs."""
    sentences = []
    for library in ("torch", "transformers"):
        runs_by_version = defaultdict(list)
        for run, record in zip(dataset.runs, dataset.records, strict=True):
            runs_by_version[record["versions"].get(library)].append(run.directory)
        if len(runs_by_version) > 1:
            groups = (
                f"{version} for {format_runs(runs)}" for version, runs in runs_by_version.items()
            )
            sentences.append(
                f"These runs used different versions of {library}: {'; '.join(groups)}."
            )
    return sentences
