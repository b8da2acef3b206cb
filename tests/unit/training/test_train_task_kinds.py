"""Every mode on ordinal and multi-label votes, with a test split that has no labels."""

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from dissensus.config import RunConfig, TrainingConfig
from dissensus.io.paths import RunPaths
from dissensus.io.run_records import read_run_record
from dissensus.io.storage import read_parquet
from dissensus.registries.modes import MODES
from dissensus.tasks import build_task
from dissensus.training.aggregation import aggregate_members
from dissensus.training.run import fine_tune
from dissensus.training.validation import compute_dev_scores
from unit.training.fixtures import CPU, build_items

TEXTS = ["the report is useless", "see my notes"]
# Three annotators' votes on each of `TEXTS`, and its hard label. No vote includes "d".
VOTES = {
    "ordinal": [(["a", "b", "e"], "b"), (["c", "e", "e"], "e")],
    "multi_label": [(["a|b", "a|b|c", "a"], "a|b"), (["", "e", ""], "")],
}
SPLITS = ["train"] * 16 + ["dev"] * 8 + ["test"] * 2


def build_tables(task):
    """Return the items, and the votes on all but the test items."""
    votes = pd.DataFrame(
        {"member": f"m{annotator}", "item_id": str(index), "label": label}
        for index in range(SPLITS.index("test"))
        for annotator, label in enumerate(VOTES[task.kind][index % 2][0])
    )
    counts = task.tally_votes(votes["label"], votes["item_id"].astype(int), len(SPLITS))
    items = build_items(TEXTS * (len(SPLITS) // 2)).assign(split=SPLITS)
    return items.assign(item_id=items.index.astype(str), **task.build_count_columns(counts)), votes


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", VOTES)
def test_mode_fits_its_targets_and_predicts_unlabelled_items(
    fetched_checkpoint, tmp_path, kind, mode
):
    task, paths = build_task("abcde", kind), RunPaths(tmp_path)
    items, votes = build_tables(task)
    config = TrainingConfig(epochs=60, patience=60, learning_rate=0.01, precision="fp32")
    run = RunConfig(dataset="d", model="m", mode=mode, seed=0, task_kind=kind, training=config)
    member_votes = votes if MODES[mode].votes_table else None
    fine_tune(run, items, member_votes, fetched_checkpoint(), CPU, tmp_path)

    assert read_run_record(paths.record)["settings"]["task_kind"] == kind
    predictions = read_parquet(paths.predictions).query("split == 'test'")
    assert predictions["predicted"].tolist() == [hard_label for _, hard_label in VOTES[kind]]
    probabilities = predictions.filter(like="p_").to_numpy()
    if mode != "majority_vote":
        expected = task.compute_soft_labels(task.get_counts(items)[:2])
        np.testing.assert_allclose(probabilities, expected, atol=0.12)
    if mode == "multi_perspective":
        model = AutoModelForSequenceClassification.from_pretrained(paths.weights)
        batch = AutoTokenizer.from_pretrained(paths.weights)(TEXTS, padding=True)
        logits = model(**batch.convert_to_tensors("pt")).logits.detach()
        is_multi_label = model.config.problem_type == "multi_label_classification"
        stock = logits.sigmoid() if is_multi_label else torch.softmax(logits, dim=1)
        np.testing.assert_allclose(probabilities, stock, atol=1e-5)


def test_multi_label_output_bias_starts_at_the_base_rates(fetched_checkpoint, tmp_path):
    items, _ = build_tables(build_task("abcde", "multi_label"))
    config = TrainingConfig(epochs=1, learning_rate=1e-9, precision="fp32")
    settings = {"mode": "multi_perspective", "task_kind": "multi_label", "training": config}
    run = RunConfig(dataset="d", model="m", seed=0, **settings)
    fine_tune(run, items, None, fetched_checkpoint(), CPU, tmp_path)

    model = AutoModelForSequenceClassification.from_pretrained(RunPaths(tmp_path).weights)
    probabilities = model.classifier.bias.detach().sigmoid()
    share_sums = np.array([8, 16 / 3, 8 / 3, 0, 8 / 3])  # over the 16 training items
    np.testing.assert_allclose(probabilities, (share_sums + 0.5) / 17, atol=1e-6)


def test_ordinal_members_aggregate_to_their_median():
    task = build_task("abcde", "ordinal")
    probabilities = 0.9 * task.encode_votes(list("aadee"))[:, None] + 0.02
    assert aggregate_members(task, probabilities)[1].tolist() == [3]


def test_multi_label_members_vote_on_each_class_and_the_mean_breaks_ties():
    probabilities = np.array([[[0.6, 0.9, 0.6]], [[0.6, 0.4, 0.1]]])
    labels = aggregate_members(build_task("abc", "multi_label"), probabilities)[1]
    assert labels.tolist() == [[1, 1, 0]]


def test_multi_label_dev_macro_f1_is_the_mean_over_classes():
    targets, probabilities = np.array([[1, 0.5], [0.6, 1]]), np.array([[0.9, 0.2], [0.3, 0.8]])
    task, config = build_task("ab", "multi_label"), TrainingConfig(best_by="macro_f1")
    scores = compute_dev_scores(task, targets, probabilities, config, calibrate=False)
    assert scores["dev_macro_f1"] == pytest.approx((2 / 3 + 1) / 2)
