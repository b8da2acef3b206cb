"""The static step against the stock model and the eager step. On a GPU it uses CUDA graphs."""

import copy
import math
import signal
from contextlib import closing, contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from torch.nn.utils import parameters_to_vector
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig

from dissensus.config import TrainingConfig
from dissensus.errors import UserError
from dissensus.models import forward, packing
from dissensus.models.devices import EXPERIMENTAL_VARIABLE
from dissensus.models.transformer import TransformerClassifier
from dissensus.tasks import build_task
from dissensus.training import flat_adamw, loop, static_step
from dissensus.training.checkpoints import CheckpointStore
from dissensus.training.eager_step import EagerStep
from dissensus.training.progress import Progress
from dissensus.training.static_step import StaticStep
from dissensus.training.targets import Targets, TrainingTask
from helpers.models import FAMILIES, PADDED_FAMILY
from unit.training.fixtures import DEVICES, build_items, load_classifier, set_dropout

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

TEXTS = ["ok", "the report is useless " * 25, "see my notes", "hello " * 30, "a", "we meet at ten"]
CONTEXTS = ["the budget", "sales says", "x", "call me later", "so", "the plan is new"]
SHARES = np.array([[0.7, 0.3], [0.1, 0.9], [0.5, 0.5], [1.0, 0.0], [0.0, 1.0], [0.8, 0.2]])
TARGETS = Targets(np.arange(6), SHARES)
# Three annotators' votes on two classes. An item's votes sum to 1.
HEAD_VOTES = (np.eye(6) + np.roll(np.eye(6), 3, axis=1)) / 2
# Two token counts, each used twice with different items, and batches with unused slots.
BATCHES = [[0, 1, 2, 3], [4, 5], [1, 3, 5], [2, 0, 5, 4]]


@pytest.fixture
def load_model(fetched_checkpoint):
    """Return a function that loads a family's classifier and tokenises `TEXTS` for it."""

    def load_with_inputs(family, device, dropout=0.0):
        classifier = load_classifier(fetched_checkpoint(family), device)
        classifier.module.train()
        set_dropout(classifier, dropout)
        return classifier, classifier.tokenize_items(build_items(TEXTS, CONTEXTS))

    return load_with_inputs


def open_step(classifier, inputs, targets=TARGETS, bf16=False):
    return closing(StaticStep(classifier, inputs, targets, TrainingConfig(batch_size=4), bf16))


def get_gradients(step):
    buffer = step.optimizer.buffers.gradients
    return [step.optimizer.view_parameter(buffer, p).float() for p in step.model.parameters()]


def compute_stock_gradients(classifier, inputs, targets, batch):
    """Return the summed loss and the mean gradient, from one stock forward pass per item."""
    model, loss = classifier.module, 0
    for index in batch:
        ids, types = (
            torch.tensor(values[None]).long().to(model.device)
            for values in (inputs[index].ids, inputs[index].types)
        )
        options = {"token_type_ids": types} if types.any() else {}
        logits = model(input_ids=ids, **options).logits
        expected = torch.tensor(targets[index], dtype=torch.float32, device=model.device)
        loss -= (expected.view(-1, 2) * logits.view(-1, 2).log_softmax(1)).sum()
    return loss.detach(), list(torch.autograd.grad(loss / len(batch), list(model.parameters())))


def train_model(classifier, inputs, step_class, checkpoints=None, **overrides):
    defaults = {"batch_size": 4, "learning_rate": 0.003, "precision": "fp32"}
    config, training_task = TrainingConfig(**defaults | overrides), TrainingTask(TARGETS, TARGETS)
    progress = Progress(loop.count_planned_steps(training_task, config))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "select_step_class", lambda *_: step_class)
        loop.train_classifier(classifier, inputs, training_task, config, 0, progress, checkpoints)
    return progress


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("has_heads", "token_budget"), [(False, 2048), (True, 40)])
@pytest.mark.parametrize("family", FAMILIES)
def test_loss_and_gradients_match_stock_model(
    load_model, family, has_heads, token_budget, device, monkeypatch
):
    monkeypatch.setitem(forward.TOKEN_BUDGET, device, token_budget)
    classifier, inputs = load_model(family, device)
    dense = HEAD_VOTES if has_heads else SHARES
    targets = Targets(TARGETS.rows, csr_array(dense)) if has_heads else TARGETS
    heads = classifier.use_annotator_heads(["x", "y", "z"]) if has_heads else nullcontext()
    with heads, open_step(classifier, inputs, targets) as step:
        for batch in BATCHES:
            actual = step.compute_gradients(np.array(batch)), get_gradients(step)
            expected = compute_stock_gradients(classifier, inputs, dense, batch)
            torch.testing.assert_close(actual, expected, atol=2e-5, rtol=1e-3)
        assert bool(step.graphs.graphs) == (device == "cuda")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_bf16_gradients_are_close_to_stock_fp32_gradients(load_model, family, device):
    classifier, inputs = load_model(family, device)
    actual, expected = [], []
    with open_step(classifier, inputs, bf16=True) as step:
        for batch in BATCHES:
            loss = step.compute_gradients(np.array(batch))
            expected_loss, gradients = compute_stock_gradients(classifier, inputs, SHARES, batch)
            torch.testing.assert_close(loss, expected_loss, atol=0, rtol=0.01)
            actual.append(parameters_to_vector(get_gradients(step)))
            expected.append(parameters_to_vector(gradients))
        error = (torch.cat(actual) - torch.cat(expected)).norm() / torch.cat(expected).norm()
        assert 0 < error < 0.04
        assert bool(step.graphs.graphs) == (device == "cuda")


