"""Chunking, the local backends, the cache and the scores."""

from dataclasses import replace

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from sklearn.metrics.pairwise import cosine_similarity
from transformers import AutoModel, AutoTokenizer, BartForConditionalGeneration

from dissensus.config import SummarizationConfig
from dissensus.config.loading import load_config
from dissensus.errors import UserError
from dissensus.models.pretrained import fetch_pretrained
from dissensus.summaries import extractive, seq2seq
from dissensus.summaries.bertscore import compute_bert_scores
from dissensus.summaries.cache import build_cache_recipe, compute_cache_key
from dissensus.summaries.chunking import (
    count_tokens,
    load_token_counter,
    split_into_chunks,
    split_sentences,
    truncate_to_budget,
)
from dissensus.summaries.records import Document
from dissensus.summaries.run import RuntimeOptions, summarize_items
from dissensus.summaries.scores import compute_rouge_l, score_summaries
from helpers.summarizer import generate_document, save_tiny_summarizer

CPU = torch.device("cpu")
LAST_SENTENCE = "Zebras quietly object."


@pytest.fixture(scope="module")
def models_directory(tiny_checkpoint, tmp_path_factory):
    directory = tmp_path_factory.mktemp("fetched")
    save_tiny_summarizer(directory / "bart")
    fetch_pretrained(str(directory / "bart"), None, directory / "summarizer", "summarizer")
    fetch_pretrained(str(tiny_checkpoint("roberta")), None, directory / "roberta", "tokenizer")
    fetch_pretrained(str(tiny_checkpoint()), None, directory / "bert")
    return directory


@pytest.fixture
def runtime_options(models_directory, tmp_path):
    return RuntimeOptions(
        tmp_path / "cache", models_directory / "bert", models_directory / "summarizer", "cpu"
    )


@pytest.fixture(scope="module")
def counter(models_directory):
    return load_token_counter(models_directory / "bert")


def build_items(*texts, prefix=""):
    ids = [f"item {index}" for index in range(len(texts))]
    return pd.DataFrame({"item_id": ids, "text": texts, "prefix": prefix})


def remove_whitespace(text):
    return "".join(text.split())


def load_summarization_config(summarize):
    config = load_config(overrides={"datasets": {"example": {"summarize": summarize}}})
    return config.datasets["example"].summarize


@pytest.mark.parametrize(
    ("user_config", "message"),
    [
        ({"backend": "extractive", "checkpoint": "t5"}, "'checkpoint' is not valid with"),
        ({"backend": "endpoint", "model": "m"}, "requires 'url'"),
        ({"backend": "column"}, "requires 'column'"),
        ({"backend": "extractive", "threshold": 10}, "Lower the budget"),
        ({"backend": "extractive", "budgt": 10}, "summarize.budgt: unknown key"),
        ({"backend": "endpoint", "model": "m", "url": "http://a:SECRET@localhost"}, "no password"),
        ({"backend": "endpoint", "model": "m", "url": "http://localhost?k=SECRET"}, "no password"),
        ({"backend": "endpoint", "key_variable": "sk-SECRET"}, "name of an environment variable"),
        ("extractive", "or the word off"),
    ],
)
def test_invalid_config_fails_without_quoting_a_secret(user_config, message):
    with pytest.raises(UserError, match=message) as error_info:
        load_summarization_config(user_config)
    assert "SECRET" not in str(error_info.value)


@pytest.mark.parametrize("word", ["off", "false", False])
def test_summarization_can_be_disabled(word):
    assert load_summarization_config(word) is None


def test_sentences_split_at_punctuation_and_newlines_but_not_at_titles_or_decimals():
    sentences = ["Dr. J. Doe paid 3.5 euros.", '"Why?"', "a heading", "你好。", "再见"]
    assert split_sentences("{} {} {}\n{}{}".format(*sentences)) == sentences


