"""comparisons.csv: the differences between two approaches on the same test items."""

from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd

from dissensus.registries.modes import BASELINE_MODE
from dissensus.scoring.breakdown import Rows
from dissensus.scoring.intervals import assign_item_clusters, compute_difference_interval
from dissensus.scoring.runs import RunPredictions, group_by_approach, has_collapsed_run

COLUMNS = ["dataset", "model", "mode", "baseline", "calibrated", "metric"]
COLUMNS += ["difference", "low", "high", "seeds", "collapsed", "more_train_items"]


def compare_approaches(
    runs: Sequence[RunPredictions], extra_pairs: Sequence[Sequence[str]]
) -> pd.DataFrame:
    """Compare each mode with `BASELINE_MODE`, and each of `extra_pairs`, in every dataset.

    A pair is a candidate and its baseline, each as "model/mode".
    """
    approaches = group_by_approach(runs)
    rows = []
    for (dataset, model, mode), candidate_runs in approaches.items():
        baselines = [f"{model}/{BASELINE_MODE}"]
        baselines += [second for first, second in extra_pairs if first == f"{model}/{mode}"]
        for baseline in dict.fromkeys(baselines):
            baseline_model, baseline_mode = baseline.split("/")
            baseline_runs = approaches.get((dataset, baseline_model, baseline_mode))
            if baseline_runs is None or baseline_runs is candidate_runs:
                continue
            names = {"dataset": dataset, "model": model, "mode": mode}
            names["baseline"] = baseline.removeprefix(f"{model}/")
            rows += [names | row for row in _iter_difference_rows(candidate_runs, baseline_runs)]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"more_train_items": "Int64"})


def _iter_difference_rows(candidate: list[RunPredictions], baseline: list[RunPredictions]) -> Rows:
    cluster_indices = assign_item_clusters(candidate[0].held_out.splits["test"])
    extra_item_count = None
    if candidate[0].train_item_count and baseline[0].train_item_count:
        extra_item_count = candidate[0].train_item_count - baseline[0].train_item_count
    metadata = {
        "seeds": len(candidate),
        "collapsed": has_collapsed_run(candidate + baseline),
        "more_train_items": extra_item_count,
    }
    for calibrated in (False, True):
        candidate_scores = [run.compute_scores("test", calibrated) for run in candidate]
        baseline_scores = [run.compute_scores("test", calibrated) for run in baseline]
        for metric in candidate_scores[0]:
            interval = compute_difference_interval(
                [scores[metric] for scores in candidate_scores],
                [scores[metric] for scores in baseline_scores],
                cluster_indices,
            )
            yield metadata | {"calibrated": calibrated, "metric": metric} | asdict(interval)
