"""Finds texts that differ only by a retweet marker, URLs, mentions, punctuation or letter case."""

import html
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dissensus.io.text_normalization import normalize_key

# In RE2 syntax, which matches in linear time. URLs and mentions end at the first non-ASCII
# character, since Chinese or Thai text follows them without a space.
MENTION_PATTERN = r"^\W*rt\b:?|(\b(rt|via)[ :]*|\B)(@\w+|[<\[]user[>\]]):?"
URL_PATTERN = r"(https?://|\bwww\.|\b[\w.-]+\.[a-z]{2,3}/)[!-~]*|[<\[]url[>\]]|\b(http)?url\b"
PUNCTUATION_PATTERN = r"[\pP[:punct:] \x{fe0f}]+"
TRUNCATION_PATTERN = rf"(…|\.\.\.)({PUNCTUATION_PATTERN})?$"
TRUNCATED_URL_PATTERN = rf"\bh(t(t(ps?[:/]*)?)?)?{TRUNCATION_PATTERN}"
MIN_TRUNCATED_LENGTH = 50  # characters, without spaces and punctuation


def find_duplicate_clusters(items: pd.DataFrame) -> np.ndarray:
    """Return a cluster index for each item, shared where both `text` and `context` match."""
    text_codes, context_codes = (_encode_texts(items[name]) for name in ("text", "context"))
    return np.asarray(pd.factorize(text_codes * len(items) + context_codes)[0])


def _encode_texts(texts: pd.Series) -> np.ndarray:
    """Return an integer for each text, equal for near-duplicates."""
    codes, unique_texts = pd.factorize(texts)
    keys = pa.array(map(normalize_key, map(html.unescape, unique_texts)), pa.large_string())
    keys = _replace_unless_empty(keys, f"{URL_PATTERN}|{MENTION_PATTERN}", " ")
    is_truncated = pc.match_substring_regex(keys, TRUNCATION_PATTERN)
    keys = _replace_unless_empty(keys, TRUNCATED_URL_PATTERN, "")
    # A separator remains between digits, since 1.5 is not 15.
    keys = _replace_unless_empty(keys, rf"(\d){PUNCTUATION_PATTERN}(\d)", "\\1\t\\2")
    keys = _replace_unless_empty(keys, PUNCTUATION_PATTERN, "").to_pandas()
    is_truncated = np.asarray(is_truncated) & (keys.str.len() >= MIN_TRUNCATED_LENGTH)
    return np.asarray(pd.factorize(_complete_truncated_keys(keys, keys[is_truncated]))[0][codes])


def _replace_unless_empty(keys: pa.Array, pattern: str, replacement: str) -> pa.Array:
    """Replace `pattern`, except in a key that consists of it, or all such keys would match."""
    reduced_keys = pc.utf8_trim(pc.replace_substring_regex(keys, pattern, replacement), " ")
    return pc.if_else(pc.equal(reduced_keys, ""), keys, reduced_keys)


def _complete_truncated_keys(keys: pd.Series, truncated_keys: pd.Series) -> pd.Series:
    """Replace each of `truncated_keys` by the first of `keys` that continues it, if any."""
    prefixes = keys.str[:MIN_TRUNCATED_LENGTH]
    candidates = keys[prefixes.isin(prefixes[truncated_keys.index])]
    truncated_set = set(truncated_keys)
    completions: dict[str, str] = {}
    for successor, key in pairwise(sorted(set(candidates), reverse=True)):
        if key in truncated_set and successor.startswith(key):
            completions[key] = completions.get(successor, successor)
    return keys.mask(keys.isin(completions), candidates.map(completions))
