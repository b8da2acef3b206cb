"""Emoji names, unreadable texts, the proposed model, and saving tokenizers."""

import pytest
from transformers import AutoConfig, AutoModel, AutoTokenizer, BertweetTokenizer

from dissensus.errors import UserError
from dissensus.explain.words import tokenize_by_word
from dissensus.models.emoji_names import has_named_emoji
from dissensus.models.inputs import encode_items
from dissensus.models.pretrained import fetch_pretrained
from dissensus.models.proposal import propose_model
from dissensus.models.readability import check_readability, find_unreadable_items
from dissensus.models.tokenizer_files import load_tokenizer, save_tokenizer
from helpers.models import SHAPE
from unit.training.fixtures import build_items, load_classifier

ENGLISH, CHINESE, THAI = "the report is late", "这份报告太晚了", "รายงานฉบับนี้ช้ามาก a b c d e"


@pytest.fixture(scope="module")
def tokenizer(fetched_checkpoint):
    return load_tokenizer(fetched_checkpoint())


@pytest.fixture(scope="module")
def bertweet_directory(tmp_path_factory):
    """A checkpoint with a Python tokenizer, whose files have a count on each line."""
    directory = tmp_path_factory.mktemp("bertweet")
    letters = [
        f"{letter}{suffix}" for letter in "abcdefghijklmnopqrstuvwxyz" for suffix in ("", "@@")
    ]
    (directory / "vocab.txt").write_text("".join(f"{token} 1\n" for token in [*letters, "the"]))
    (directory / "bpe.codes").write_text("t h 9\nth e</w> 8\n")
    config = AutoConfig.for_model(
        "roberta", vocab_size=64, tokenizer_class="BertweetTokenizer", **SHAPE
    )
    AutoModel.from_config(config).save_pretrained(directory)
    (directory / "tokenizer_config.json").write_text('{"tokenizer_class": "BertweetTokenizer"}')
    return directory


@pytest.mark.parametrize(
    ("text", "equivalent"),
    [
        ("report🙄", "report face with rolling eyes"),
        ("❤️the👍🏽late", "red heart the thumbs up medium skin tone late"),
        ("👩‍💻🇫🇷", "woman laptop flag f flag r"),
        ("report♡the", "report ♡ the"),
    ],
)
def test_trained_model_reads_emoji_by_name_in_plain_transformers(
    fetched_checkpoint, tiny_checkpoint, tmp_path, text, equivalent
):
    load_classifier(fetched_checkpoint()).save_pretrained(tmp_path)
    saved, original = map(AutoTokenizer.from_pretrained, (tmp_path, tiny_checkpoint()))
    assert dict(saved(text, "so")) == dict(original(equivalent, "so"))


def test_model_saved_without_emoji_names_keeps_its_token_ids(tiny_checkpoint):
    classifier = load_classifier(tiny_checkpoint())
    (tokens,) = classifier.tokenize_items(build_items(["report🙄"]))
    assert tokens.ids[1:-1].tolist() == [classifier.tokenizer.unk_token_id]


def test_explained_words_are_those_of_the_original_text(tokenizer):
    (text,) = tokenize_by_word(tokenizer, build_items(["🙄Report👍🏽 late"], "❤️ok"), 128)
    assert text.words == ["🙄", "Report", "👍🏽", "late", "❤️", "ok"]


@pytest.mark.parametrize(
    ("family", "text", "context", "expected"),
    [
        ("bert", "café 中", "", False),
        ("bert", "ok", "👍", True),
        ("bert", "report " * 200 + "👍", "", False),
        ("roberta", "👍", "", False),
    ],
)
def test_changed_token_ids_are_detected(fetched_checkpoint, family, text, context, expected):
    tokenizer = load_tokenizer(fetched_checkpoint(family))
    assert has_named_emoji(tokenizer, build_items([text], context), 128) is expected


def test_unreadable_rows_are_marked(tokenizer):
    items = build_items([ENGLISH, CHINESE, THAI, "👍", f"{ENGLISH} 中", "\u200b"], ENGLISH * 9)
    expected = [False, True, True, False, False, True]
    assert find_unreadable_items(tokenizer, items).tolist() == expected


@pytest.mark.parametrize(
    ("texts", "share"),
    [([CHINESE], "100%"), (["👍 🥰 😀"], "100%"), (["a b c d", THAI], "10%")],
)
def test_unreadable_dataset_is_refused_and_gets_another_model(tokenizer, texts, share):
    with pytest.raises(UserError, match=f"{share} of the tokens are unknown.*multilingual-minilm"):
        check_readability(tokenizer, build_items(texts), "votes", "tiny")
    assert propose_model(texts) == "multilingual-minilm"


def test_few_unreadable_texts_give_a_warning(tokenizer, caplog):
    texts = [f"{ENGLISH} 🙄"] * 19 + [CHINESE]
    check_readability(tokenizer, build_items(texts), "votes", "tiny")
    assert "5.0% of the texts are unreadable" in caplog.text
    assert propose_model(texts) is None


def test_python_tokenizer_keeps_its_ids_through_fetching_and_training(bertweet_directory, tmp_path):
    assert fetch_pretrained(str(bertweet_directory), None, tmp_path / "fetched") == 2
    load_classifier(tmp_path / "fetched").save_pretrained(tmp_path / "trained")
    tokenizer, items = load_tokenizer(tmp_path / "trained"), build_items(["the job👍"], "so the")
    (tokens,) = encode_items(tokenizer, items, 64)
    original = BertweetTokenizer.from_pretrained(bertweet_directory)
    assert original.tokenize("the") == ["the"]
    assert tokens.ids.tolist() == original("the job thumbs up", "so the").input_ids

    (text,) = tokenize_by_word(tokenizer, items, 64)
    assert text.words == ["the", "job👍", "so", "the"]
    assert text.word_indices[[0, 1, 2, -3, -2, -1]].tolist() == [-1, 0, 1, 2, 3, -1]


def test_tokenizer_that_cannot_be_restored_is_refused(bertweet_directory, tmp_path):
    with pytest.raises(UserError, match="other token ids after it is saved"):
        save_tokenizer(load_tokenizer(bertweet_directory), tmp_path / "absent", tmp_path)