@pytest.mark.parametrize("family", ["bert", "roberta"])
@given(
    words=st.lists(
        st.sampled_from(["the", " ", " ", ". ", "\n", "é", "你", "🙂", "<s>", "x" * 150])
    ),
    max_tokens=st.integers(4, 40),
)
def test_chunks_are_within_the_limit_and_cover_the_text(
    models_directory, family, words, max_tokens
):
    counter, text = load_token_counter(models_directory / family), "".join(words)
    chunks = list(split_into_chunks(counter, text, max_tokens))
    assert all(chunks)
    # A character cannot be split, and an emoji's name can exceed so small a limit.
    assert all(count_tokens(counter, chunk) <= max_tokens for chunk in chunks if len(chunk) > 1)
    assert remove_whitespace("".join(chunks)) == remove_whitespace(text)


def test_truncation_keeps_whole_sentences_and_chunks_are_balanced(counter):
    text = generate_document(20)
    max_tokens = count_tokens(counter, text) - 1
    assert truncate_to_budget(counter, text, max_tokens) == " ".join(split_sentences(text)[:-1])
    chunks = split_into_chunks(counter, text, max_tokens)
    assert min(count_tokens(counter, chunk) for chunk in chunks) > max_tokens // 3


def extract_summary(counter, text, query, budget=120):
    [(_, summary)] = extractive.summarize_documents([Document(text, query)], counter, budget)
    assert 0 < count_tokens(counter, summary) <= budget
    return summary


def test_extractive_selects_the_query_match_and_preserves_order(counter):
    text = f"{generate_document(40)} {LAST_SENTENCE}"
    summary = extract_summary(counter, text, "Do the zebras mind?", budget=200)
    offsets = [text.index(sentence) for sentence in split_sentences(summary)]
    assert summary.endswith(LAST_SENTENCE) and len(offsets) > 1 and offsets == sorted(offsets)


def test_extractive_without_query_selects_a_central_sentence(counter):
    central_sentences = [
        "Bridge tolls rise.",
        "Bridge tolls anger drivers.",
        "Drivers avoid the bridge.",
    ]
    text = " ".join(["Accept cookies.", *central_sentences, "Subscribe now."])
    assert extract_summary(counter, text, "", budget=26) in central_sentences


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("one two three " * 200 + "zebras", "zebras"),
        ("天气很好" * 200 + "斑马", "斑马"),
        ("-" * 900, ""),
    ],
    ids=["words", "no spaces", "no letters"],
)
def test_extractive_handles_text_without_sentence_boundaries(counter, text, query):
    assert query in extract_summary(counter, text, query)


def test_seq2seq_passes_every_chunk_to_the_model_in_batches(
    runtime_options, models_directory, monkeypatch
):
    batches, original_generate = [], BartForConditionalGeneration.generate

    def generate_and_record(model, **inputs):
        batches.append(inputs["input_ids"].tolist())
        return original_generate(model, **inputs)

    monkeypatch.setattr(BartForConditionalGeneration, "generate", generate_and_record)
    text = f"{generate_document(12)} {LAST_SENTENCE}"
    summaries = summarize_items(
        build_items(text, "Short."),
        SummarizationConfig(backend="seq2seq", budget=20),
        runtime_options,
    )
    tokenizer = load_token_counter(models_directory / "summarizer")
    model_inputs = tokenizer.decode_batch([row for batch in batches for row in batch])
    assert remove_whitespace("".join(model_inputs)).startswith(remove_whitespace(text))
    assert len(batches[0]) == 4
    assert summaries["item_id"].tolist() == ["item 0"]
    assert 0 < summaries["summary_tokens"][0] <= 20 and not summaries["trimmed"][0]


def test_chunk_summaries_are_merged_round_robin(counter):
    def summarize_batch(texts):
        return [f"{text}. More on {text}." for text in texts]

    settings = SummarizationConfig(
        backend="seq2seq", budget=count_tokens(counter, "aa. More on aa. bb. cc.")
    )
    results = seq2seq.summarize_in_chunks(
        [Document("aa bb cc")], str.split, summarize_batch, counter, settings
    )
    assert [summary for _, summary in results] == ["aa. More on aa. bb. cc."]


