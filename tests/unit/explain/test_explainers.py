"""Word alignment, and each explainer against its reference implementation."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from captum.attr import LayerConductance, LayerIntegratedGradients
from hypothesis import given
from hypothesis import strategies as st
from lime.lime_text import LimeTextExplainer
from scipy.special import expit
from scipy.stats import entropy
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from dissensus.explain.attention import compute_attention
from dissensus.explain.conductance import compute_conductance
from dissensus.explain.context import ExplanationContext
from dissensus.explain.faithfulness import compute_faithfulness
from dissensus.explain.lig import compute_integrated_gradients
from dissensus.explain.lime import compute_lime
from dissensus.explain.run import get_baseline_token_id
from dissensus.explain.shap import compute_shap
from dissensus.explain.tables import SPECIAL_TOKEN_INDEX
from dissensus.explain.words import tokenize_by_word
from dissensus.models.transformer import TransformerClassifier
from dissensus.tasks import build_task

FAMILIES = ["bert", "roberta"]
TEXT, SECOND_SEGMENT = "Ugh, your budgetplan isn't ready", "see my notes"
CLASS_INDEX = 1


def tokenize_item(tokenizer, text=TEXT, context=SECOND_SEGMENT, prefix="", max_length=128):
    item = pd.DataFrame({"text": [text], "context": context, "prefix": prefix})
    return tokenize_by_word(tokenizer, item, max_length)[0]


def build_context(checkpoint, member_count=1, text=TEXT):
    """Explain the entropy and one of three classes. Each member has a different random head."""
    torch.manual_seed(0)
    classifiers = [
        TransformerClassifier.load_frozen(checkpoint, build_task("abc"), torch.device("cpu"))
        for _ in range(member_count)
    ]
    tokenizer = classifiers[0].tokenizer
    baseline_token_id = get_baseline_token_id(tokenizer)
    tokenized_text = tokenize_item(tokenizer, text)
    return ExplanationContext(classifiers, tokenized_text, CLASS_INDEX, True, baseline_token_id)


def build_fake_context(word_count, function):
    """Return a context whose only target is `function` of the (inputs, words) masks."""
    return SimpleNamespace(
        word_count=word_count,
        target_ranges=[(0, 1)],
        text=SimpleNamespace(words=[f"w{index}" for index in range(word_count)]),
        evaluate_masks=lambda masks: function(masks.astype(float))[:, None],
    )


def encode_stock_batch(context, text=TEXT, second_segment=SECOND_SEGMENT):
    return dict(context.classifiers[0].tokenizer(text, second_segment, return_tensors="pt"))


def get_baseline_ids(context):
    return torch.tensor(context.get_token_ids(baseline=True)[None]).long()


@torch.no_grad()
def compute_stock_targets(context, batch):
    member_probabilities = [
        classifier.module(**batch).logits.softmax(dim=1)[0] for classifier in context.classifiers
    ]
    probabilities = np.mean(member_probabilities, axis=0)
    return np.array([probabilities[CLASS_INDEX], entropy(probabilities, base=3)])


def sum_by_word(context, token_scores):
    sums = pd.Series(token_scores.detach().numpy()).groupby(context.text.word_indices).sum()
    return sums.drop(SPECIAL_TOKEN_INDEX).to_numpy()


@pytest.mark.parametrize("family", FAMILIES)
def test_word_segmentation_is_independent_of_the_tokenizer(tiny_checkpoint, family):
    tokenizer = AutoTokenizer.from_pretrained(tiny_checkpoint(family))
    text = tokenize_item(tokenizer, "Café  costs $5 👍🏽,\nisn't 你好 नमस्ते <b>", "So…", "A query")
    expected = "A query Café costs $ 5 👍🏽 , isn't 你 好 नमस्ते < b > So …"
    assert text.words == expected.split()
    assert text.parts == ["prefix"] * 2 + ["text"] * 13 + ["context"] * 2


@pytest.mark.parametrize("family", FAMILIES)
def test_truncated_words_are_not_explained(tiny_checkpoint, family):
    tokenizer = AutoTokenizer.from_pretrained(tiny_checkpoint(family))
    text = tokenize_item(tokenizer, "the report", "the" + " budget" * 50, max_length=16)
    assert text.words.count("budget") == tokenizer.decode(text.tokens.ids).count("budget") < 12


@pytest.mark.parametrize("family", FAMILIES)
@given(characters=st.text("ab .,!'\n$😀你é\u0301\u200d", max_size=20))
def test_deleting_every_word_leaves_only_special_tokens(tiny_checkpoint, family, characters):
    tokenizer = AutoTokenizer.from_pretrained(tiny_checkpoint(family))
    text = tokenize_item(tokenizer, f"{characters} ok", "")
    assert all(word in f"{characters} ok" and word.strip() for word in text.words)
    assert set(text.word_indices) == {SPECIAL_TOKEN_INDEX, *range(len(text.words))}
    empty_input = text.select_words(np.zeros(len(text.words), bool))
    assert empty_input.ids.tolist() == tokenizer("").input_ids


@pytest.mark.parametrize("member_count", [1, 2])
def test_masked_words_are_deleted_and_predictions_are_cached(
    tiny_checkpoint, member_count, monkeypatch
):
    context = build_context(tiny_checkpoint(), member_count)
    predicted_inputs = []
    predict_probabilities = TransformerClassifier.predict_probabilities

    def record_inputs(classifier, inputs, bf16):
        predicted_inputs.extend(inputs)
        return predict_probabilities(classifier, inputs, bf16)

    monkeypatch.setattr(TransformerClassifier, "predict_probabilities", record_inputs)
    masks = np.array([[word not in ("budgetplan", "my") for word in context.text.words]] * 3)
    batch = encode_stock_batch(context, "Ugh, your isn't ready", "see notes")
    expected = compute_stock_targets(context, batch)
    for _ in range(2):
        np.testing.assert_allclose(context.evaluate_masks(masks)[2], expected, atol=1e-6)
    assert len(predicted_inputs) == 3 * member_count  # the masked, the full and the empty input


@pytest.mark.parametrize("member_count", [1, 2])
@pytest.mark.parametrize("family", [*FAMILIES, "distilbert", "modernbert", "gpt2", "llama"])
def test_lig_shap_and_conductance_satisfy_completeness_for_both_targets(
    fetched_checkpoint, family, member_count
):
    context = build_context(fetched_checkpoint(family), member_count)
    batch = encode_stock_batch(context)
    input_values = compute_stock_targets(context, batch)
    baseline_batch = batch | {"input_ids": get_baseline_ids(context)}
    changes = input_values - compute_stock_targets(context, baseline_batch)

    lig_sums = compute_integrated_gradients(context).scores.sum(axis=1)
    np.testing.assert_allclose(lig_sums, changes, rtol=0.05, atol=1e-4)
    layer_sums = compute_conductance(context, 200).layer_scores.sum(axis=(2, 3))
    np.testing.assert_allclose(layer_sums.T, [changes] * 2, rtol=0.1, atol=5e-4)
    shap = compute_shap(context, 100)
    shap_totals = shap.baseline_values + shap.scores.sum(axis=1)
    np.testing.assert_allclose(shap_totals, input_values, atol=1e-6)


def test_lig_stops_at_the_first_step_count_that_satisfies_completeness(
    tiny_checkpoint, monkeypatch
):
    monkeypatch.setattr("dissensus.explain.tables.COMPLETENESS_TOLERANCE", 1e-3)
    monkeypatch.setattr("dissensus.explain.tables.NEGLIGIBLE_SCORE", 1e-7)
    context = build_context(tiny_checkpoint())
    actual = compute_integrated_gradients(context, (2, 32, 64)).scores
    assert list(context.integral_cache) == [2, 32]
    np.testing.assert_array_equal(actual, compute_integrated_gradients(context, (32,)).scores)


@pytest.mark.parametrize("family", FAMILIES)
def test_lig_matches_captum(tiny_checkpoint, family):
    context = build_context(tiny_checkpoint(family))
    model, batch = context.classifiers[0].module, encode_stock_batch(context)

    def predict_from_ids(token_ids):
        expanded = {name: row.expand(len(token_ids), -1) for name, row in batch.items()}
        return model(**expanded | {"input_ids": token_ids}).logits.softmax(dim=1)

    explainer = LayerIntegratedGradients(predict_from_ids, model.get_input_embeddings())
    attributions = explainer.attribute(batch["input_ids"], get_baseline_ids(context), CLASS_INDEX)
    expected = sum_by_word(context, attributions[0].sum(-1))
    np.testing.assert_allclose(compute_integrated_gradients(context).scores[0], expected, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_conductance_matches_captum_in_every_layer(tiny_checkpoint, family, monkeypatch):
    # A small budget splits the path into several batches.
    monkeypatch.setattr("dissensus.explain.context.GRADIENT_TOKEN_BUDGET", 150)
    context = build_context(tiny_checkpoint(family))
    model = context.classifiers[0].module
    token_types = torch.tensor(context.text.tokens.types).long()
    embedding = model.get_input_embeddings()
    input_embeddings = embedding(encode_stock_batch(context)["input_ids"]).requires_grad_()
    baseline_embeddings = embedding(get_baseline_ids(context))

    def predict_from_embeddings(embeddings):
        expanded_types = token_types.expand(len(embeddings), -1)
        return model(inputs_embeds=embeddings, token_type_ids=expanded_types).logits.softmax(dim=1)

    layer_scores = compute_conductance(context, 21).layer_scores[0, :, 0]
    for layer, actual in zip(model.base_model.encoder.layer, layer_scores, strict=True):
        attributions = LayerConductance(predict_from_embeddings, layer).attribute(
            input_embeddings, baseline_embeddings, CLASS_INDEX, n_steps=20
        )
        expected = attributions[0].sum(-1)
        np.testing.assert_allclose(actual[:-1], sum_by_word(context, expected), atol=1e-6)
        assert actual.sum() == pytest.approx(expected.sum().item(), abs=1e-6)
    assert np.abs(layer_scores[0, :-1]).max() > 1e-4


@pytest.mark.parametrize(
    ("family", "pooled_tokens"),
    [("bert", [0]), ("roberta", [0]), ("llama", [-1]), ("modernbert", ...)],
)
def test_attention_is_that_of_the_pooled_tokens(fetched_checkpoint, family, pooled_tokens):
    context = build_context(fetched_checkpoint(family))
    eager_model = AutoModelForSequenceClassification.from_pretrained(
        fetched_checkpoint(family), attn_implementation="eager"
    )
    attentions = eager_model(**encode_stock_batch(context), output_attentions=True).attentions
    layer, head = 1, 2
    expected = sum_by_word(context, attentions[layer][0, head][pooled_tokens].mean(dim=0))
    actual = compute_attention(context).layer_scores[0, layer, head, :-1]
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert context.classifiers[0].module.config._attn_implementation == "sdpa"


@pytest.mark.parametrize("word_count", [1, 6, 30, 120])
def test_lime_error_is_comparable_to_the_sampling_error_of_the_lime_package(word_count):
    weights = np.random.default_rng(word_count).normal(size=word_count) * min(1, 30 / word_count)

    def compute_target(masks):
        return expit(masks @ weights + 2 * masks[:, 0] * masks[:, -1] - masks.mean(axis=1) ** 2)

    context = build_fake_context(word_count, compute_target)

    def predict_texts(texts):
        masks = np.array([np.isin(context.text.words, text.split()) for text in texts])
        return context.evaluate_masks(masks)

    explainer = LimeTextExplainer(bow=False, feature_selection="none", random_state=0)
    text = " ".join(context.text.words)
    fits = [explainer.explain_instance(text, predict_texts, [0]).as_map()[0] for _ in range(8)]
    package_scores = np.array([[weight for _, weight in sorted(fit)] for fit in fits])
    package_error = np.linalg.norm(package_scores.std(axis=0, ddof=1))
    error = np.linalg.norm(compute_lime(context, 1000).scores[0] - package_scores.mean(axis=0))
    assert error <= 1.2 * package_error + 1e-6


@pytest.mark.parametrize("word_count", [1, 2, 12])
def test_shap_recovers_the_weights_of_a_linear_function(word_count):
    weights = np.linspace(-1, 2, word_count)
    context = build_fake_context(word_count, lambda masks: masks @ weights)
    np.testing.assert_allclose(compute_shap(context, 500).scores[0], weights)


def test_shap_class_scores_are_independent_of_the_entropy_target(tiny_checkpoint):
    context = build_context(tiny_checkpoint("roberta"), text="the report \x1f is late and " * 6)
    expected = compute_shap(replace(context, explains_entropy=False), 100).scores[0]
    np.testing.assert_allclose(compute_shap(context, 100).scores[0], expected, atol=1e-6)


def test_shap_in_bf16_sums_to_the_float32_prediction(tiny_checkpoint):
    context = build_context(tiny_checkpoint())
    shap = compute_shap(replace(context, bf16=True), 100)
    expected = context.evaluate_masks(np.ones((1, context.word_count)))[0]
    np.testing.assert_allclose(shap.baseline_values + shap.scores.sum(axis=1), expected, atol=1e-9)


def test_faithfulness_matches_a_worked_example():
    # The top fractions of ten words are 1, 1, 1, 2 and 5 words.
    context = build_fake_context(10, lambda masks: 0.6 * masks[:, 0] + 0.3 * masks[:, 1])
    correct_ranking = compute_faithfulness(context, -np.arange(10.0)[None], 0)
    assert correct_ranking == pytest.approx({"comprehensiveness": 3.6 / 5, "sufficiency": 0.9 / 5})
    reversed_ranking = compute_faithfulness(context, np.arange(10.0)[None], 0)
    assert reversed_ranking == pytest.approx({"comprehensiveness": 0, "sufficiency": 0.9})
