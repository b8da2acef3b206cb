"""A run's rows of metrics.csv, breakdown.csv, classes.csv and confusion.csv."""

import json
from collections.abc import Iterator
from itertools import compress, product
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from dissensus.scoring.metrics import Score
from dissensus.scoring.metrics.score import divide_or_nan
from dissensus.scoring.runs import RunPredictions
from dissensus.tasks import TaskSpec

type Rows = Iterator[dict[str, Any]]


def summarize_score(
    task: TaskSpec, score: Score, row_indices: np.ndarray | slice = slice(None)
) -> dict[str, Any]:
    """Return the columns `value` and `omitted_classes`, which is a JSON list or None."""
    omitted_classes = None
    if score.has_class is not None:
        is_omitted = ~score.has_class[row_indices].any(axis=0)
        if names := list(compress(task.class_names, is_omitted)):
            omitted_classes = json.dumps(names, ensure_ascii=False)
    return {"value": score.compute_value(row_indices), "omitted_classes": omitted_classes}


def iter_metric_rows(run: RunPredictions) -> Rows:
    splits = [split for split, raw in run.raw.items() if len(raw)]
    for split, calibrated in product(splits, (False, True)):
        for metric, score in run.compute_scores(split, calibrated).items():
            yield {
                "split": split,
                "calibrated": calibrated,
                "metric": metric,
                **summarize_score(run.task, score),
                "temperature": run.calibration.temperature if calibrated else 1.0,
            }


def iter_breakdown_rows(run: RunPredictions) -> Rows:
    """Yield the test scores for each value of each slice, and for each level of agreement."""
    groupings = run.held_out.splits["test"].filter(regex="^slice_")
    groupings["agreement"] = _classify_agreement(run.task, run.held_out.get_counts("test"))
    groups = [
        (column, group, row_indices)
        for column, values in groupings.items()
        for group, row_indices in values.groupby(values.fillna("")).indices.items()
    ]
    for calibrated in (False, True):
        scores = run.compute_scores("test", calibrated)
        for (column, group, row_indices), (metric, score) in product(groups, scores.items()):
            yield {
                "by": column,
                "group": group,
                "items": len(row_indices),
                "calibrated": calibrated,
                "metric": metric,
                **summarize_score(run.task, score, row_indices),
            }


def _classify_agreement(task: TaskSpec, counts: np.ndarray) -> np.ndarray:
    _, has_label = task.compute_hard_labels(counts)
    is_unanimous = task.compute_observed_disagreement(counts) == 0
    conditions = [task.count_votes(counts) == 1, is_unanimous, has_label]
    return np.select(conditions, ["single vote", "unanimous", "split"], "tied")


def iter_class_rows(run: RunPredictions) -> Rows:
    """Yield each class's precision, recall, F1 and PR-AUC on the test items with a hard label."""
    true_labels, predicted_labels, probabilities = _select_labeled_test_items(run)
    targets, predictions = map(run.task.encode_labels, (true_labels, predicted_labels))
    for index, class_name in enumerate(run.task.class_names):
        is_true, is_predicted = targets[:, index] > 0, predictions[:, index] > 0
        item_count, correct_count = is_true.sum(), (is_true & is_predicted).sum()
        pr_auc = average_precision_score(is_true, probabilities[:, index]) if item_count else np.nan
        yield {
            "class": class_name,
            "items": item_count,
            "precision": float(divide_or_nan(correct_count, is_predicted.sum())),
            "recall": float(divide_or_nan(correct_count, item_count)),
            "f1": float(divide_or_nan(2 * correct_count, item_count + is_predicted.sum())),
            "pr_auc": pr_auc,
        }


def iter_confusion_rows(run: RunPredictions) -> Rows:
    """Yield the cells of each question's matrix. `class` names the question, if any."""
    task, options = run.task, run.task.question_task.class_names
    true_labels, predicted_labels, _ = _select_labeled_test_items(run)
    cell_indices = task.view_labels(true_labels) * len(options) + task.view_labels(predicted_labels)
    questions = [None] if task.question_task is task else task.class_names
    for question, indices in zip(questions, cell_indices.T, strict=True):
        cells = np.bincount(indices, minlength=len(options) ** 2)
        for (majority, predicted), count in zip(product(options, repeat=2), cells, strict=True):
            yield {"class": question, "majority": majority, "predicted": predicted, "items": count}


def _select_labeled_test_items(run: RunPredictions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the hard labels, predicted labels and raw probabilities of the untied test items."""
    hard_labels, has_label = run.task.compute_hard_labels(run.held_out.get_counts("test"))
    labels = run.calibrate_labels("test")
    return hard_labels[has_label], labels[has_label], run.raw["test"][has_label]