@pytest.mark.parametrize("family", FAMILIES)
def test_forward_and_backward_read_no_tensor_on_the_host(load_model, family):
    """Such a read would fail a capture. A CPU can detect it, including in a new transformers."""
    operators = set()

    class OperatorRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            operators.add(operator.overloadpacket.__name__)
            return operator(*args, **kwargs or {})

    with open_step(*load_model(family, "cpu")) as step, OperatorRecorder():
        step.compute_gradients(np.array(BATCHES[0]))
    assert "embedding_dense_backward" in operators
    assert not operators & {"_local_scalar_dense", "nonzero", "equal", "masked_select"}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", ["bert", "llama"])
def test_fit_ends_at_the_eager_steps_weights(load_model, family, device):
    classifier, inputs = load_model(family, device)
    expected, initial = classifier.clone(), copy.deepcopy(classifier.module.state_dict())
    options = {"embedding_rate": 0.25, "head_rate": 5, "weight_decay": 2, "max_grad_norm": 0.1}
    train_model(classifier, inputs, StaticStep, **options)
    train_model(expected, inputs, EagerStep, **options)
    weights = classifier.module.state_dict()
    assert max((weights[name] - initial[name]).abs().max() for name in initial) > 0.01
    torch.testing.assert_close(weights, expected.module.state_dict(), atol=2e-4, rtol=0)
    assert all(p.untyped_storage().nbytes() == p.nbytes for p in classifier.module.parameters())


def interrupt_after_first_step(classifier, inputs, step_class, directory, **overrides):
    checkpoints = CheckpointStore(directory, math.inf)
    checkpoints.stop_signal = signal.SIGTERM
    with pytest.raises(SystemExit):
        train_model(classifier, inputs, step_class, checkpoints, **overrides)


@pytest.mark.parametrize("device", DEVICES)
def test_resumed_fit_equals_uninterrupted_fit(load_model, device, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "uses_bf16", lambda *_: True)
    expected, inputs = load_model("bert", device, dropout=0.1)
    train_model(expected, inputs, StaticStep)
    for _ in range(3):
        interrupt_after_first_step(*load_model("bert", device, dropout=0.1), StaticStep, tmp_path)
    classifier, _ = load_model("bert", device, dropout=0.1)
    progress = train_model(classifier, inputs, StaticStep, CheckpointStore(tmp_path, math.inf))
    assert progress.finished_steps == 3
    torch.testing.assert_close(
        classifier.module.state_dict(), expected.module.state_dict(), atol=0, rtol=0
    )


@pytest.mark.parametrize(("first", "second"), [(EagerStep, StaticStep), (StaticStep, EagerStep)])
def test_checkpoint_of_another_step_class_is_ignored(load_model, first, second, tmp_path):
    interrupt_after_first_step(*load_model("bert", "cpu"), first, tmp_path)
    progress = train_model(*load_model("bert", "cpu"), second, CheckpointStore(tmp_path, math.inf))
    assert (progress.has_resumed, progress.finished_steps) == (False, 6)


@pytest.mark.parametrize("device", DEVICES)
def test_out_of_memory_shrinks_micro_batches_and_keeps_the_result(load_model, device, monkeypatch):
    monkeypatch.setitem(forward.TOKEN_BUDGET, device, 256)
    expected, inputs = load_model("bert", device)
    train_model(expected, inputs, StaticStep)
    compute_packed_logits = static_step.compute_packed_logits

    def fail_on_long_rows(module, batch):
        logits = compute_packed_logits(module, batch)
        if batch.ids.numel() > 128:
            raise torch.OutOfMemoryError
        return logits

    monkeypatch.setattr(static_step, "compute_packed_logits", fail_on_long_rows)
    classifier, _ = load_model("bert", device)
    train_model(classifier, inputs, StaticStep)
    assert forward.TOKEN_BUDGET[device] < 256
    torch.testing.assert_close(
        classifier.module.state_dict(), expected.module.state_dict(), atol=2e-4, rtol=0
    )


