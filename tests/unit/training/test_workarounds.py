"""The speed-ups that rely on undocumented behavior. These tests fail when that behavior changes."""

import platform
import sys

import pytest
import torch

from dissensus.models import linear
from dissensus.models.dropout import apply_dropout
from dissensus.training.optimizer import apply_clipped_update
from helpers.models import FAMILIES
from helpers.workflow import run_command
from unit.training.fixtures import CONTEXTS, DEVICES, TEXTS, build_items, load_classifier

requires_onednn = pytest.mark.skipif(
    not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN"
)

# Prints the page faults of allocating the same tensors again, before and after the call.
PAGE_FAULT_SCRIPT = """
import resource
import torch
from dissensus.models.devices import keep_freed_memory

def count_page_faults():
    start_count = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(10):
        tensors = [torch.ones(2**22) for _ in range(8)]
        del tensors
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - start_count

count_page_faults()
print(count_page_faults())
keep_freed_memory()
count_page_faults()
print(count_page_faults())
"""


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("max_norm", [0.1, 100])
def test_fused_adamw_clips_through_grad_scale(max_norm, device):
    """The moments show it. The weights would not, since Adam's update is scale-invariant."""

    def compute_optimizer_state(update_weights):
        parameter = torch.nn.Parameter(torch.ones(20, device=device))
        optimizer = torch.optim.AdamW([parameter], fused=True)
        for scale in (1, 3):
            parameter.grad = scale * torch.linspace(-1, 2, 20, device=device)
            update_weights(optimizer, max_norm)
        return parameter, optimizer.state[parameter]

    def clip_and_step(optimizer, max_norm):
        torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], max_norm)
        optimizer.step()

    actual, expected = map(compute_optimizer_state, (apply_clipped_update, clip_and_step))
    torch.testing.assert_close(actual, expected, atol=0, rtol=1e-5)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="mallopt is glibc's")
def test_mallopt_prevents_page_faults_on_reallocated_tensors(tmp_path, monkeypatch):
    # glibc's initial value. Left to adapt it, glibc frees memory or not by the heap's layout.
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", str(2**17))
    output = run_command([sys.executable, "-c", PAGE_FAULT_SCRIPT], tmp_path)
    default_count, tuned_count = map(int, output.split()[-2:])
    assert tuned_count < default_count / 4


@requires_onednn
def test_private_onednn_operator_has_the_expected_schema():
    assert str(torch.ops.mkldnn._linear_pointwise.default._schema) == (
        "mkldnn::_linear_pointwise(Tensor X, Tensor W, Tensor? B, str attr, Scalar?[] scalars, "
        "str? algorithm) -> Tensor Y"
    )


@requires_onednn
@pytest.mark.parametrize("family", ["bert", "modernbert", "llama"])
def test_onednn_gives_the_stock_logits_and_gradients(fetched_checkpoint, family, monkeypatch):
    monkeypatch.setattr(linear, "is_onednn_faster", lambda: True)
    classifier = load_classifier(fetched_checkpoint(family))
    stock_model, onednn_model = classifier.module, classifier.clone().module
    linear.use_faster_linears(onednn_model)
    batch = classifier.tokenizer(TEXTS, CONTEXTS, padding=True, return_tensors="pt")

    def compute_logits_and_gradients(model):
        logits = model(**batch).logits
        return logits, torch.autograd.grad(logits.square().sum(), list(model.parameters()))

    with torch.profiler.profile() as profile:
        actual = compute_logits_and_gradients(onednn_model)
    expected = compute_logits_and_gradients(stock_model)
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)
    assert "mkldnn::_linear_pointwise" in {event.name for event in profile.events()}
    with torch.autocast("cpu"):
        assert torch.equal(onednn_model(**batch).logits, stock_model(**batch).logits)


def test_onednn_inputs_are_contiguous_and_padded_to_a_row_multiple(monkeypatch):
    input_layouts = set()

    def record_call(values, weight, bias):
        input_layouts.add((len(values), values.is_contiguous()))
        return values @ weight.T + bias

    monkeypatch.setattr(linear, "is_onednn_faster", lambda: True)
    monkeypatch.setattr(linear, "_call_onednn_linear", record_call)
    layer, hidden = torch.nn.Linear(8, 4), torch.randn(160, 3, 8)
    expected = layer(hidden[:, 0])
    linear.use_faster_linears(layer)
    for row_count in range(129, 161):
        torch.testing.assert_close(layer(hidden[:row_count, 0]), expected[:row_count])
    assert input_layouts == {(144, True), (160, True)}


def test_onednn_output_can_be_modified_in_place(monkeypatch):
    monkeypatch.setattr(linear, "is_onednn_faster", torch.backends.mkldnn.is_available)
    layer, values = torch.nn.Linear(8, 4), torch.randn(2, linear.MIN_ROW_COUNT, 8)
    expected = torch.autograd.grad(layer(values).relu_().sum(), layer.weight)
    linear.use_faster_linears(layer)
    actual = torch.autograd.grad(layer(values).relu_().sum(), layer.weight)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("row_count", [4000, 9000])
def test_dropout_masks_are_unbiased_independent_and_seeded(dtype, row_count):
    ones = torch.ones(row_count, 500, dtype=dtype)
    torch.manual_seed(1)
    first, second = apply_dropout(ones, 0.1), apply_dropout(ones, 0.1)
    assert (first == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert first.double().mean() == pytest.approx(1, abs=0.0008)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.01, abs=0.002)
    torch.manual_seed(1)
    assert torch.equal(apply_dropout(ones, 0.1), first)


def test_dropout_mask_is_stable_across_numpy_and_torch_versions():
    """Neither promises a stable random stream, and trained weights depend on both."""
    torch.manual_seed(0)
    dropped_indices = (apply_dropout(torch.ones(100), 0.1) == 0).nonzero().flatten()
    assert dropped_indices.tolist() == [14, 19, 33, 35, 41, 53, 74, 81]


@pytest.mark.parametrize("family", FAMILIES)
def test_precomputed_masks_replace_all_dropout_in_transformers(fetched_checkpoint, family):
    classifier = load_classifier(fetched_checkpoint(family))
    inputs = classifier.tokenize_items(build_items(TEXTS, CONTEXTS))
    classifier.use_fast_layers()
    classifier.module.train()
    with torch.profiler.profile() as profile:
        classifier.compute_logits(inputs)
    assert "aten::bernoulli_" not in {event.name for event in profile.events()}
