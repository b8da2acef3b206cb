"""Families that need an adaptation, and those that `fetch_pretrained` refuses."""

import shutil

import numpy as np
import pytest
import sentencepiece
import torch
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM

from dissensus.config import ExplanationConfig
from dissensus.errors import UserError
from dissensus.explain.run import explain_runs
from dissensus.models.pretrained import fetch_pretrained
from helpers.models import SHAPE
from unit.training.fixtures import CPU, build_items, load_classifier, train_example_run


@pytest.fixture
def save_checkpoint(tiny_checkpoint, tmp_path):
    """Return a function that saves a family's tiny model beside BERT's tiny tokenizer."""

    def save_model(family, model_class=AutoModel, **options):
        directory = shutil.copytree(tiny_checkpoint(), tmp_path / "source")
        shape = SHAPE | {"vocab_size": 600, "pad_token_id": 0, "max_position_embeddings": 128}
        model = model_class.from_config(AutoConfig.for_model(family, **shape | options))
        model.save_pretrained(directory)
        return model

    return save_model


def fetch_source(directory):
    return fetch_pretrained(str(directory / "source"), None, directory / "fetched")


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("deberta", {}),
        ("big_bird", {"block_size": 4, "num_random_blocks": 1}),
        ("longformer", {"attention_window": 8}),
    ],
)
def test_family_trains_in_bf16_at_its_full_length(save_checkpoint, tmp_path, family, options):
    save_checkpoint(family, **options)
    fetch_source(tmp_path)
    classifier = load_classifier(tmp_path / "fetched", max_length=512)
    inputs = classifier.tokenize_items(build_items(["report " * 200, "report " * 50]))
    classifier.module.train()
    classifier.compute_logits(inputs, bf16=True).sum().backward()
    gradient = classifier.module.get_input_embeddings().weight.grad
    assert gradient.isfinite().all() and gradient.any()
    classifier.module.eval()
    weights = classifier.compute_pooled_attention(inputs[1])
    np.testing.assert_allclose(weights.sum(dim=2), np.ones((2, 4)), atol=1e-5)


@pytest.mark.slow
def test_longformer_is_explained_without_gradients(save_checkpoint, tmp_path, caplog):
    save_checkpoint("longformer", attention_window=8)
    fetch_source(tmp_path)
    items, paths = train_example_run(tmp_path / "fetched", "multi_perspective", tmp_path)
    config = ExplanationConfig(items=1, lime_samples=50, shap_evaluations=50)
    methods = explain_runs([paths.directory], items, config, [], CPU).methods
    assert set(methods) == {"lime", "shap", "attention"}
    assert "Skipped the method lig" in caplog.text


@pytest.mark.parametrize(("model_class", "version"), [(AutoModelForMaskedLM, 2), (AutoModel, 1)])
def test_modernbert_keeps_a_pretrained_head(save_checkpoint, tmp_path, model_class, version):
    pretrained = save_checkpoint("modernbert", model_class)
    assert fetch_source(tmp_path) == version
    classifier = load_classifier(tmp_path / "fetched")
    states = []
    for seed in range(2):
        torch.manual_seed(seed)
        classifier.reset_head()
        states.append({key: value.clone() for key, value in classifier.module.state_dict().items()})
    assert not torch.equal(states[0]["classifier.weight"], states[1]["classifier.weight"])
    if model_class is AutoModelForMaskedLM:
        assert torch.equal(states[1]["head.dense.weight"], pretrained.head.dense.weight)
    else:
        assert not torch.equal(states[0]["head.dense.weight"], states[1]["head.dense.weight"])


def test_deberta_v3_loads_from_a_sentencepiece_file(save_checkpoint, tmp_path):
    save_checkpoint("deberta-v2")
    for path in (tmp_path / "source").glob("tokenizer*"):
        path.unlink()
    special_pieces = {"pad": "[PAD]", "bos": "[CLS]", "eos": "[SEP]", "unk": "[UNK]"}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the report is late", "the budget is fine"] * 9),
        model_prefix=tmp_path / "source/spm",
        hard_vocab_limit=False,
        **{f"{name}_id": index for index, name in enumerate(special_pieces)},
        **{f"{name}_piece": piece for name, piece in special_pieces.items()},
    )
    fetch_source(tmp_path)
    (tokens,) = load_classifier(tmp_path / "fetched").tokenize_items(build_items(["the budget"]))
    expected = sentencepiece.SentencePieceProcessor(str(tmp_path / "source/spm.model"))
    assert tokens.ids.tolist() == expected.encode("the budget", add_bos=True, add_eos=True)


@pytest.mark.parametrize("family", ["gemma3", "clip", "vit"])
def test_multimodal_model_is_refused_before_its_weights_are_read(tmp_path, family):
    AutoConfig.for_model(family).save_pretrained(tmp_path / "source")
    with pytest.raises(UserError, match=f"of the type {family}, which is not supported"):
        fetch_source(tmp_path)


def test_model_that_fails_a_trial_step_is_refused(save_checkpoint, tmp_path):
    save_checkpoint("xmod")
    with pytest.raises(UserError, match=r"fails a trial step \(ValueError: Input language unknown"):
        fetch_source(tmp_path)
    assert not (tmp_path / "fetched").exists()
