"""Token counting, and splitting or truncating text at sentence and word boundaries."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from tokenizers import Tokenizer

SENTENCE_END = re.compile(
    r"""
    (?<!\b[A-Z]) (?<!\b[DMJS]r) (?<!\bMs) (?<!\bMrs) (?<!\bSt) (?<!\bvs) (?<!\be\.g) (?<!\bi\.e)
    [.!?…؟।] ["'”’»)\]]* (?=\s|$)
    | [。！？] [」』”]*
    | \n
    """,
    re.VERBOSE,
)
WHITESPACE = re.compile(r"\s")
# An upper bound on the mean, which avoids tokenizing the whole of a long text for each chunk.
MAX_CHARACTERS_PER_TOKEN = 16


def load_token_counter(model_directory: Path) -> Tokenizer:
    """Load a fetched model's tokenizer without importing transformers, which takes seconds."""
    counter = Tokenizer.from_file(str(model_directory / "tokenizer.json"))
    counter.no_truncation()
    counter.no_padding()
    counter.encode_special_tokens = True  # a literal <s> is ordinary text, as it is in training
    return counter


def count_tokens(counter: Tokenizer, text: str) -> int:
    return len(counter.encode(text, add_special_tokens=False))


def split_sentences(text: str) -> list[str]:
    offsets = [0, *(match.end() for match in SENTENCE_END.finditer(text)), len(text)]
    return [sentence for start, end in pairwise(offsets) if (sentence := text[start:end].strip())]


def drop_unfinished_sentence(text: str) -> str:
    return text[: max((match.end() for match in SENTENCE_END.finditer(text)), default=0)].strip()


def truncate_to_budget(counter: Tokenizer, text: str, token_budget: int) -> str:
    """Return a prefix of the stripped `text` within `token_budget`: sentences, or else words."""
    end = min(len(text), token_budget * MAX_CHARACTERS_PER_TOKEN)
    while True:
        if end < len(text):
            end = _find_last_boundary(text, end)
        prefix = text[:end].rstrip()
        offsets = counter.encode(prefix, add_special_tokens=False).offsets
        if len(offsets) <= token_budget or end == 1:
            return prefix
        # Count again, since a truncated text can be tokenized differently.
        end = max(1, min(end - 1, offsets[token_budget][0]))


def _find_last_boundary(text: str, end: int) -> int:
    """Return the last sentence end in [end / 2, end], or else the last space, or else `end`."""
    # One more character, so that the point in 3.5 does not match as a sentence end.
    sentence_ends = [match.end() for match in SENTENCE_END.finditer(text, end // 2, end + 1)]
    spaces = [match.start() for match in WHITESPACE.finditer(text, end // 2, end + 1)]
    return max([offset for offset in sentence_ends if offset <= end] or spaces or [end])


def split_into_chunks(counter: Tokenizer, text: str, max_tokens: int) -> Iterator[str]:
    """Yield all of `text` in chunks of about equal length, each of at most `max_tokens`."""
    remainder, remaining_tokens = text.strip(), count_tokens(counter, text)
    while remainder:
        # The running count drifts by about one token at each split.
        if remaining_tokens < 2 * max_tokens:
            remaining_tokens = count_tokens(counter, remainder)
        if remaining_tokens <= max_tokens:
            yield remainder
            return
        # Equal lengths avoid a very short last chunk, on which a summarizer hallucinates.
        chunk_count = math.ceil(remaining_tokens / max_tokens)
        chunk = truncate_to_budget(counter, remainder, math.ceil(remaining_tokens / chunk_count))
        yield chunk
        remainder = remainder[len(chunk) :].lstrip()
        remaining_tokens -= count_tokens(counter, chunk)


def join_within_budget(
    counter: Tokenizer, segments: list[str], ranked_indices: list[int], token_budget: int
) -> str:
    """Select `segments` greedily by `ranked_indices`, and join them in their original order."""
    selected_indices: list[int] = []
    total_tokens = 0
    for index in ranked_indices:
        token_count = count_tokens(counter, " " + segments[index])
        if total_tokens + token_count <= token_budget:
            selected_indices.append(index)
            total_tokens += token_count
    # Without a leading space, the first segment can have one or two more tokens.
    while selected_indices:
        joined = " ".join(segments[index] for index in sorted(selected_indices))
        if count_tokens(counter, joined) <= token_budget:
            return joined
        selected_indices.pop()
    return truncate_to_budget(counter, segments[ranked_indices[0]], token_budget)
