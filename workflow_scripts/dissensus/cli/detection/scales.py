"""Recognizes a rating scale in a set of class names, numeric or verbal."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from dissensus.io.text_normalization import normalize_key, parse_number

MAX_FILLED_POINTS = 11  # up to this length, a scale of integers includes its unused points
LIKERT_RANGES = {(1, 5), (1, 7), (-2, 2), (-3, 3)}
# A number before or after a description, as in "1 - never", "very (5)" and "scale_3".
NUMBERED_POINT = re.compile(r"\(?(-?\d+)(?:\W.*)?|\D*?[ _(]+(-?\d+)\)?")
# Each line is a scale in ascending order. A slash separates synonyms.
VERBAL_SCALES = """
never, almost never/very rarely, rarely/seldom, occasionally, sometimes, about half the time, \
often/frequently, very often/very frequently, usually/most of the time, almost always, always
none, very low, low, medium/moderate/mid, high, very high
none, minimal, slight, mild/minor, moderate, major/strong, severe, very severe/extreme
terrible/awful, very bad/very poor, bad/poor, below average, fair/average/ok/okay/neutral/\
acceptable, above average, good, very good/great, excellent/perfect
very easy, easy, neutral/medium/moderate, difficult/hard, very difficult/very hard
much worse, worse, slightly worse/somewhat worse, same/the same/about the same, \
slightly better/somewhat better, better, much better
definitely no/definitely not, probably no/probably not, maybe/might or might not/neutral/unsure, \
probably/probably yes, definitely/definitely yes
none at all/not at all, a little/a little bit, somewhat, a moderate amount/moderately, \
quite a bit, a lot/very much, a great deal/extremely
"""
# Adverbs of degree, in ascending order. The empty one is an adjective without an adverb.
DEGREES = "not at all/not/non, not very/not so, slightly/a little/a bit/mildly, somewhat, "
DEGREES += "moderately/fairly/rather, mostly, , quite, very/highly, "
DEGREES += "strongly/extremely/severely/completely/totally"
NEGATION_PREFIXES = ("dis", "un", "in", "im", "ir")
MIDPOINT = re.compile(r"neutral|undecided|neither .* nor .*")


class Scale(NamedTuple):
    points: list[str]  # ascending
    is_certain: bool  # false if the names could also be codes of unordered classes


def find_scale(class_names: Sequence[str], min_point_count: int = 3) -> Scale | None:
    """Return the scale that has all of `class_names` as its points, or None."""
    if len(class_names) < min_point_count:
        return None
    numbers = {name: number for name in class_names if (number := parse_number(name)) is not None}
    if len(numbers) == len(class_names):
        return _build_numeric_scale(numbers)
    keys = {name: re.sub(r"[\s_-]+", " ", normalize_key(name)) for name in class_names}
    rankings = [
        *({name: _find_rank(key, scale) for name, key in keys.items()} for scale in _list_scales()),
        _rank_by_degree(keys),
        {name: _parse_point_number(name) for name in class_names},
    ]
    for ranking in rankings:
        ranks = {rank: name for name, rank in ranking.items() if rank is not None}
        if len(ranks) == len(class_names):
            # Sentiment is often annotated as three unordered classes, and "class 1" is a code.
            is_certain = set(keys.values()) != {"negative", "neutral", "positive"} and (
                ranking is not rankings[-1] or (min(ranks), max(ranks)) in LIKERT_RANGES
            )
            return Scale([ranks[rank] for rank in sorted(ranks)], is_certain)
    return None


def _build_numeric_scale(numbers: Mapping[str, Decimal]) -> Scale | None:
    names = {number: name for name, number in numbers.items()}
    points = sorted(names)
    if any(point != int(point) for point in points):
        return Scale([names[point] for point in points], True)
    # A distant first or last value, such as 99, is a code for a missing vote.
    steps = [high - low for low, high in pairwise(points)]
    if len(steps) > 1 and (steps[-1] > 3 * max(steps[:-1]) or steps[0] > 3 * max(steps[1:])):
        return None
    if points[:2] == [-1, 1] and min(steps) == 1:
        return None
    first, last = int(points[0]), int(points[-1])
    if last - first < MAX_FILLED_POINTS and min(steps) == 1:
        points = [Decimal(point) for point in range(first, last + 1)]
    return Scale([names.get(point, str(point)) for point in points], (first, last) in LIKERT_RANGES)


def _list_scales() -> list[str]:
    return VERBAL_SCALES.strip().splitlines()


def _find_rank(phrase: str, scale: str) -> int | None:
    """Return the index of the point of `scale` that has `phrase` among its synonyms."""
    points = [point.strip().split("/") for point in scale.split(",")]
    return next((index for index, synonyms in enumerate(points) if phrase in synonyms), None)


def _rank_by_degree(keys: Mapping[str, str]) -> dict[str, int | None]:
    """Rank degrees of one adjective and of its antonym, such as "strongly disagree"."""
    ranks: dict[str, int | None] = {name: 0 for name, key in keys.items() if MIDPOINT.match(key)}
    phrases = {name: _split_degree(key) for name, key in keys.items() if name not in ranks}
    adjectives = {adjective for _, adjective in phrases.values()} - {""}
    antonyms = {prefix + adjective for adjective in adjectives for prefix in NEGATION_PREFIXES}
    antonyms |= {"negative"} if "positive" in adjectives else set()
    if len(adjectives - antonyms) > 1:
        return {}
    is_bipolar = not adjectives.isdisjoint(antonyms)
    for name, (degree, adjective) in phrases.items():
        # Without an antonym, "not rude" is the lowest point, and so below a midpoint.
        rank = degree + 1 if is_bipolar or degree > 1 else degree - 2
        ranks[name] = -rank if adjective in antonyms else rank
    return ranks


def _split_degree(phrase: str) -> tuple[int, str]:
    """Return the rank of the longest adverb of degree at either end of `phrase`, and the rest."""
    words = phrase.split()
    for length in range(len(words), 0, -1):
        for adverb, rest in ((words[:length], words[length:]), (words[-length:], words[:-length])):
            if (rank := _find_rank(" ".join(adverb), DEGREES)) is not None:
                return rank, " ".join(rest)
    return _find_rank("", DEGREES) or 0, phrase


def _parse_point_number(name: str) -> int | None:
    match = NUMBERED_POINT.fullmatch(name)
    return int(match[1] or match[2]) if match else None
