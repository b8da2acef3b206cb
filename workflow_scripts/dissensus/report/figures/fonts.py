"""Font selection and measurement, so that text in any script is drawn legibly and verbatim."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import accumulate

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.textpath import text_to_path

FONT_SIZE = 8  # points
MAIN_FONT = "DejaVu Sans"  # bundled with matplotlib


@contextmanager
def use_figure_style(texts: Iterable[str]) -> Iterator[None]:
    """Replace the user's matplotlibrc by settings with fallback fonts that cover `texts`."""
    fonts = {_find_font(character) for text in texts for character in text}
    fallback_fonts = sorted(font for font in fonts if font and font != MAIN_FONT)
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams["font.family"] = [MAIN_FONT, *fallback_fonts]
        mpl.rcParams["font.size"] = FONT_SIZE
        mpl.rcParams["text.parse_math"] = False  # "$x$" in a corpus is literal text
        mpl.rcParams["pdf.fonttype"] = 42  # publishers reject Type 3 fonts
        mpl.rcParams["axes.linewidth"] = 0.4
        yield


def sanitize_label(text: str, max_length: int = 24) -> str:
    """Truncate `text`, and replace each character that no installed font has by its code point."""
    glyphs = [
        character if _find_font(character) else f"‹U+{ord(character):X}›"
        for character in " ".join(text.split())
    ]
    if sum(map(len, glyphs)) <= max_length:
        return "".join(glyphs)
    glyph_count = sum(end_offset < max_length for end_offset in accumulate(map(len, glyphs)))
    return "".join(glyphs[:glyph_count]) + "…"


def measure_text_width(text: str) -> float:
    """Return the width in inches."""
    font = font_manager.FontProperties(size=FONT_SIZE)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] / 72


def measure_max_width(texts: Iterable[str]) -> float:
    return max(map(measure_text_width, texts), default=0)


@cache
def _find_font(character: str) -> str | None:
    return next((font for font in _list_fonts() if ord(character) in _read_code_points(font)), None)


@cache
def _list_fonts() -> list[str]:
    """Return the names of the installed regular fonts, in order of preference."""
    # Last Resort has a box for every character, and the others map letters to symbols.
    excluded_prefixes = ("Last Resort", "cm", "STIXNon")
    names = {
        font.name
        for font in font_manager.fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400)
        and not font.name.startswith(excluded_prefixes)
    }
    return [MAIN_FONT, *sorted(names, key=lambda name: ("Sans" not in name, name))]


@cache
def _read_code_points(font_name: str) -> frozenset[int]:
    path = font_manager.findfont(font_manager.FontProperties(family=[font_name]))
    return frozenset(font_manager.get_font(path).get_charmap())
