"""Reading and writing stored files, atomically and with their format version."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dissensus.errors import UserError
from dissensus.io.atomic import write_atomically
from dissensus.io.digests import hash_text

FORMAT_VERSION = 1


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: Path, record: dict[str, Any]) -> None:
    record = {"format_version": FORMAT_VERSION, **record}
    write_text(path, json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    record: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    _check_format_version(path, record.pop("format_version"))
    return record


def write_parquet(path: Path, frame: pd.DataFrame) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    with write_atomically(path) as temporary_path:
        pq.write_table(
            table.replace_schema_metadata({"format_version": str(FORMAT_VERSION)}), temporary_path
        )


def read_parquet(path: Path) -> pd.DataFrame:
    table = pq.ParquetFile(path).read()
    _check_format_version(path, int(table.schema.metadata[b"format_version"]))
    return table.to_pandas()


def hash_tables(*paths: Path) -> dict[Path, str]:
    """Return a digest of each parquet file's values, which no library version changes."""
    return {path: hash_text(json.dumps(pq.ParquetFile(path).read().to_pydict())) for path in paths}


def _check_format_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} is in format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade Dissensus."
        )
