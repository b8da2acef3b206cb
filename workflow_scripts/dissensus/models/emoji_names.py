"""Replacing the emoji that a tokenizer lacks with their English names.

WordPiece turns a whole word into one unknown token if one character is unknown, as in "job🙄".
The replacements are the first step of the tokenizer's normalizer. They are therefore saved with
each trained model, apply in plain transformers, and keep the offsets into the original text.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import emoji
import numpy as np
import pandas as pd
import regex
import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import NormalizerSpec  # type: ignore[attr-defined]
from tokenizers import normalizers
from transformers import PreTrainedTokenizerBase

from dissensus.models.inputs import EMOJI_NAMES_KEY, encode_items

SYMBOL = regex.compile(r"[[\p{So}\p{Emoji}]--\p{ASCII}]", regex.V1)
# The variation selectors, the joiner and the keycap, which only modify an emoji.
MODIFIERS = "\ufe0e\ufe0f\u200d\u20e3"
FIRST_FLAG_LETTER = 0x1F1E6  # a flag is a pair of the 26 regional indicators


def add_emoji_names(tokenizer: PreTrainedTokenizerBase) -> None:
    """Make `tokenizer` replace the symbols that it lacks, in place."""
    if EMOJI_NAMES_KEY in tokenizer.init_kwargs or not (table := _build_replacements(tokenizer)):
        return
    # A Python tokenizer has no normalizer, so `replace_emoji` applies its table.
    tokenizer.init_kwargs[EMOJI_NAMES_KEY] = True if tokenizer.is_fast else table
    if tokenizer.is_fast:
        # One lookup in a trie per character. A `Replace` for each would be a thousand passes.
        sentencepiece.set_min_log_level(2)
        rules = sentencepiece.SentencePieceNormalizer(norm_map=list(table.items()))
        trie = NormalizerSpec.FromString(rules.serialized_normalizer_spec()).precompiled_charsmap
        backend = tokenizer.backend_tokenizer
        original_steps = [] if backend.normalizer is None else [backend.normalizer]
        backend.normalizer = normalizers.Sequence([normalizers.Precompiled(trie), *original_steps])


def _build_replacements(tokenizer: PreTrainedTokenizerBase) -> dict[str, str]:
    """Return a replacement for each unknown emoji, and for each symbol that hides a word."""
    symbols = [*SYMBOL.findall("".join(map(chr, range(0x20000)))), *MODIFIERS]
    rows = tokenizer([f"a{symbol}" for symbol in symbols], add_special_tokens=False)["input_ids"]
    return {
        symbol: f" {name} "
        for symbol, ids in zip(symbols, rows, strict=True)
        if tokenizer.unk_token_id in ids
        and ((name := _get_name(symbol)) != symbol or len(ids) == 1)
    }


def _get_name(symbol: str) -> str:
    """Return an emoji's CLDR name, '' for a modifier, and any other symbol itself."""
    if symbol in MODIFIERS:
        return ""
    if 0 <= (letter_index := ord(symbol) - FIRST_FLAG_LETTER) < 26:
        return f"flag {chr(ord('A') + letter_index)}"
    return emoji.demojize(symbol, delimiters=("", "")).replace("_", " ")


@contextmanager
def disable_emoji_names(tokenizer: PreTrainedTokenizerBase) -> Iterator[None]:
    """Tokenize as the pretrained tokenizer does, inside the block."""
    original_options = dict(tokenizer.init_kwargs)
    backend = None
    if tokenizer.init_kwargs.pop(EMOJI_NAMES_KEY, None) is True:
        backend = tokenizer.backend_tokenizer
        steps = list(backend.normalizer)
        backend.normalizer = normalizers.Sequence(steps[1:])
    try:
        yield
    finally:
        tokenizer.init_kwargs = original_options
        if backend is not None:
            backend.normalizer = normalizers.Sequence(steps)


def has_named_emoji(
    tokenizer: PreTrainedTokenizerBase, items: pd.DataFrame, max_length: int
) -> bool:
    """Return whether `add_emoji_names` changed the token ids of any of `items`."""
    items = items[~(items["prefix"] + items["text"] + items["context"]).str.isascii()]
    with disable_emoji_names(tokenizer):
        original_inputs = encode_items(tokenizer, items, max_length)
    pairs = zip(original_inputs, encode_items(tokenizer, items, max_length), strict=True)
    return not all(np.array_equal(original.ids, named.ids) for original, named in pairs)