def test_beam_cache_gives_the_same_summaries_as_the_stock_cache(
    runtime_options, tmp_path, monkeypatch
):
    items = build_items(*(generate_document(3, seed) for seed in range(4)))
    settings = SummarizationConfig(backend="seq2seq", budget=60, beams=4, precision="fp32")
    optimized = summarize_items(items, settings, runtime_options)
    monkeypatch.delattr(seq2seq._BeamCache, "reorder_cache")
    reference = summarize_items(
        items, settings, replace(runtime_options, cache_directory=tmp_path / "other")
    )
    assert optimized["summary"].nunique() == 4 and optimized.equals(reference)


def test_generation_without_end_token_fails_and_is_not_cached(runtime_options, monkeypatch):
    original_generate = BartForConditionalGeneration.generate

    def generate_to_max_length(model, **inputs):
        return original_generate(model, **inputs | {"min_length": inputs["max_length"] - 1})

    monkeypatch.setattr(BartForConditionalGeneration, "generate", generate_to_max_length)
    with pytest.raises(UserError, match="'item 0': a chunk's summary was empty or truncated"):
        summarize_items(
            build_items(generate_document(2)),
            SummarizationConfig(backend="seq2seq", budget=20),
            runtime_options,
        )
    assert not runtime_options.cache_directory.exists()


def test_encoder_is_rejected_as_summarizer(tiny_checkpoint, tmp_path):
    with pytest.raises(UserError, match="no encoder-decoder"):
        fetch_pretrained(str(tiny_checkpoint()), None, tmp_path / "fetched", "summarizer")


def test_backend_receives_only_cache_misses(runtime_options, monkeypatch):
    summarized_texts, original_backend = [], extractive.summarize_documents

    def summarize_and_crash_once(documents, *arguments):
        for document, summary in original_backend(documents, *arguments):
            summarized_texts.append(document.text)
            if len(summarized_texts) == 3:
                raise MemoryError
            yield document, summary

    def list_cache_misses(texts, prefix="", **overrides):
        previous_count = len(summarized_texts)
        settings = {"backend": "extractive", "budget": 100} | overrides
        summarize_items(
            build_items(*texts, prefix=prefix), SummarizationConfig(**settings), runtime_options
        )
        return summarized_texts[previous_count:]

    monkeypatch.setattr(extractive, "summarize_documents", summarize_and_crash_once)
    texts = [generate_document(9, seed) for seed in range(4)]
    with pytest.raises(MemoryError):
        list_cache_misses(texts)
    assert list_cache_misses(texts) == texts[2:]
    assert list_cache_misses([*texts[:3], texts[3] + LAST_SENTENCE]) == [texts[3] + LAST_SENTENCE]
    assert list_cache_misses(texts, threshold=101, scorer="another") == []
    assert list_cache_misses(texts, budget=99) == texts
    assert list_cache_misses(texts, prefix="a query") == texts


@pytest.mark.parametrize(
    ("settings", "expected_key"),
    [
        (
            {"backend": "extractive"},
            "90a40162fd5a3c9969c78b2d611faf73d08cc2b5d7b95caffa4e165d98ea47aa",
        ),
        (
            {"backend": "seq2seq"},
            "489c4a95c9ce53395b85a409cf9cf6c07f92affcad4d152c6d01eb5797d0de98",
        ),
        (
            {"backend": "endpoint", "url": "http://localhost:8080/v1", "model": "m"},
            "a3c26854ef2ed68c563167b458be584328fb357eaf609c579066c6552c809de0",
        ),
    ],
    ids=["extractive", "seq2seq", "endpoint"],
)
def test_cache_keys_equal_those_of_stored_entries(tmp_path, settings, expected_key):
    """Update a key only when its backend's version is raised: users pay for cache misses."""
    for name in ("tokenizer.json", "origin.json"):
        (tmp_path / name).write_text("{}")
    summarizer_directory = tmp_path if settings["backend"] == "seq2seq" else None
    recipe = build_cache_recipe(SummarizationConfig(**settings), tmp_path, summarizer_directory)
    assert compute_cache_key(recipe, Document("Text é.", "query")) == expected_key


