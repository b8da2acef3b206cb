"""Tokenization of an item as the pair (prefix and text, context)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from tokenizers import Encoding
from transformers import BatchEncoding, PretrainedConfig, PreTrainedTokenizerBase

from dissensus.errors import UserError, format_value

# Items per tokenizer call. An `Encoding` takes far more memory than `Tokens`.
TOKENIZATION_CHUNK_SIZE = 2048
# In a tokenizer's config: true if its normalizer names emoji, or a Python tokenizer's table.
EMOJI_NAMES_KEY = "emoji_names"
ROBERTA_LIKE = (
    *("roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "camembert", "mpnet"),
    *("data2vec-text", "esm", "ibert", "longformer", "luke", "markuplm", "xmod"),
)


@dataclass(frozen=True, slots=True)
class Tokens:
    ids: np.ndarray
    types: np.ndarray  # the segment of each token

    def __len__(self) -> int:
        return len(self.ids)


def get_first_position_id(config: PretrainedConfig) -> int:
    """Return 0, or for the RoBERTa family the id after the padding index."""
    if config.model_type in ROBERTA_LIKE:
        return int(config.pad_token_id) + 1
    return 0


def get_max_input_length(config: PretrainedConfig, max_length: int) -> int:
    """Return `max_length`, limited to the number of positions that the model has."""
    position_count: int | None = getattr(config, "max_position_embeddings", None)
    if not position_count:
        return max_length
    return min(max_length, position_count - get_first_position_id(config))


def encode_items(
    tokenizer: PreTrainedTokenizerBase, items: pd.DataFrame, max_length: int
) -> list[Tokens]:
    """Tokenize the columns `prefix`, `text` and `context` to at most `max_length` tokens a row."""
    chunks = (
        items.iloc[start : start + TOKENIZATION_CHUNK_SIZE]
        for start in range(0, len(items), TOKENIZATION_CHUNK_SIZE)
    )
    return [
        tokens
        for chunk in chunks
        for tokens, _ in encode_with_offsets(tokenizer, chunk, max_length)
    ]


def build_first_segments(items: pd.DataFrame) -> list[str]:
    """Join each row's `prefix` and `text`."""
    segments: list[str] = (items["prefix"] + "\n" + items["text"]).str.strip().tolist()
    return segments


def replace_emoji(tokenizer: PreTrainedTokenizerBase, texts: Iterable[str]) -> list[str]:
    """Apply the emoji names of a Python tokenizer. Any other has them in its normalizer."""
    replacements = tokenizer.init_kwargs.get(EMOJI_NAMES_KEY)
    if not isinstance(replacements, dict):
        return list(texts)
    return ["".join(map(replacements.get, text, text)) for text in texts]


def count_separator_tokens(tokenizer: PreTrainedTokenizerBase) -> int:
    """Return how many more special tokens a pair of segments has than a single one."""
    return int(
        tokenizer.num_special_tokens_to_add(pair=True) - tokenizer.num_special_tokens_to_add()
    )


def encode_with_offsets(
    tokenizer: PreTrainedTokenizerBase, items: pd.DataFrame, max_length: int
) -> list[tuple[Tokens, Encoding | None]]:
    """Tokenize as `encode_items` does, and pair each result with its character offsets.

    The context is truncated first. The text is truncated only once no context is left.
    """
    _check_prefix_lengths(tokenizer, items, max_length)
    first_segments = replace_emoji(tokenizer, build_first_segments(items))
    contexts = replace_emoji(tokenizer, items["context"])
    encoded = _unpack_batch(tokenizer(first_segments, truncation=True, max_length=max_length))

    separator_count = count_separator_tokens(tokenizer)
    pair_indices = [
        index
        for index, (tokens, _) in enumerate(encoded)
        if contexts[index] and len(tokens) + separator_count < max_length
    ]
    if pair_indices:
        pairs = tokenizer(
            [first_segments[index] for index in pair_indices],
            [contexts[index] for index in pair_indices],
            truncation="only_second",
            max_length=max_length,
        )
        for index, pair in zip(pair_indices, _unpack_batch(pairs), strict=True):
            encoded[index] = pair
    return encoded


def _unpack_batch(batch: BatchEncoding) -> list[tuple[Tokens, Encoding | None]]:
    id_rows = [np.array(row, np.int32) for row in batch["input_ids"]]
    type_rows = batch.get("token_type_ids") or map(np.zeros_like, id_rows)
    encodings = batch.encodings or [None] * len(id_rows)  # a Python tokenizer has none
    return [
        (Tokens(ids, np.array(types, np.int8)), encoding)
        for ids, types, encoding in zip(id_rows, type_rows, encodings, strict=True)
    ]


def _check_prefix_lengths(
    tokenizer: PreTrainedTokenizerBase, items: pd.DataFrame, max_length: int
) -> None:
    prefixes = items["prefix"].unique().tolist()
    for prefix, ids in zip(prefixes, tokenizer(prefixes)["input_ids"], strict=True):
        if len(ids) + 1 >= max_length:
            raise UserError(
                f"The prefix {format_value(prefix)} takes {len(ids)} of {max_length} tokens and "
                "leaves none for the text. Shorten it, or train with it as `context` or with a "
                "higher `max_length`."
            )
