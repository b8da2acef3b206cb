"""The stored results that the page's sections read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from dissensus.explain.tables import Explanations, read_explanations
from dissensus.io.paths import DatasetPaths, RunPaths
from dissensus.io.run_records import read_run_record
from dissensus.io.spreadsheet import read_csv
from dissensus.io.storage import read_json, read_parquet
from dissensus.report.findings import DatasetAudit, read_dataset_audit
from dissensus.report.markup import format_dataset_title
from dissensus.report.tables import COLLAPSED_MARK, list_footnotes
from dissensus.scoring.metrics import PRIMARY_METRIC
from dissensus.scoring.runs import RunPredictions, load_study_predictions
from dissensus.tasks import TaskSpec

COLLAPSED_SUFFIX = f" {COLLAPSED_MARK}"


@dataclass(frozen=True)
class DatasetResults:
    name: str
    audit: dict[str, Any]
    vote_audit: DatasetAudit
    trait_columns: list[str]
    tables: dict[str, pd.DataFrame]  # the dataset's rows of each CSV table, by file stem
    runs: list[RunPredictions]
    records: list[dict[str, Any]]  # each run's run.json
    explanations: Explanations | None
    explanation_agreement: pd.DataFrame | None

    @property
    def title(self) -> str:
        return format_dataset_title(self.name, self.audit["synthetic"])

    @property
    def task(self) -> TaskSpec:
        return self.runs[0].task

    @property
    def has_test_scores(self) -> bool:
        return bool((self.tables["metrics"]["split"] == "test").any())

    @property
    def ranked_models(self) -> list[str]:
        """The models in ascending order of calibrated dev loss."""
        dev_rows = self.tables["metrics"].query("split == 'dev' and calibrated")
        loss_rows = dev_rows[dev_rows["metric"] == PRIMARY_METRIC]
        losses = loss_rows.groupby("model", sort=False)["value"].mean()
        return list(losses.sort_values(kind="stable").index)

    def select_model_rows(self, table_name: str, model: str) -> pd.DataFrame:
        """Return the rows, with `COLLAPSED_SUFFIX` on each `mode` that has a collapsed run."""
        table = self.tables[table_name]
        rows = table[table["model"] == model].astype({"mode": "str"})  # an empty column is float
        is_collapsed = rows.groupby("mode")["collapsed"].transform("any")
        return rows.assign(mode=rows["mode"].mask(is_collapsed, rows["mode"] + COLLAPSED_SUFFIX))

    def list_collapse_footnotes(self, model: str) -> list[str]:
        return list_footnotes(self.select_model_rows("metrics", model), ["collapsed"])


def load_dataset_results(
    audit_paths: Sequence[Path],
    table_paths: Sequence[Path],
    record_paths: Sequence[Path],
    agreement_paths: Sequence[Path],
) -> list[DatasetResults]:
    """Load each dataset from its audit.json, CSV tables, run.json files and agreement.parquet."""
    data_directories = {DatasetPaths(path.parent).name: path.parent for path in audit_paths}
    records = {path.parent: read_run_record(path) for path in record_paths}
    scoring_options = {
        RunPaths(directory).key.dataset: {"task_kind": record["settings"]["task_kind"]}
        for directory, record in records.items()
    }
    all_runs = load_study_predictions(data_directories, records, scoring_options)
    tables = {path.stem: read_csv(path) for path in table_paths}
    agreement_path_by_dataset = {path.parent.name: path for path in agreement_paths}
    datasets = []
    for name, directory in data_directories.items():
        paths = DatasetPaths(directory)
        runs = [run for run in all_runs if run.key.dataset == name]
        explanations, agreement = None, None
        if agreement_path := agreement_path_by_dataset.get(name):
            explanations = read_explanations(agreement_path.parent)
            agreement = read_parquet(agreement_path)
        datasets.append(
            DatasetResults(
                name=name,
                audit=read_json(paths.audit),
                vote_audit=read_dataset_audit(paths),
                trait_columns=list(read_parquet(paths.annotators).filter(regex="^trait_")),
                tables={stem: table[table["dataset"] == name] for stem, table in tables.items()},
                runs=runs,
                records=[records[run.directory] for run in runs],
                explanations=explanations,
                explanation_agreement=agreement,
            )
        )
    return datasets
