"""Normal forms, under which different spellings of one value are equal."""

import re
import unicodedata
from decimal import Decimal

NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|\.[0-9]+)(e[+-]?[0-9]{1,2})?")


def normalize_whitespace(text: str) -> str:
    """Return `text` in NFC, with single spaces between its words."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def normalize_key(text: str) -> str:
    """Return `normalize_whitespace(text)` in lower case, without zero-width characters."""
    return normalize_whitespace(text.replace("\ufeff", "").replace("\u200b", "")).lower()


def parse_number(text: str) -> Decimal | None:
    text = normalize_key(text).replace("−", "-")
    return Decimal(text.replace(",", ".")) if NUMBER.fullmatch(text) else None


def normalize_label(text: str) -> str:
    """Return the label's normal form: 'Toxic ' is 'toxic', and '1.0' and '+1' are '1'."""
    text = unicodedata.normalize("NFKC", text)  # full-width letters and digits
    number = parse_number(text)
    # Adding zero turns -0 into 0.
    return normalize_key(text) if number is None else format(number.normalize() + 0, "f")


def normalize_category(text: str) -> str:
    """Return the normal form of a slice or trait: '30.0' is '30', and '3.10' is not '3.1'."""
    return re.sub(r"^(-?[0-9]+)[.,]00?$", r"\1", normalize_key(unicodedata.normalize("NFKC", text)))
