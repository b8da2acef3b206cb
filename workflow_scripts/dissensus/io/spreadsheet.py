"""Tables as CSV, in which a class or a slice that is named =SUM(A1) stays text."""

import re
from pathlib import Path

import pandas as pd

from dissensus.io.storage import write_text

TEXT_COLUMNS = ["dataset", "model", "baseline", "by", "group", "class", "majority", "predicted"]
FORMULA_START = re.compile(r"[' ]*[=+\-@\t\r\n]")
NUMBER = r"[+-]?((\d[\d.,'\u00a0\u202f ]*|[.,]\d+)(e[+-]?\d+)?( ?%)?|inf(inity)?)"
# A number as a locale or a table formats it: -1,234.5, -3%, -0.1 ± 0.2 †, or -0.1 [-0.3, 0.1].
FORMATTED_NUMBER = re.compile(
    rf"{NUMBER}( (± {NUMBER}|[\[(]{NUMBER}(,| to) {NUMBER}[\])]|to {NUMBER}))?( ?[†‡])*",
    re.IGNORECASE,
)
MAX_NUMBER_LENGTH = 100  # bounds the backtracking of `FORMATTED_NUMBER`


def write_csv(path: Path, table: pd.DataFrame) -> None:
    write_text(path, format_csv(table))


def format_csv(table: pd.DataFrame, header: bool = True) -> str:
    escaped = table.copy()
    for name, column in table.select_dtypes(["str", "object", "category"]).items():
        escaped[name] = column.astype(object).map(_format_cell)
    return str(escaped.rename(columns=escape_formula).to_csv(index=False, header=header))


def _format_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    # Python's writer would leave a lone carriage return unquoted, and so end the row there.
    return escape_formula(re.sub("\r\n?", "\n", value))


def read_csv(path: Path) -> pd.DataFrame:
    """Read a table that `write_csv` wrote. Names such as NA and 007 stay text."""
    table = pd.read_csv(
        path, dtype=dict.fromkeys(TEXT_COLUMNS, str), keep_default_na=False, na_values=[""]
    )
    names = table.columns.intersection(TEXT_COLUMNS)
    return table.assign(
        **{name: table[name].map(_unescape_formula, na_action="ignore") for name in names}
    )


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    if not FORMULA_START.match(text):
        return text
    is_number = len(text) <= MAX_NUMBER_LENGTH and FORMATTED_NUMBER.fullmatch(text.strip(" "))
    return text if is_number else f"'{text}"


def _unescape_formula(text: str) -> str:
    return text[1:] if escape_formula(text[1:]) == text else text
