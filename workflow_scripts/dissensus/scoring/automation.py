"""acceptance.csv and replacement_test.csv: how much of the annotation a model could take over."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dissensus.annotation.replacement import build_replacement_table
from dissensus.scoring.acceptance import grade_predictions, select_acceptance_threshold
from dissensus.scoring.breakdown import Rows
from dissensus.scoring.runs import RunPredictions, group_by_approach, has_collapsed_run

MIN_PRECISION = 0.95
ACCEPTANCE_COLUMNS = ["dataset", "model", "mode", "threshold", "class", "items", "accepted"]
ACCEPTANCE_COLUMNS += ["coverage", "precision", "collapsed"]


def build_acceptance_table(runs: Sequence[RunPredictions]) -> pd.DataFrame:
    """Return what `predict --min-precision` accepts on test, in total and by predicted class."""
    rows = []
    for approach, seed_runs in group_by_approach(runs).items():
        task = seed_runs[0].task
        dev, test = (grade_predictions(seed_runs, split) for split in ("dev", "test"))
        threshold = select_acceptance_threshold(dev.confidences, dev.is_correct, MIN_PRECISION)
        masks = [np.ones(len(test.labels), bool), *(task.encode_labels(test.labels).T > 0)]
        for name, mask in zip([None, *task.class_names], masks, strict=True):
            is_correct = test.is_correct[mask & (test.confidences >= threshold)]
            item_count, accepted_count = mask.sum(), len(is_correct)
            coverage = accepted_count / item_count if item_count else np.nan
            precision = is_correct.mean() if accepted_count else np.nan
            values = [item_count, accepted_count, coverage, precision, has_collapsed_run(seed_runs)]
            rows.append([*approach, threshold, name, *values])
    return pd.DataFrame(rows, columns=ACCEPTANCE_COLUMNS).replace(np.inf, np.nan)


def iter_replacement_rows(epsilons: Mapping[str, float], run: RunPredictions) -> Rows:
    """Yield the run's alternative annotator test on the test votes. `epsilons` is by dataset."""
    key, held_out = run.key, run.held_out
    predictions = held_out.splits["test"][["item_id"]].assign(
        candidate=f"{key.model}/{key.mode}/{key.seed}",
        label=run.task.format_labels(run.calibrate_labels("test")),
    )
    votes = held_out.get_votes("test")
    table = build_replacement_table(run.task, votes, predictions, epsilons[key.dataset])
    yield from table.to_dict("records")
