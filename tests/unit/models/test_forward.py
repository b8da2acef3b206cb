"""The packed forward pass against the stock padded one."""

import numpy as np
import pytest
import torch

from dissensus.models import forward
from dissensus.models.attention import MAX_UNFUSED_QUERY_COUNT
from dissensus.models.pretrained import fetch_pretrained
from helpers import models
from unit.training.fixtures import CONTEXTS, DEVICES, TEXTS, build_items, load_classifier

FAMILIES = [*models.FAMILIES, models.PADDED_FAMILY]
ITEMS = build_items(TEXTS, CONTEXTS)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_gradients_equal_the_stock_padded_pass(fetched_checkpoint, family, device):
    classifier = load_classifier(fetched_checkpoint(family), device, class_names="abc")
    model = classifier.module.eval()
    weights = torch.randn(len(TEXTS), 3, generator=torch.Generator().manual_seed(0)).to(device)

    def compute_gradients(logits):
        return torch.autograd.grad((logits * weights).sum(), list(model.parameters()))

    actual = classifier.compute_logits(classifier.tokenize_items(ITEMS)).squeeze(1)
    texts = [text.strip() for text in TEXTS]
    batch = classifier.tokenizer(texts, CONTEXTS, padding=True, return_tensors="pt")
    expected = model(**batch.to(device)).logits
    assert expected.std(dim=0).min() > 1e-3, "the logits must depend on the input"
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(
        compute_gradients(actual), compute_gradients(expected), atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("family", FAMILIES)
def test_bf16_probabilities_are_close_to_fp32(fetched_checkpoint, family, device):
    classifier = load_classifier(fetched_checkpoint(family), device)
    inputs = classifier.tokenize_items(ITEMS)
    expected = classifier.predict_probabilities(inputs)
    assert 0 < np.abs(classifier.predict_probabilities(inputs, bf16=True) - expected).max() < 0.005


@pytest.mark.parametrize("family", ["bert", "modernbert", "llama"])
def test_fused_attention_on_long_inputs_gives_the_stock_logits(family, tmp_path):
    models.save_tiny_model(family, tmp_path / "model", positions=512)
    fetch_pretrained(str(tmp_path / "model"), None, tmp_path / "fetched")
    classifier = load_classifier(tmp_path / "fetched", max_length=512)
    texts = [TEXTS[1] * 7 + "ok", TEXTS[2]]
    inputs = classifier.tokenize_items(build_items(texts))
    assert len(inputs[0]) > MAX_UNFUSED_QUERY_COUNT
    batch = classifier.tokenizer(texts, padding=True, return_tensors="pt")
    actual, expected = classifier.compute_logits(inputs), classifier.module(**batch).logits
    torch.testing.assert_close(actual.squeeze(1), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("layer_index", [0, -1])
def test_attention_dropout_gives_the_stock_logit_variance(fetched_checkpoint, layer_index):
    classifier, texts = load_classifier(fetched_checkpoint()), [TEXTS[2]] * 400
    model = classifier.module.eval()
    model.bert.encoder.layer[layer_index].attention.self.train().dropout.p = 0.3
    torch.manual_seed(0)
    with torch.no_grad():
        actual = classifier.compute_logits(classifier.tokenize_items(build_items(texts))).squeeze(1)
        expected = model(**classifier.tokenizer(texts, return_tensors="pt")).logits
    torch.testing.assert_close(actual.std(dim=0), expected.std(dim=0), rtol=0.2, atol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_micro_batching_keeps_the_order_of_predictions(fetched_checkpoint, family, monkeypatch):
    classifier = load_classifier(fetched_checkpoint(family))
    inputs = classifier.tokenize_items(ITEMS)
    expected = np.concatenate([classifier.predict_probabilities([tokens]) for tokens in inputs])
    monkeypatch.setitem(forward.TOKEN_BUDGET, "cpu", 24)
    np.testing.assert_allclose(classifier.predict_probabilities(inputs), expected, atol=1e-6)


def test_no_inputs_give_an_empty_probability_matrix(fetched_checkpoint):
    assert load_classifier(fetched_checkpoint()).predict_probabilities([]).shape == (0, 2)


@pytest.mark.parametrize(("length", "expected_size"), [(64, 32), (256, 8), (512, 2)])
def test_micro_batch_cost_is_quadratic_for_long_inputs(fetched_checkpoint, length, expected_size):
    classifier, inputs = load_classifier(fetched_checkpoint()), [range(length)] * 64
    assert set(map(len, classifier.iter_micro_batches(inputs, range(64)))) == {expected_size}
