"""Streams a file of texts through a model, in chunks."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator

import pandas as pd

from dissensus.errors import format_values
from dissensus.predict.input_file import InputFile

log = logging.getLogger(__name__)

PROGRESS_INTERVAL_SECONDS = 5
# The boolean columns whose true values the final message counts.
FLAG_DESCRIPTIONS = {
    "cut": "truncated to the model's maximum length",
    "unreadable": "marked `unreadable`, because the model has no tokens for much of the text",
    "accepted": "accepted",
}


def iter_output_chunks(
    input_file: InputFile, predict_table: Callable[[pd.DataFrame], pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    """Yield the row numbers, copied columns and predictions of each chunk, and log the progress."""
    row_count, empty_count, flag_counts = 0, 0, Counter[str]()
    start_time = last_log_time = time.monotonic()
    for chunk in input_file.iter_chunks():
        if row_count == 0:
            _log_input_columns(input_file, chunk.index[0])
        items = input_file.build_items(chunk)
        is_empty = items["text"] == ""
        # With a row for each annotator, the index repeats.
        predictions = predict_table(items).round(6)
        predictions = _clear_rows(predictions, is_empty[predictions.index])
        copied = chunk.loc[predictions.index, input_file.copied_columns].rename(
            columns={name: f"input_{name}" for name in ("row", *predictions.columns)}
        )
        yield pd.concat([copied, predictions], axis=1).reset_index(names="row")

        row_count += len(chunk)
        empty_count += int(is_empty.sum())
        flags = predictions.filter(FLAG_DESCRIPTIONS)[~predictions.index.duplicated()]
        flag_counts.update(flags.sum().to_dict())
        now = time.monotonic()
        if now - last_log_time > PROGRESS_INTERVAL_SECONDS:
            log.info("%s rows, %.0f per second", f"{row_count:,}", row_count / (now - start_time))
            last_log_time = now
    counts = {"left blank because the text is empty": empty_count}
    counts |= {FLAG_DESCRIPTIONS[name]: count for name, count in flag_counts.items()}
    details = "".join(f"; {count:,} {text}" for text, count in counts.items() if count)
    log.info("%s predicted%s", f"{row_count - empty_count:,}", details)


def _clear_rows(table: pd.DataFrame, mask: pd.Series) -> pd.DataFrame:
    """Set the predictions of `mask` to missing values, keeping each column's type."""
    nullable_types = dict.fromkeys(table.select_dtypes(bool), "boolean")
    table = table.astype(nullable_types)
    table.loc[mask.to_numpy(), "predicted":] = None
    return table


def _log_input_columns(input_file: InputFile, first_row: int) -> None:
    descriptions = [
        f"the {part} from {format_values(columns)}"
        for part, columns in input_file.columns_by_part.items()
        if columns
    ]
    location = input_file.source.format_location(first_row)
    log.info("Starting at %s: reading %s", location, "; ".join(descriptions))
