"""The training loop, its optimizer and its selection of the best epoch."""

import re
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import entropy
from transformers import BertConfig, get_linear_schedule_with_warmup

from dissensus.config import TrainingConfig
from dissensus.errors import UserError
from dissensus.models import forward
from dissensus.models.embeddings import CompactEmbedding
from dissensus.models.inputs import Tokens
from dissensus.tasks.categorical import CategoricalTask
from dissensus.training.loop import count_planned_steps, train_classifier
from dissensus.training.optimizer import resolve_learning_rates
from dissensus.training.progress import Progress
from dissensus.training.targets import Targets, TrainingTask
from unit.training.fixtures import CPU, build_items, load_classifier, set_dropout

TEXTS = ["the report is useless", "see my notes", "we meet at ten today", "hello"]
SHARES = np.array([[0.7, 0.3], [0.1, 0.9], [0.5, 0.5], [1.0, 0.0]])
TARGETS = Targets(np.arange(4), SHARES)
TASK_WITH_DEV, TASK_WITHOUT_DEV = TrainingTask(TARGETS, TARGETS), TrainingTask(TARGETS, None)
NO_DECAY_PATTERN = "bias|[Nn]orm|ln_"


def load_without_dropout(directory):
    """Return a classifier without dropout, and `TEXTS` as its inputs."""
    classifier = load_classifier(directory)
    set_dropout(classifier, 0.0)
    return classifier, classifier.tokenize_items(build_items(TEXTS))


def run_loop(classifier, inputs, training_task, **options):
    config = TrainingConfig(**{"learning_rate": 0.003, "precision": "fp32"} | options)
    progress = Progress(count_planned_steps(training_task, config))
    return train_classifier(classifier, inputs, training_task, config, 0, progress)


def test_fitted_model_predicts_its_soft_labels(tiny_checkpoint):
    classifier, inputs = load_without_dropout(tiny_checkpoint())
    run_loop(classifier, inputs, TASK_WITHOUT_DEV, epochs=150)
    np.testing.assert_allclose(classifier.predict_probabilities(inputs), SHARES, atol=0.02)


class LookupClassifier:
    """A classifier with no transformers model: the logits are the first token's embedding."""

    device, size = CPU, SimpleNamespace(hidden_size=2, num_hidden_layers=1)

    def __init__(self, task):
        self.task = task
        self.module = CompactEmbedding(torch.nn.Embedding(4, 2), torch.arange(4))

    def use_fast_layers(self):
        pass

    def use_compact_embedding(self, inputs):
        return nullcontext(self.module)

    def get_parameter_depths(self):
        return {}

    def iter_micro_batches(self, inputs, indices):
        yield list(indices)

    def compute_logits(self, inputs, bf16=False):
        return self.module(torch.tensor([tokens.ids[:1].tolist() for tokens in inputs]))


class SquaredErrorTask(CategoricalTask):
    def compute_loss(self, logits, targets):
        return (logits - targets).square().sum()


def test_loop_minimizes_the_tasks_loss_for_any_classifier():
    torch.manual_seed(0)
    classifier = LookupClassifier(SquaredErrorTask(("a", "b")))
    inputs = [Tokens(np.array([index]), np.zeros(1)) for index in range(4)]
    run_loop(classifier, inputs, TASK_WITHOUT_DEV, epochs=200, learning_rate=0.1)
    np.testing.assert_allclose(classifier.compute_logits(inputs).detach()[:, 0], SHARES, atol=0.01)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "modernbert", "gemma3_text"])
@pytest.mark.parametrize("token_budget", [8, 2048])
def test_final_weights_equal_those_of_a_plain_pytorch_loop(
    fetched_checkpoint, family, token_budget, monkeypatch
):
    """Packing, gradient accumulation and the compact embedding table change no arithmetic."""
    monkeypatch.setitem(forward.TOKEN_BUDGET, "cpu", token_budget)
    classifier, inputs = load_without_dropout(fetched_checkpoint(family))
    reference = classifier.clone().module
    options = {"embedding_rate": 0.25, "head_rate": 5, "weight_decay": 2, "max_grad_norm": 0.1}
    run_loop(classifier, inputs, TASK_WITHOUT_DEV, epochs=6, warmup=2, **options)

    def get_learning_rate(name):
        if re.search("classifier|score|pooler|head", name):
            return 0.015
        if re.search("embed|wte|wpe", name):
            return 0.00075
        return 0.0015 if ".0." in name else 0.003

    groups = [
        {
            "params": parameter,
            "lr": get_learning_rate(name),
            "weight_decay": 0 if re.search(NO_DECAY_PATTERN, name) else 2,
        }
        for name, parameter in reference.named_parameters()
    ]
    optimizer = torch.optim.AdamW(groups, 0.003)
    scheduler = get_linear_schedule_with_warmup(optimizer, 2, 6)
    batch = classifier.tokenizer(TEXTS, padding=True, return_tensors="pt")
    for _ in range(6):
        logits = reference(**batch).logits
        torch.nn.functional.cross_entropy(logits, torch.tensor(SHARES)).backward()
        torch.nn.utils.clip_grad_norm_(reference.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
    actual, expected = classifier.module.state_dict(), reference.state_dict()
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=0)


