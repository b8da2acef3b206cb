"""The two submission files of the LeWiDi 2025 shared task, decoded for its metrics."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dissensus.io.storage import write_text
from dissensus.io.text_normalization import normalize_label
from dissensus.predict.input_file import InputFile
from dissensus.predict.schema import Bundle
from dissensus.tasks import build_task
from dissensus.tasks.panel import decode_panel_shares


def get_submission_paths(output_directory: Path, input_path: Path) -> list[Path]:
    return [output_directory / f"{input_path.stem}_{name}.tsv" for name in ("soft", "pe")]


def write_submission(
    bundle: Bundle,
    input_file: InputFile,
    predict_per_annotator: Callable[[pd.DataFrame], pd.DataFrame],
    paths: Sequence[Path],
) -> None:
    """Write each item's vote shares and its annotators' votes to the two `paths`."""
    task = build_task(bundle.classes, bundle.task_kind)
    format_lists = _format_class_lists if task.kind == "multi_label" else _format_vote_lists
    values, columns = _list_file_values(bundle), [f"p_{name}" for name in bundle.classes]
    id_column, tables, lines = input_file.id_column, [], []
    for chunk in replace(input_file, copied_columns=[id_column or ""]).iter_chunks():
        item_ids = chunk[id_column].str.strip() if id_column else chunk.index.to_series()
        tables.append(predict_per_annotator(input_file.build_items(chunk)).assign(item_id=item_ids))
    predictions = pd.concat(tables)
    # With an annotator column, a row is one vote, so an item's panel spans several rows.
    panel_keys = predictions["item_id"] if input_file.annotator_column else predictions.index
    for _, panel in predictions.groupby(panel_keys.to_numpy(), sort=False):
        shares = decode_panel_shares(panel[columns].to_numpy(), task.kind)
        lists = format_lists(values, shares, task.parse_labels(panel["predicted"]))
        lines.append([f"{panel['item_id'].iloc[0]}\t{json.dumps(entry)}\n" for entry in lists])
    for path, file_lines in zip(paths, zip(*lines, strict=True), strict=True):
        write_text(path, "".join(file_lines))


def _list_file_values(bundle: Bundle) -> list[Any]:
    """Return each class as the task's files write it: as an integer if all classes have one."""
    renamed = bundle.reader.labels if bundle.reader else {}
    # `labels` may rename a value, or merge several values, which then have only the class's name.
    values = [
        renamed[name][0] if len(renamed.get(name, ())) == 1 else name for name in bundle.classes
    ]
    try:
        return [int(normalize_label(value)) for value in values]
    except ValueError:
        return values


def _format_vote_lists(values: list[Any], shares: np.ndarray, labels: np.ndarray) -> list[Any]:
    slots: Sequence[Any] = values
    if isinstance(values[0], int):
        # A scale that starts at 1 has a slot for 0.
        slots = sorted({*values, 0} if min(values) == 1 else values)
    shares_by_value = dict(zip(values, shares.tolist(), strict=True))
    return [[shares_by_value.get(slot, 0.0) for slot in slots], [values[i] for i in labels]]


def _format_class_lists(values: list[Any], shares: np.ndarray, labels: np.ndarray) -> list[Any]:
    order = np.argsort(values)
    return [np.stack([1 - shares, shares], axis=1)[order].tolist(), labels.T[order].tolist()]
