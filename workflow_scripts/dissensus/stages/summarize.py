from pathlib import Path

from dissensus.config import ReaderConfig, SummarizationConfig
from dissensus.corpus.source import build_source_files
from dissensus.io.storage import hash_tables, read_parquet, write_parquet
from dissensus.stages import ContentDigests, Job
from dissensus.summaries.column import read_column_summaries
from dissensus.summaries.run import RuntimeOptions, summarize_items


def run_stage(job: Job) -> ContentDigests:
    settings = SummarizationConfig(**job.settings["summarize"], **job.options["summarize"])
    column_summaries = None
    if settings.column:
        reading = ReaderConfig(**job.settings["reading"])
        files = build_source_files(job.options["paths"], job.settings["names"], reading)
        column_summaries = read_column_summaries(files, reading, settings.column)
    models = job.input.tokenizer, getattr(job.input, "summarizer", None)
    options = RuntimeOptions(
        Path(job.options["cache_directory"]), *models, job.options["device"], job.threads
    )
    items = read_parquet(job.input.items_table)
    write_parquet(job.output.summaries, summarize_items(items, settings, options, column_summaries))
    return hash_tables(job.output.summaries)
