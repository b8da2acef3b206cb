"""The tables that the `score` stage writes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path

import pandas as pd

from dissensus.io.paths import DatasetPaths, RunKey
from dissensus.io.storage import read_parquet
from dissensus.scoring.automation import build_acceptance_table, iter_replacement_rows
from dissensus.scoring.breakdown import (
    Rows,
    iter_breakdown_rows,
    iter_class_rows,
    iter_confusion_rows,
    iter_metric_rows,
)
from dissensus.scoring.comparisons import compare_approaches
from dissensus.scoring.overruled import build_overruled_table
from dissensus.scoring.runs import RunPredictions
from dissensus.scoring.uncertainty import iter_reliability_rows, iter_review_rows

# The tables that have rows for each run with a labeled test item.
TEST_TABLES = {
    "breakdown": iter_breakdown_rows,
    "classes": iter_class_rows,
    "confusion": iter_confusion_rows,
    "reliability": iter_reliability_rows,
    "review": iter_review_rows,
}


def score_study(
    data_directories: Mapping[str, Path],
    runs: Sequence[RunPredictions],
    extra_pairs: Sequence[Sequence[str]],
    synthetic_datasets: Sequence[str],
    replacement_epsilons: Mapping[str, float],
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each table with its name. `extra_pairs` is the config's `compare`."""
    runs = [run.select_labeled_items() for run in runs]
    tested_runs = [run for run in runs if len(run.raw["test"])]
    metrics = build_run_table(runs, iter_metric_rows)
    yield "metrics", metrics.assign(synthetic=metrics["dataset"].isin(synthetic_datasets))
    yield "comparisons", compare_approaches(tested_runs, extra_pairs)
    replacement_test = {"replacement_test": partial(iter_replacement_rows, replacement_epsilons)}
    for name, iter_rows in (TEST_TABLES | replacement_test).items():
        yield name, build_run_table(tested_runs, iter_rows)
    yield "acceptance", build_acceptance_table(tested_runs)
    overruled_tables = []
    for dataset, directory in data_directories.items():
        paths = DatasetPaths(directory)
        items, annotators = map(read_parquet, (paths.items, paths.annotators))
        dataset_runs = [run for run in runs if run.key.dataset == dataset]
        overruled_tables.append(build_overruled_table(items, annotators, dataset_runs))
    yield "overruled", pd.concat(overruled_tables)


def build_run_table(
    runs: Sequence[RunPredictions], iter_rows: Callable[[RunPredictions], Rows]
) -> pd.DataFrame:
    """Return the rows of all `runs`, with the run's key before each and its flags after it."""
    rows = []
    for run in runs:
        key_columns = asdict(run.key)
        rows += [key_columns | row | run.flags for row in iter_rows(run)]
    return pd.DataFrame(rows, columns=None if rows else [field.name for field in fields(RunKey)])
