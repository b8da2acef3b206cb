"""A dataset's summaries table: selects long texts, runs the backend, and enforces the budget."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from tokenizers import Tokenizer

from dissensus.config import DeviceChoice, SummarizationConfig
from dissensus.errors import UserError, format_values
from dissensus.summaries.cache import build_cache_recipe, summarize_with_cache
from dissensus.summaries.chunking import count_tokens, load_token_counter, truncate_to_budget
from dissensus.summaries.records import BackendResults, Document, SummaryFailure

log = logging.getLogger(__name__)

COLUMN_TYPES = {
    "item_id": "str",
    "summary": "str",
    "source_tokens": "int64",
    "summary_tokens": "int64",
    "trimmed": "bool",
}
MAX_LISTED_FAILURES = 5


@dataclass(frozen=True)
class RuntimeOptions:
    cache_directory: Path
    tokenizer_directory: Path
    summarizer_directory: Path | None = None
    device: DeviceChoice = "auto"
    thread_count: int = 1


def summarize_items(
    items: pd.DataFrame,
    config: SummarizationConfig,
    options: RuntimeOptions,
    column_summaries: pd.Series | None = None,
) -> pd.DataFrame:
    """Summarize the texts over the threshold, and return a row of `COLUMN_TYPES` per summary.

    `items` has the columns `item_id`, `text` and `prefix`. `column_summaries` is the input of the
    `column` backend, indexed by item id.
    """
    counter, threshold = load_token_counter(options.tokenizer_directory), config.effective_threshold
    items = items.assign(token_count=[count_tokens(counter, text) for text in items["text"]])
    long_items = items[items["token_count"] > threshold]
    log.info("%d of %d texts are over %d tokens", len(long_items), len(items), threshold)
    if column_summaries is not None:
        failure = SummaryFailure(f"the column {config.column!r} is empty")
        results = [column_summaries[item_id] or failure for item_id in long_items["item_id"]]
    else:
        # A seq2seq model takes no query, so a text with two queries is summarized once.
        queries = [""] * len(long_items) if config.backend == "seq2seq" else long_items["prefix"]
        results = summarize_with_cache(
            options.cache_directory,
            build_cache_recipe(config, options.tokenizer_directory, options.summarizer_directory),
            list(map(Document, long_items["text"], queries)),
            lambda documents: _run_backend(documents, counter, config, options),
        )

    rows, failed_ids = [], defaultdict[str, list[str]](list)
    for item_id, source_length, result in zip(
        long_items["item_id"], long_items["token_count"], results, strict=True
    ):
        if isinstance(result, SummaryFailure):
            failed_ids[result.reason].append(item_id)
            continue
        is_too_long = count_tokens(counter, result) > config.budget
        summary = truncate_to_budget(counter, result, config.budget) if is_too_long else result
        rows.append((item_id, summary, source_length, count_tokens(counter, summary), is_too_long))
    if failed_ids:
        _report_failures(failed_ids, len(rows), config)
    return pd.DataFrame(rows, columns=list(COLUMN_TYPES)).astype(COLUMN_TYPES)


def _run_backend(
    documents: Sequence[Document],
    counter: Tokenizer,
    config: SummarizationConfig,
    options: RuntimeOptions,
) -> BackendResults:
    # Each backend's library takes seconds to import.
    if config.backend == "extractive":
        from dissensus.summaries import extractive

        yield from extractive.summarize_documents(documents, counter, config.budget)
    elif config.backend == "endpoint":
        from dissensus.summaries import endpoint

        yield from endpoint.summarize_documents(documents, config)
    else:
        from dissensus.models.devices import lease_device
        from dissensus.summaries import seq2seq

        assert options.summarizer_directory
        with lease_device(options.device, options.thread_count) as device:
            yield from seq2seq.summarize_documents(
                documents, counter, config, options.summarizer_directory, device
            )


def _report_failures(
    ids_by_reason: Mapping[str, list[str]], success_count: int, config: SummarizationConfig
) -> None:
    """Raise `UserError`, or log a warning where `if_missing` is `keep`."""
    failure_count = sum(map(len, ids_by_reason.values()))
    lines = [f"{failure_count} of {failure_count + success_count} long texts have no summary:"]
    for reason, item_ids in list(ids_by_reason.items())[:MAX_LISTED_FAILURES]:
        lines.append(f"  {format_values(item_ids, MAX_LISTED_FAILURES)}: {reason}")
    details = "\n".join(lines)
    if config.backend == "column":
        remedy = "Fill in the missing values, or raise `summarize.threshold`."
    else:
        remedy = "Run again to retry only these, or change the model, the prompt or the budget."
    if success_count == 0 and failure_count > 1:  # the cause is the config, not the documents
        raise UserError(f"{details}\n{remedy}")
    if config.if_missing == "stop":
        raise UserError(
            f"{details}\n{remedy} With `summarize.if_missing: keep`, models read the truncated "
            "original instead."
        )
    log.warning("%s\nModels read the truncated original instead.", details)
