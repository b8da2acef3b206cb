"""Reads one sheet of an Excel workbook."""

import warnings
from collections.abc import Iterator
from itertools import chain
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from dissensus.corpus.formats.file import (
    Row,
    SourceFile,
    check_file_size,
    format_cell,
    select_unique_name,
)
from dissensus.errors import UserError

ESCAPED_CARRIAGE_RETURN = "_x000D_"


def iter_sheet_rows(file: SourceFile) -> Iterator[Row]:
    """Yield the non-empty rows of `file.sheet`, or of the only sheet that has content."""
    from openpyxl import load_workbook  # slow to import, and seldom needed

    # openpyxl warns about styles and validation rules that it could not write back.
    warnings.filterwarnings("ignore", module="openpyxl")
    try:
        with file.path.open("rb") as stream, ZipFile(stream) as archive:
            check_file_size(file, sum(member.file_size for member in archive.infolist()))
            sheet = _select_sheet(file, load_workbook(stream, read_only=True, data_only=True))
            if any(b"</f>" in archive.read(member) for member in archive.infolist()):
                _check_formulas(file, sheet, load_workbook(stream, read_only=True)[sheet.title])
            for row_number, values in enumerate(sheet.values, 1):
                cells = [
                    format_cell(value).replace(ESCAPED_CARRIAGE_RETURN, "") for value in values
                ]
                if "".join(cells).strip():
                    yield row_number, cells
    except (AttributeError, BadZipFile, KeyError, ParseError, ValueError):
        raise UserError(
            f"{file.name} is not readable as a workbook. Open it and save it again as .xlsx, "
            "without a password."
        ) from None


def _select_sheet(file: SourceFile, workbook: Any) -> Any:
    titles = []
    for sheet in workbook:
        sheet.reset_dimensions()  # incorrect stored dimensions would truncate the sheet
        if any(value is not None for row in sheet.values for value in row):
            titles.append(sheet.title)
    if not titles:
        raise UserError(f"{file.name} is empty.")
    return workbook[select_unique_name(file, titles, file.sheet, "sheet", "sheet")]


def _check_formulas(file: SourceFile, value_sheet: Any, formula_sheet: Any) -> None:
    """Raise `UserError` for a formula without a cached value, which would read as empty."""
    formula_sheet.reset_dimensions()
    for cached, formula in zip(chain(*value_sheet.rows), chain(*formula_sheet.rows), strict=True):
        if formula.data_type == "f" and cached.value is None and cached.data_type == "n":
            raise UserError(
                f"{file.format_location(formula.row)} has a formula that was never calculated. "
                "Open the workbook in a spreadsheet program and save it."
            )
