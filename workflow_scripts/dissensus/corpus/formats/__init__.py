"""Readers for the file formats. Cells stay strings: 007 is '007', NA is 'NA', and empty is ''."""

from dissensus.corpus.formats.dispatch import (
    list_present_columns,
    read_header,
    read_rows,
    read_table,
)

__all__ = ["list_present_columns", "read_header", "read_rows", "read_table"]
