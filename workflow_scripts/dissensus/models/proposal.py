"""Choosing a built-in model for a corpus from its characters, without a tokenizer."""

import random
from collections.abc import Iterable

import regex

MULTILINGUAL_MODEL = "multilingual-minilm"
BYTE_LEVEL_MODEL = "roberta-base"
SAMPLE_SIZE = 2000
MAX_SAMPLED_LENGTH = 1000
NON_LATIN_LETTER = regex.compile(r"[[\p{L}\p{M}]--[\p{Latin}\p{Common}\p{Inherited}]]", regex.V1)
WORD_WITH_SYMBOL = regex.compile(r"\p{So}\S*")
# Each is below the share at which `readability.py` refuses the default model.
MAX_NON_LATIN_LETTER_SHARE = 0.2
MAX_NON_LATIN_TEXT_SHARE = 0.1
MAX_EMOJI_WORD_SHARE = 0.4


def propose_model(texts: Iterable[str]) -> str | None:
    """Return a built-in model if the default one, which is English, cannot read `texts`."""
    all_texts = sorted(texts)
    sample = random.Random(0).sample(all_texts, min(len(all_texts), SAMPLE_SIZE))
    sample = [text[:MAX_SAMPLED_LENGTH] for text in sample]
    non_latin_count = sum(
        len(NON_LATIN_LETTER.findall(text)) > MAX_NON_LATIN_LETTER_SHARE * len(text)
        for text in sample
    )
    joined = " ".join(sample)
    if non_latin_count > MAX_NON_LATIN_TEXT_SHARE * len(sample) or (
        len(WORD_WITH_SYMBOL.findall(joined)) > MAX_EMOJI_WORD_SHARE * len(joined.split())
    ):
        return MULTILINGUAL_MODEL
    return None
