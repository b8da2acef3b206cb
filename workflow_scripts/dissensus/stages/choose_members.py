from dissensus.config import Ensemble
from dissensus.corpus.members import member_votes
from dissensus.stages import ContentDigests, Job
from dissensus.storage import hash_tables, read_parquet, write_parquet


def run_stage(job: Job) -> ContentDigests:
    paths = job.input.items_table, job.input.votes, job.input.pseudonyms
    items, votes, pseudonyms = map(read_parquet, paths)
    settings = Ensemble(**job.settings)
    write_parquet(job.output.members, member_votes(items, votes, settings, pseudonyms))
    return hash_tables(job.output.members)
