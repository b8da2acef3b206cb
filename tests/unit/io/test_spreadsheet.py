"""CSV and workbook cells are never formulas, and numbers are never altered."""

import pandas as pd
import pytest
from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from dissensus.errors import UserError
from dissensus.io.spreadsheet import escape_formula, format_csv, read_csv, write_csv
from dissensus.predict.table_writers import write_chunks

NUMBERS = ["-3", "+0.5", "-.5", "-0,5", "-1,234.5", "-1 234", "-1E-300", "-5%", "-inf"]
TABLE_CELLS = ["-0.12 ± 0.03", "-0.12 ± 0.03 †", "-0.12‡", "-0.1 [-0.3, +0.1]", "-0.3 to -0.1"]
FORMULAS = ["=1", "@user hi", "-1+2", "-1 -2", "-2+3+cmd|'/C calc'!A0", "-E1", "+A1", " =1", "'=1"]


@pytest.mark.parametrize("text", NUMBERS + TABLE_CELLS)
def test_number_is_unchanged(text):
    assert escape_formula(text) == text


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_formula_is_escaped_in_every_column_type(dtype, tmp_path):
    table = pd.DataFrame({"class": pd.Series(FORMULAS, dtype=dtype)})
    assert format_csv(table).splitlines()[1:] == [f"'{text}" for text in FORMULAS]
    write_csv(tmp_path / "table.csv", table)
    assert read_csv(tmp_path / "table.csv")["class"].tolist() == FORMULAS


def test_workbook_escapes_control_characters_and_rejects_an_overlong_cell(tmp_path):
    texts = ["a\x07b", "a\rb", "_x0041_"]
    write_chunks(iter([pd.DataFrame({"=text": texts})]), tmp_path / "out.xlsx")
    cells = [cell for (cell,) in load_workbook(tmp_path / "out.xlsx").active.rows]
    assert [unescape(cell.value) for cell in cells] == ["=text", *texts]
    assert {cell.data_type for cell in cells} == {"s"}
    with pytest.raises(UserError, match="32,767 characters"):
        write_chunks(iter([pd.DataFrame({"text": ["a" * 32768]})]), tmp_path / "long.xlsx")
    assert not (tmp_path / "long.xlsx").exists()
