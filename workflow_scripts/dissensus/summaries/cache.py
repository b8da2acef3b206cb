"""The summary cache: one file per summary, named by a hash of the document and the recipe.

Summaries from an endpoint cost money, so the key of an existing entry must never change.
"""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dissensus.config import SummarizationConfig
from dissensus.io.digests import hash_file
from dissensus.io.storage import write_text
from dissensus.provenance.fingerprints import select_fingerprinted
from dissensus.provenance.settings import mark_added_keys
from dissensus.provenance.versions import SUMMARY_BACKEND_VERSIONS
from dissensus.summaries.records import BackendResults, Document, SummaryResult

log = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 15
# The value that stands for version 1 of each backend in the keys of stored entries.
VERSION_1_CACHE_TAGS = {
    "seq2seq": "e4f2d0e62a37e4eb",
    "extractive": "1947619991ece6e1",
    "endpoint": "d167f57e04fe0907",
}


def build_cache_recipe(
    config: SummarizationConfig, tokenizer_directory: Path, summarizer_directory: Path | None
) -> dict[str, Any]:
    """Return everything that determines a summary, except its document."""
    settings = select_fingerprinted(
        mark_added_keys(config.dump_output_settings(), SummarizationConfig)
    )
    # `threshold` and `if_missing` only select documents.
    recipe = {key: settings[key] for key in settings.keys() - {"threshold", "if_missing"}}
    # Models are identified by their files, since a hub name can resolve to other weights later.
    if config.backend == "endpoint":
        del recipe["tokenizer"]  # responses are cached before they are truncated
    else:
        recipe["tokenizer"] = hash_file(tokenizer_directory / "tokenizer.json")
    recipe["checkpoint"] = summarizer_directory and hash_file(summarizer_directory / "origin.json")
    version = SUMMARY_BACKEND_VERSIONS[config.backend]
    recipe["code"] = VERSION_1_CACHE_TAGS[config.backend] if version == 1 else version
    return recipe


def compute_cache_key(recipe: dict[str, Any], document: Document) -> str:
    content = json.dumps([recipe, document.query, document.text], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()


def summarize_with_cache(
    cache_directory: Path,
    recipe: dict[str, Any],
    documents: Sequence[Document],
    run_backend: Callable[[Sequence[Document]], BackendResults],
) -> list[SummaryResult]:
    """Return each document's result, calling `run_backend` only if there are cache misses."""
    paths = {
        document: cache_directory / f"{compute_cache_key(recipe, document)}.txt"
        for document in documents
    }
    # Text mode would translate \r\n to \n. An empty file, which a power loss can leave, is a miss.
    results: dict[Document, SummaryResult] = {
        document: summary
        for document, path in paths.items()
        if path.is_file() and (summary := path.read_bytes().decode())
    }
    misses = [document for document in paths if document not in results]
    log.info("%d summaries are in the cache, and %d to make", len(results), len(misses))
    last_log_time = time.monotonic()
    for done_count, (document, result) in enumerate(run_backend(misses) if misses else (), 1):
        results[document] = result
        if isinstance(result, str):
            write_text(paths[document], result)
        if time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            log.info("%d of %d done", done_count, len(misses))
            last_log_time = time.monotonic()
    return [results[document] for document in documents]
