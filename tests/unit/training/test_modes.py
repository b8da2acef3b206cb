"""The training tasks that each mode builds, and what a run of each mode learns."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from dissensus.config import RunConfig, TrainingConfig
from dissensus.errors import UserError
from dissensus.io.paths import RunPaths
from dissensus.io.storage import read_json, read_parquet
from dissensus.registries.modes import MODES
from dissensus.tasks import build_task
from dissensus.training.aggregation import aggregate_members
from dissensus.training.modes import annotator_heads, ensemble, majority_vote, multi_perspective
from dissensus.training.run import fine_tune
from dissensus.training.targets import TrainingData, TrainingTask
from helpers.corpora import read_example
from unit.training.fixtures import CPU, read_example_truth, select_mode_votes

ITEMS = pd.DataFrame(
    {
        "item_id": list("pqrs"),
        "split": ["train", "train", "train", "dev"],
        "n_a": [2, 1, 0, 1],
        "n_b": [1, 1, 1, 3],
    }
)


def build_mode_tasks(mode_module, votes=None, items=ITEMS, **options):
    data = TrainingData(build_task("ab"), items, votes)
    return mode_module.build_tasks(data, TrainingConfig(**options))


def test_majority_vote_drops_ties_and_multi_perspective_keeps_them():
    (hard,), (soft,) = build_mode_tasks(majority_vote), build_mode_tasks(multi_perspective)
    assert hard.train.rows.tolist() == [0, 2]
    assert hard.train.distributions.tolist() == [[1, 0], [0, 1]]
    assert soft.train.distributions[:, 0] == pytest.approx([2 / 3, 0.5, 0])
    assert hard.dev.distributions.tolist() == soft.dev.distributions.tolist() == [[0.25, 0.75]]
    assert hard.calibrate_dev_loss
    assert not soft.calibrate_dev_loss


def test_majority_vote_rejects_a_training_split_of_ties():
    with pytest.raises(UserError, match="Every training item is tied"):
        build_mode_tasks(majority_vote, items=ITEMS.assign(n_a=1))


def test_softmax_soft_labels_apply_to_train_and_not_to_dev():
    (training_task,) = build_mode_tasks(multi_perspective, soft_labels="softmax")
    assert training_task.train.distributions[:, 0] == pytest.approx([0.731, 0.5, 0.269], abs=1e-3)
    assert training_task.dev.distributions.tolist() == [[0.25, 0.75]]


def test_ensemble_member_trains_on_its_votes_with_all_dataset_classes():
    votes = pd.DataFrame({"member": list("mmnn"), "item_id": list("rspq"), "label": list("bbab")})
    first, second = build_mode_tasks(ensemble, votes)
    assert (first.train.rows.tolist(), first.train.distributions.tolist()) == ([2], [[0, 1]])
    assert second.train.rows.tolist() == [0, 1]
    assert first.dev is None, "one dev vote is too few for early stopping"


def test_vote_trains_only_its_annotators_head_and_item_weights_sum_to_one():
    items = pd.DataFrame(
        {"item_id": list("pqr"), "split": ["dev", "train", "train"], "n_a": 1, "n_b": [0, 1, 0]}
    )
    votes = pd.DataFrame({"member": list("mmnn"), "item_id": list("pqqr"), "label": list("abaa")})
    (training_task,) = build_mode_tasks(annotator_heads, votes, items)
    assert training_task.head_votes.annotators == ["m", "n"]
    assert training_task.train.rows.tolist() == [1, 2]
    assert training_task.train.get_batch([0, 1]).tolist() == [[0, 0.5, 0.5, 0], [0, 0, 1, 0]]


@pytest.mark.parametrize("mode_module", [ensemble, annotator_heads])
def test_per_annotator_mode_requires_member_votes(mode_module):
    with pytest.raises(ValueError, match="`member_votes` is None"):
        build_mode_tasks(mode_module)


def test_aggregate_label_is_the_majority_with_ties_broken_by_mean_probability():
    probabilities = np.array([[[0.6, 0.4]], [[0.6, 0.4]], [[0.0, 1.0]]])
    mean, labels = aggregate_members(build_task("ab"), probabilities)
    assert (mean[0].tolist(), labels[0]) == (pytest.approx([0.4, 0.6]), 0)
    assert aggregate_members(build_task("ab"), probabilities[1:])[1][0] == 1


def build_dev_only_tasks(data, config):
    return [TrainingTask(data.build_dev_targets(), None)]


def aggregate_to_last_class(task, probabilities):
    return probabilities[0], np.full(probabilities.shape[1], len(task.class_names) - 1)


def test_run_calls_the_functions_that_the_registry_names(fetched_checkpoint, tmp_path, monkeypatch):
    mode = replace(
        MODES["majority_vote"],
        build_tasks=f"{__name__}:build_dev_only_tasks",
        aggregate=f"{__name__}:aggregate_to_last_class",
    )
    monkeypatch.setitem(MODES, mode.name, mode)
    items, paths = read_example().items, RunPaths(tmp_path)
    run = RunConfig(dataset="d", model="m", mode=mode.name, seed=0)
    fine_tune(run, items, None, fetched_checkpoint(), CPU, tmp_path)
    record = read_json(paths.record)
    assert record["fits"][0]["train_items"] == (items["split"] == "dev").sum()
    assert set(read_parquet(paths.predictions)["predicted"]) == {record["classes"][-1]}


@pytest.fixture(scope="module")
def get_example_run(fetched_checkpoint, tmp_path_factory):
    """Return a function that trains a mode on the bundled example, once for each seed."""
    corpus = read_example()
    config = TrainingConfig(epochs=20, patience=20, learning_rate=0.001, precision="fp32")

    @cache
    def train_run(mode, seed):
        paths = RunPaths(tmp_path_factory.mktemp(mode))
        run = RunConfig(dataset="example", model="tiny", mode=mode, seed=seed, training=config)
        votes = select_mode_votes(corpus, mode)
        fine_tune(run, corpus.items, votes, fetched_checkpoint(), CPU, paths.directory)
        assert read_json(paths.record)["settings"]["seed"] == seed
        return paths

    return train_run


def read_with_truth(path):
    return read_parquet(path).merge(read_example_truth(), on="item_id", suffixes=("", "_true"))


def test_soft_labels_recover_true_probabilities_better_than_hard_labels(get_example_run):
    def compute_mean_error(mode):
        predictions = read_with_truth(get_example_run(mode, 0).predictions)
        return (predictions["p_rude"] - predictions["p_rude_true"]).abs().mean()

    assert compute_mean_error("multi_perspective") < 0.06
    assert compute_mean_error("multi_perspective") < compute_mean_error("majority_vote")


@pytest.mark.parametrize("mode", ["ensemble", "annotator_heads"])
def test_members_recover_each_annotator_groups_rate_on_curt_items(get_example_run, mode):
    predictions = read_with_truth(get_example_run(mode, 0).member_predictions)
    means = np.sort(predictions.query("kind == 'curt'").groupby("member")["p_rude"].mean())
    assert means[:3].mean() == pytest.approx(0.40, abs=0.2)
    assert means[3:].mean() == pytest.approx(0.92, abs=0.2)


def test_different_seeds_give_different_predictions(get_example_run):
    first, second = (
        read_parquet(get_example_run("majority_vote", seed).predictions) for seed in (0, 1)
    )
    assert (first["p_rude"] - second["p_rude"]).abs().max() > 0.01