@pytest.mark.parametrize("device", DEVICES)
def test_non_finite_loss_stops_the_fit(load_model, device):
    with pytest.raises(UserError, match="diverged"):
        train_model(*load_model("bert", device), StaticStep, learning_rate=1e30, precision="auto")


@pytest.mark.parametrize(
    ("family", "bf16", "device", "variable", "expected"),
    [
        ("bert", True, "cuda", "1", StaticStep),
        ("bert", True, "cuda", "", EagerStep),
        ("bert", True, "cpu", "1", EagerStep),
        ("bert", False, "cuda", "1", EagerStep),
        (PADDED_FAMILY, True, "cuda", "1", EagerStep),
    ],
)
def test_step_class_selection(family, bf16, device, variable, expected, monkeypatch):
    monkeypatch.setenv(EXPERIMENTAL_VARIABLE, variable)
    monkeypatch.setattr(packing, "supports_flash_attention", lambda *_: True)
    module = SimpleNamespace(config=AutoConfig.for_model(family), device=torch.device(device))
    classifier = TransformerClassifier(module, build_task("ab"), directory=None)
    assert loop.select_step_class(classifier, bf16) is expected


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layer_index", [0, -1])
def test_attention_dropout_draws_a_new_mask_in_every_step(load_model, layer_index, device):
    classifier, inputs = load_model("bert", device)
    classifier.module.bert.encoder.layer[layer_index].attention.self.dropout.p = 0.5
    with open_step(classifier, inputs, bf16=True) as step:
        losses = {step.compute_gradients(np.array(BATCHES[3])).item() for _ in range(4)}
    assert len(losses) > 2


@requires_gpu
def test_failed_cuda_capture_falls_back_to_the_same_arithmetic(load_model, caplog):
    expected, inputs = load_model("bert", "cuda", dropout=0.1)
    train_model(expected, inputs, StaticStep, precision="auto")
    assert "Capture failed" not in caplog.text
    classifier, _ = load_model("bert", "cuda", dropout=0.1)

    def read_output(module, args, output):
        output.sum().item()

    classifier.module.bert.pooler.register_forward_hook(read_output)
    train_model(classifier, inputs, StaticStep, precision="auto")
    assert "Capture failed" in caplog.text
    torch.testing.assert_close(
        classifier.module.state_dict(), expected.module.state_dict(), atol=0, rtol=0
    )


@requires_gpu
def test_triton_update_equals_torch_update_on_cuda():
    assert flat_adamw.select_update_function(torch.device("cuda")) is flat_adamw.update_with_triton
    with torch.device("cuda"):
        values = torch.rand(5, 3, flat_adamw.BLOCK_SIZE)
        tensors = [*values[:3], *values[3:].bfloat16(), torch.tensor([0, 1, 1])]
        arguments = torch.rand(2, 3), torch.tensor(3.0)
    actual, expected = (flat_adamw.FlatBuffers(*(t.clone() for t in tensors)) for _ in range(2))
    flat_adamw.update_with_triton(actual, *arguments)
    flat_adamw.update_with_torch(expected, *arguments)
    torch.testing.assert_close(vars(actual), vars(expected))


@contextmanager
def limit_allocator(byte_count):
    """Limit what this process's caching allocator may reserve in addition to what it holds."""
    torch.cuda.empty_cache()
    limit = torch.cuda.memory_reserved() + byte_count
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@requires_gpu
@pytest.mark.parametrize("step_class", [StaticStep, EagerStep])
def test_cuda_allocator_failure_shrinks_micro_batches(load_model, step_class, monkeypatch):
    monkeypatch.setitem(forward.TOKEN_BUDGET, "cuda", 2**18)
    classifier, inputs = load_model("bert", "cuda")
    inputs, batch = [inputs[1]] * 2048, np.arange(2048)
    targets = Targets(batch, SHARES[[1] * 2048])
    expected, _ = compute_stock_gradients(classifier, inputs, targets.distributions, [0])
    config = TrainingConfig(batch_size=2048)
    with closing(step_class(classifier, inputs, targets, config, bf16=True)) as step:
        step.compute_gradients(batch[:1])  # so that the limit need not cover cuBLAS's workspaces
        step.discard_gradients()
        with limit_allocator(200 * 2**20):
            loss = loop._compute_gradients_with_retry(step, batch, classifier.device)
    assert forward.TOKEN_BUDGET["cuda"] < 2**18
    torch.testing.assert_close(loss / 2048, expected, atol=0, rtol=0.01)
