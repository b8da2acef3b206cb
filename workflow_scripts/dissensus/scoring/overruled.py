"""overruled.csv: whose votes differ from the majority, and whose each approach predicts."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from dissensus.annotation.trait_groups import build_trait_groups, suppress_small_groups
from dissensus.scoring.intervals import assign_item_clusters, compute_group_means
from dissensus.scoring.metrics import METRICS
from dissensus.scoring.runs import RunPredictions, group_by_approach, has_collapsed_run
from dissensus.tasks import TaskSpec

COLUMNS = ["dataset", "by", "group", "model", "mode", "prediction", "metric"]
COLUMNS += ["value", "low", "high", "annotators", "votes", "collapsed"]


def build_overruled_table(
    items: pd.DataFrame, annotators: pd.DataFrame, runs: Sequence[RunPredictions]
) -> pd.DataFrame:
    """Return a row for each annotator or trait group and each metric. `runs` share one dataset."""
    held_out, task = runs[0].held_out, runs[0].task
    counts = task.get_counts(items)
    hard_labels, has_label = task.compute_hard_labels(counts)
    # A single vote always equals its majority, and a tie has none.
    item_columns = items[["item_id"]].assign(
        item_index=np.arange(len(items)),
        cluster=assign_item_clusters(items),
        is_eligible=has_label & (task.count_votes(counts) > 1),
    )
    annotator_columns = build_trait_groups(annotators).assign(annotator=annotators["pseudonym"])
    votes = pd.merge(held_out.votes, item_columns).merge(annotator_columns, how="left")

    eligible_votes = votes[votes["is_eligible"]]
    errors = _compute_errors(task, eligible_votes, hard_labels[None, eligible_votes["item_index"]])
    metric_names = {"error": "overruled", "distance": "overruled_distance"}
    tables = [
        _average_by_group(eligible_votes, values).assign(metric=metric_names[name], collapsed=False)
        for name, values in errors.items()
    ]
    test_votes = votes[votes["split"] == "test"]
    if test_votes["annotator"].notna().any():
        for (_, model, mode), seed_runs in group_by_approach(runs).items():
            metadata = {"model": model, "mode": mode, "collapsed": has_collapsed_run(seed_runs)}
            for table in _iter_prediction_tables(seed_runs, test_votes):
                tables.append(table.assign(**metadata))
    return pd.concat(tables).assign(dataset=runs[0].key.dataset).reindex(columns=COLUMNS)


def _compute_errors(
    task: TaskSpec, votes: pd.DataFrame, labels: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the (seeds, votes) errors of each seed's `labels`, which are from 0 to 1."""
    differences = task.view_labels(labels - task.parse_labels(votes["label"]))
    errors = {"error": (differences != 0).mean(axis=-1)}
    if METRICS["annotator_distance"].applies_to(task):
        errors["distance"] = np.abs(differences).mean(axis=-1) / len(task.class_names)
    return errors


def _iter_prediction_tables(
    seed_runs: Sequence[RunPredictions], votes: pd.DataFrame
) -> Iterator[pd.DataFrame]:
    """Yield one approach's scores on the test `votes` by group, for each kind of prediction."""
    task = seed_runs[0].task
    targets = task.encode_votes(votes["label"])
    predictions_by_seed = list(map(_predict_test_votes, seed_runs))
    for kind in predictions_by_seed[0]:
        predictions = (by_kind[kind] for by_kind in predictions_by_seed)
        probabilities, labels = map(np.stack, zip(*predictions, strict=True))
        errors = _compute_errors(task, votes, labels)
        losses = task.compute_cross_entropy(targets, probabilities)
        scores = {"accuracy": 1 - errors.pop("error"), **errors, "cross_entropy": losses}
        for metric, values in scores.items():
            means = _average_by_group(votes, values, is_proportion=values is not losses)
            yield means.assign(prediction=kind, metric=metric)


def _predict_test_votes(run: RunPredictions) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the probabilities and labels of the run ("pooled") and of each annotator ("own")."""
    item_indices = run.held_out.get_item_indices("test")
    labels = run.calibrate_labels("test")[item_indices]
    predictions = {"pooled": (run.calibrate_probabilities("test")[item_indices], labels)}
    if run.predicts_per_annotator:
        probabilities, has_member = run.predict_votes("test", calibrated=True)
        member_labels = labels.copy()
        member_labels[has_member] = run.task.decode_labels(probabilities[has_member])
        predictions["own"] = probabilities, member_labels
    return predictions


def _average_by_group(
    votes: pd.DataFrame, values: np.ndarray, is_proportion: bool = True
) -> pd.DataFrame:
    """Average the (seeds, votes) `values` by annotator, and by each value of each trait."""
    is_named = votes["annotator"].notna().to_numpy()
    votes, values = votes[is_named], values[:, is_named]
    annotator_indices, annotator_names = pd.factorize(votes["annotator"])
    traits = suppress_small_groups(votes.drop_duplicates("annotator").filter(regex="^trait_"))
    tables = []
    for column, groups in {"annotator": annotator_names, **traits}.items():
        group_indices, group_names = pd.factorize(groups, sort=column != "annotator")
        group_indices = group_indices[annotator_indices]
        has_group = group_indices >= 0
        indices = np.stack([group_indices, annotator_indices, votes["cluster"]])[:, has_group]
        means = compute_group_means(values[:, has_group], *indices, is_proportion=is_proportion)
        tables.append(means.assign(by=column, group=group_names))
    return pd.concat(tables)