def test_column_summaries_are_trimmed_and_missing_ones_follow_if_missing(runtime_options):
    items = build_items(*[generate_document(3)] * 3)
    column_summaries = pd.Series(
        ["Fine.", f"{LAST_SENTENCE} {LAST_SENTENCE}", ""], items["item_id"]
    )
    settings = {"backend": "column", "column": "gist", "budget": 30}
    with pytest.raises(UserError, match="'item 2': the column 'gist' is empty"):
        summarize_items(items, SummarizationConfig(**settings), runtime_options, column_summaries)
    summaries = summarize_items(
        items, SummarizationConfig(**settings, if_missing="keep"), runtime_options, column_summaries
    )
    assert summaries[["summary", "trimmed"]].to_numpy().tolist() == [
        ["Fine.", False],
        [LAST_SENTENCE, True],
    ]


def test_bertscore_does_not_truncate_the_source(models_directory, counter):
    source = generate_document(40)
    last_chunk = list(split_into_chunks(counter, source, 126))[-1]
    assert count_tokens(counter, source) > 1024
    pairs = [(source, source), (last_chunk, source), (last_chunk, source.removesuffix(last_chunk))]
    identical, with_chunk, without_chunk = compute_bert_scores(
        pairs, models_directory / "bert", None, CPU
    )
    assert identical == pytest.approx((1, 1, 1), abs=1e-5)
    assert with_chunk[0] == pytest.approx(1, abs=1e-5) and with_chunk[1] < 0.999
    assert without_chunk[0] < 0.999


def test_bertscore_uses_the_requested_layer(models_directory):
    model_directory, pair = models_directory / "bert", (LAST_SENTENCE, generate_document(1))
    model, tokenizer = (
        AutoModel.from_pretrained(model_directory),
        AutoTokenizer.from_pretrained(model_directory),
    )
    outputs = [
        model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True) for text in pair
    ]
    summary, source = (output.hidden_states[1][0].detach() for output in outputs)
    expected = cosine_similarity(summary, source).max(axis=1)[1:-1].mean()
    assert next(compute_bert_scores([pair], model_directory, 1, CPU))[0] == pytest.approx(
        expected, abs=1e-5
    )


def test_rouge_equals_rouge_score_on_english_and_supports_other_scripts(runtime_options):
    items = build_items(generate_document(5), "Мост закрыт. " * 60)
    column_summaries = pd.Series([generate_document(1), "Мост закрыт."], items["item_id"])
    summaries = summarize_items(
        items,
        SummarizationConfig(backend="column", column="c", budget=99),
        runtime_options,
        column_summaries,
    )
    scores = score_summaries(items, summaries, runtime_options.tokenizer_directory, None, CPU)
    reference = RougeScorer(["rouge2", "rougeL"]).score(items["text"][0], summaries["summary"][0])
    assert scores["rouge2_recall"][0] == reference["rouge2"].recall < 1
    assert scores["rougeL_f1"][0] == reference["rougeL"].fmeasure
    assert scores["rouge1_precision"][1] == 1
    assert scores["compression"][1] == pytest.approx(1 / 60)


@given(*[st.lists(st.sampled_from("abcde"), max_size=90).map(" ".join)] * 2)
def test_rouge_l_equals_rouge_score(summary, source):
    expected = RougeScorer(["rougeL"]).score(source, summary)["rougeL"]
    assert compute_rouge_l(summary, source) == expected
