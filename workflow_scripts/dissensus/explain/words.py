"""Alignment of a model's tokens with the words of the original text, which explainers score."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
import regex
from transformers import PreTrainedTokenizerBase

from dissensus.explain.tables import SPECIAL_TOKEN_INDEX
from dissensus.models.inputs import Tokens, build_first_segments, encode_with_offsets, replace_emoji

# A Chinese or Japanese character, a word, a run of punctuation, or a grapheme such as an emoji.
WORD_PATTERN = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}]\p{M}*"
    r"|[\w--\p{Han}\p{Hiragana}\p{Katakana}]+(?:['’]\p{L}+)*|\p{P}+|(?=\S)\X",
    regex.VERSION1,
)

type Span = tuple[int, int]  # start and end offsets, in characters
type TokenLocation = tuple[int | None, Span]  # the segment's index is None for a special token


@dataclass(frozen=True)
class TokenizedText:
    tokens: Tokens
    word_indices: np.ndarray  # (tokens,): each token's word, or SPECIAL_TOKEN_INDEX
    words: list[str]
    parts: list[str]  # for each word: "prefix", "text" or "context"

    def select_words(self, word_mask: np.ndarray) -> Tokens:
        """Return the special tokens and the tokens of the words at which `word_mask` is true."""
        token_mask = np.append(word_mask, True)[self.word_indices]
        return Tokens(self.tokens.ids[token_mask], self.tokens.types[token_mask])

    def sum_by_word(self, token_scores: np.ndarray) -> np.ndarray:
        """Sum (..., tokens) scores into (..., words + 1), with the special tokens' sum last."""
        return np.asarray(token_scores @ np.eye(len(self.words) + 1)[self.word_indices])


def tokenize_by_word(
    tokenizer: PreTrainedTokenizerBase, items: pd.DataFrame, max_length: int
) -> list[TokenizedText]:
    """Tokenize each row of the columns `prefix`, `text` and `context`, and align it with words."""
    encoded_items = encode_with_offsets(tokenizer, items, max_length)
    segment_pairs = zip(build_first_segments(items), items["context"], strict=True)
    texts = []
    rows = zip(encoded_items, segment_pairs, items["prefix"], strict=True)
    for (tokens, encoding), segments, prefix in rows:
        if encoding is None:
            locations = _locate_tokens(tokenizer, tokens, segments)
        else:
            locations = list(zip(encoding.sequence_ids, encoding.offsets, strict=True))
        texts.append(_align_words(tokens, locations, segments, len(prefix)))
    return texts


def _locate_tokens(
    tokenizer: PreTrainedTokenizerBase, tokens: Tokens, segments: tuple[str, str]
) -> list[TokenLocation]:
    """Replace the offsets that a Python tokenizer lacks, by tokenizing ever longer prefixes."""
    locations: list[TokenLocation] = []
    for segment_index, segment in enumerate(segments):
        preceding_count = len(locations)
        for match in islice(regex.finditer(r"\S+\s*", segment), len(tokens)):
            (prefix,) = replace_emoji(tokenizer, [segment[: match.end()]])
            added_count = preceding_count + len(tokenizer.tokenize(prefix)) - len(locations)
            locations += [(segment_index, match.span())] * added_count
    special_ids = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    remaining, no_location = iter(locations), (None, (0, 0))
    return [no_location if i in special_ids else next(remaining, no_location) for i in tokens.ids]


def _align_words(
    tokens: Tokens, locations: list[TokenLocation], segments: tuple[str, str], prefix_length: int
) -> TokenizedText:
    word_indices = np.full(len(tokens), SPECIAL_TOKEN_INDEX)
    words: list[str] = []
    parts: list[str] = []
    for segment_index, segment in enumerate(segments):
        token_indices = [i for i, (index, _) in enumerate(locations) if index == segment_index]
        word_spans, span_indices = _find_word_spans(
            segment, [locations[i][1] for i in token_indices]
        )
        if word_spans:
            word_indices[token_indices] = len(words) + np.array(span_indices)
        for start, end in word_spans:
            words.append(segment[start:end])
            if segment_index == 1:
                parts.append("context")
            else:
                parts.append("prefix" if start < prefix_length else "text")
    return TokenizedText(tokens, word_indices, words, parts)


def _find_word_spans(text: str, token_spans: list[Span]) -> tuple[list[Span], list[int]]:
    """Return the spans of the words that have tokens, and the index of each token's span.

    Words that share a token are merged. A whitespace token belongs to the preceding word.
    """
    truncated_text = text[: max((end for _, end in token_spans), default=0)]
    span_by_offset = {
        offset: match.span()
        for match in WORD_PATTERN.finditer(truncated_text)
        for offset in range(*match.span())
    }
    word_spans: list[Span] = []
    span_indices = []
    for token_span in token_spans:
        overlapping = [span_by_offset[i] for i in range(*token_span) if i in span_by_offset]
        if overlapping:
            start, end = overlapping[0][0], overlapping[-1][1]
            if word_spans and start < word_spans[-1][1]:
                start, previous_end = word_spans.pop()
                end = max(end, previous_end)
            word_spans.append((start, end))
        span_indices.append(max(len(word_spans) - 1, 0))
    return word_spans, span_indices