def test_bf16_gradients_are_close_to_fp32(tiny_checkpoint):
    classifier, inputs = load_without_dropout(tiny_checkpoint())
    parameters = list(classifier.module.train().parameters())

    def compute_gradient(bf16):
        loss = classifier.compute_logits(inputs, bf16).log_softmax(-1)[..., 0].sum()
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, parameters)])

    expected = compute_gradient(bf16=False)
    assert 0 < (compute_gradient(bf16=True) - expected).norm() / expected.norm() < 0.03


def test_dropout_is_enabled_in_every_epoch_and_disabled_on_dev(tiny_checkpoint):
    classifier, inputs = load_without_dropout(tiny_checkpoint())
    classifier.module.dropout.p = 0.5
    has_zeros = []
    classifier.get_output_layer().register_forward_pre_hook(
        lambda _, args: has_zeros.append(bool((args[0] == 0).any()))
    )
    run_loop(classifier, inputs, TASK_WITH_DEV, epochs=2)
    assert has_zeros == [True, False, True, False]


def test_early_stopping_restores_the_best_epoch(tiny_checkpoint):
    classifier, inputs = load_without_dropout(tiny_checkpoint())
    flipped_shares = SHARES[:, ::-1]
    training_task = TrainingTask(TARGETS, Targets(TARGETS.rows, flipped_shares))
    result = run_loop(classifier, inputs, training_task, epochs=30, warmup=0, patience=4)
    losses = [scores["dev_cross_entropy"] for scores in result.curve]
    assert len(losses) == result.best_epoch + 4 < 30
    probabilities = classifier.predict_probabilities(inputs)
    final_loss = -(flipped_shares * np.log(probabilities)).sum(axis=1).mean()
    assert final_loss == pytest.approx(min(losses), abs=1e-6)
    assert final_loss < losses[-1] - 0.01


def test_calibrated_dev_loss_does_not_penalize_overconfidence(tiny_checkpoint):
    """Without calibration, an underfitted model has the lowest loss on divided votes."""
    train = Targets(TARGETS.rows, np.eye(2)[[0, 1, 0, 1]])
    dev = Targets(TARGETS.rows, np.array([[0.6, 0.4], [0.4, 0.6]] * 2))
    training_task = TrainingTask(train, dev, calibrate_dev_loss=True)
    classifier, inputs = load_without_dropout(tiny_checkpoint())
    result = run_loop(classifier, inputs, training_task, epochs=30, patience=30)
    scores = result.curve[result.best_epoch - 1]
    assert scores["dev_calibrated_cross_entropy"] == pytest.approx(entropy([0.6, 0.4]), abs=1e-3)
    assert scores["dev_cross_entropy"] > 0.8


@pytest.mark.parametrize(
    ("width", "layer_count", "rate"),
    [(128, 2, 4e-4), (384, 6, 2e-4), (768, 12, 5e-5), (1024, 24, 1.9e-5)],
)
def test_automatic_learning_rate_decreases_with_model_size(width, layer_count, rate):
    model_config = BertConfig(hidden_size=width, num_hidden_layers=layer_count)
    expected = TrainingConfig(learning_rate=rate, embedding_rate=0.25, head_rate=5)
    assert resolve_learning_rates(TrainingConfig(), model_config) == expected


def test_explicit_learning_rate_applies_to_every_layer_without_an_explicit_factor():
    config = resolve_learning_rates(TrainingConfig(learning_rate=1e-3, head_rate=2), BertConfig())
    assert (config.learning_rate, config.embedding_rate, config.head_rate) == (1e-3, 1, 2)


def test_best_epoch_can_be_selected_by_macro_f1(tiny_checkpoint):
    classifier, inputs = load_without_dropout(tiny_checkpoint())
    result = run_loop(classifier, inputs, TASK_WITH_DEV, epochs=40, patience=40, best_by="macro_f1")
    macro_f1s = [scores["dev_macro_f1"] for scores in result.curve]
    assert result.best_epoch == 1 + macro_f1s.index(1.0) < 40


@pytest.mark.parametrize(("warmup", "expected"), [(500, True), (0.1, False)])
def test_result_reports_whether_training_ended_in_warmup(tiny_checkpoint, warmup, expected):
    result = run_loop(*load_without_dropout(tiny_checkpoint()), TASK_WITHOUT_DEV, warmup=warmup)
    assert result.ended_in_warmup is expected


def test_non_finite_loss_raises_an_error_that_names_the_learning_rate(tiny_checkpoint):
    classifier, inputs = load_without_dropout(tiny_checkpoint())
    with pytest.raises(UserError, match=r"diverged.*learning_rate"):
        run_loop(classifier, inputs, TASK_WITH_DEV, learning_rate=1e30, epochs=5)
