from dissensus.corpus.members import select_head_votes
from dissensus.io.storage import hash_tables, read_parquet, write_parquet
from dissensus.stages import ContentDigests, Job


def run_stage(job: Job) -> ContentDigests:
    paths = job.input.items_table, job.input.votes, job.input.pseudonyms
    items, votes, pseudonyms = map(read_parquet, paths)
    write_parquet(job.output.members, select_head_votes(items, votes, pseudonyms))
    return hash_tables(job.output.members)
