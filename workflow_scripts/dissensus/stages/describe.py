from dissensus.config import MetadataConfig, ReaderConfig
from dissensus.corpus.metadata import read_metadata
from dissensus.corpus.source import build_source_files
from dissensus.io.storage import read_parquet, write_parquet
from dissensus.stages import Job


def run_stage(job: Job) -> None:
    reading = ReaderConfig(**job.settings["reading"])
    metadata_config = MetadataConfig(**job.settings["metadata"])
    files = build_source_files(job.options["paths"], job.settings["names"], reading)
    paths = job.input.items_table, job.input.votes, job.input.pseudonyms
    items, votes, pseudonyms = map(read_parquet, paths)
    traits_path = next(iter(job.input.traits_download), None)
    slices, annotators = read_metadata(
        files, reading, metadata_config, items, votes, pseudonyms, traits_path
    )
    write_parquet(job.output.slices, slices)
    write_parquet(job.output.annotators, annotators)
