from dissensus.corpus.split_check import check_splits
from dissensus.io.storage import read_parquet, write_text
from dissensus.stages import Job


def run_stage(job: Job) -> None:
    check_splits(read_parquet(job.input.items_table), **job.settings)
    write_text(job.output.marker, "")
