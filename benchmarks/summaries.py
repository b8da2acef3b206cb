"""Documents per minute for a local summarization backend, on generated documents.

    PYTHONPATH=tests python benchmarks/summaries.py seq2seq --tokens 1200 --documents 4

The time is that of the `summarize` job with an empty cache, excluding imports: counting tokens,
loading the model, summarizing and writing the cache.
"""

import argparse
import importlib
import tempfile
import time
from pathlib import Path

import pandas as pd

from dissensus.config import SummarizationConfig
from dissensus.models.pretrained import fetch_pretrained
from dissensus.summaries.chunking import load_token_counter, truncate_to_budget
from dissensus.summaries.run import RuntimeOptions, summarize_items
from helpers.summarizer import generate_document


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("backend", choices=["seq2seq", "extractive"])
    parser.add_argument("--tokens", type=int, nargs="+", default=[1200, 7000])
    parser.add_argument("--documents", type=int, nargs="+", default=[4, 1], help="of each length")
    parser.add_argument("--beams", type=int)
    parser.add_argument("--show", action="store_true", help="print each length's first summary")
    arguments = parser.parse_args()
    config = SummarizationConfig(backend=arguments.backend, beams=arguments.beams)
    importlib.import_module(f"dissensus.summaries.{arguments.backend}")

    with tempfile.TemporaryDirectory() as directory:
        tokenizer_directory, summarizer_directory = Path(directory, "tokenizer"), None
        fetch_pretrained(config.tokenizer, None, tokenizer_directory, "tokenizer")
        if arguments.backend == "seq2seq":
            summarizer_directory = Path(directory, "summarizer")
            fetch_pretrained(config.checkpoint, None, summarizer_directory, "summarizer")
        options = RuntimeOptions(
            Path(directory, "cache"), tokenizer_directory, summarizer_directory, thread_count=4
        )
        counter = load_token_counter(tokenizer_directory)
        for token_count, document_count in zip(arguments.tokens, arguments.documents, strict=True):
            documents = (
                generate_document(token_count // 10, seed) for seed in range(document_count)
            )
            texts = [truncate_to_budget(counter, document, token_count) for document in documents]
            items = pd.DataFrame({"item_id": texts, "text": texts, "prefix": "the new hospital"})
            start_time = time.perf_counter()
            summaries = summarize_items(items, config, options)
            seconds = time.perf_counter() - start_time
            print(
                f"{len(summaries)} x {summaries['source_tokens'].mean():,.0f} tokens to "
                f"{summaries['summary_tokens'].mean():.0f} in {seconds:.1f} s: "
                f"{60 * len(summaries) / seconds:,.1f} documents a minute"
            )
            if arguments.show:
                print(summaries["summary"][0])


if __name__ == "__main__":
    main()
