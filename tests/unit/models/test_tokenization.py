"""Truncation and special tokens."""

import numpy as np
import pytest
from transformers import AutoTokenizer

from dissensus.errors import UserError
from dissensus.models.inputs import encode_items
from dissensus.models.pretrained import fetch_pretrained
from dissensus.models.tokenizer_files import load_tokenizer
from unit.training.fixtures import build_items, load_classifier


@pytest.mark.parametrize("family", ["gpt2", "llama", "bloom"])
def test_decoder_segments_end_in_an_eos_token_that_is_not_padding(
    fetched_checkpoint, family, tmp_path
):
    fetch_pretrained(str(fetched_checkpoint(family)), None, tmp_path / "fetched_twice")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "fetched_twice")
    eos = tokenizer.eos_token
    (tokens,) = encode_items(tokenizer, build_items(["ok"], "so"), 128)
    assert tokenizer.decode(tokens.ids) == f"ok{eos}so{eos}"
    assert tokenizer.pad_token not in (None, eos)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_input_length_is_limited_to_the_models_positions(tiny_checkpoint, family):
    classifier = load_classifier(tiny_checkpoint(family), max_length=512)
    inputs = classifier.tokenize_items(build_items(["report " * 600]))
    assert len(inputs[0]) == 128
    assert np.isfinite(classifier.predict_probabilities(inputs)).all()


@pytest.mark.parametrize("family", ["bert", "roberta"])
@pytest.mark.parametrize("word_count", range(1, 24))
def test_truncation_removes_context_then_text_and_never_the_prefix(
    tiny_checkpoint, family, word_count
):
    tokenizer = load_tokenizer(tiny_checkpoint(family))
    text, context = "the" + " report" * word_count, "the" + " budget" * 50
    tokens, without_context = encode_items(
        tokenizer, build_items([text, text], [context, ""], "sales"), 20
    )
    decoded = tokenizer.decode(tokens.ids, skip_special_tokens=True)
    assert len(tokens) <= 20
    assert decoded.startswith("sales")
    expected_count = tokenizer.decode(without_context.ids).count("report")
    assert decoded.count("report") == expected_count >= min(word_count, 12)
    assert "budget" in decoded or word_count > 8


def test_prefix_that_fills_max_length_is_rejected(tiny_checkpoint):
    items = build_items(["ok"], prefix="report " * 30)
    with pytest.raises(UserError, match="leaves none for the text"):
        encode_items(load_tokenizer(tiny_checkpoint()), items, 16)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_special_tokens_in_a_text_are_tokenized_as_text(fetched_checkpoint, family):
    tokenizer = load_tokenizer(fetched_checkpoint(family))
    (tokens,) = encode_items(tokenizer, build_items(["a [SEP] [PAD] </s> <pad> b"]), 128)
    assert not {tokenizer.sep_token_id, tokenizer.pad_token_id} & set(tokens.ids[1:-1].tolist())
