import pandas as pd

from dissensus.config import ReaderConfig
from dissensus.corpus.disaggregate import build_corpus
from dissensus.corpus.download import delete_downloads_on_error
from dissensus.corpus.pseudonyms import assign_pseudonyms
from dissensus.corpus.source import build_source_files
from dissensus.io.paths import DatasetPaths
from dissensus.io.storage import hash_tables, read_parquet, write_parquet
from dissensus.provenance.jobs import hash_inputs
from dissensus.provenance.records import read_record
from dissensus.stages import ContentDigests, Job


def run_stage(job: Job) -> ContentDigests:
    reading = ReaderConfig(**job.settings["reading"])
    files = build_source_files(job.options["paths"], job.settings["names"], reading)
    unverified_paths = [] if has_read_downloads(job) else job.options["unverified_paths"]
    previous_pseudonyms = read_previous_pseudonyms(DatasetPaths(job.destination.pseudonyms.parent))
    with delete_downloads_on_error(unverified_paths):
        corpus = build_corpus(files, reading, previous_pseudonyms)
    write_parquet(job.output.items_table, corpus.items)
    write_parquet(job.output.votes, corpus.votes)
    write_parquet(job.output.set_aside, corpus.set_aside)
    write_parquet(job.output.pseudonyms, corpus.pseudonyms)
    return hash_tables(job.output.items_table)


def has_read_downloads(job: Job) -> bool:
    """Return whether an earlier job read these downloads, which shows that they are intact."""
    if (record := read_record(job.destination.items_table)) is None:
        return False
    digest = hash_inputs(job.input.downloads)
    return record.recipe is None or record.recipe.inputs.get("downloads") == digest


def read_previous_pseudonyms(dataset: DatasetPaths) -> pd.DataFrame | None:
    """Return the pseudonyms in use, from the most complete table that still exists."""
    for path in (dataset.pseudonyms, dataset.annotators):
        if path.exists():
            return read_parquet(path)[["annotator_id", "pseudonym"]]
    return assign_pseudonyms(read_parquet(dataset.votes)) if dataset.votes.exists() else None
