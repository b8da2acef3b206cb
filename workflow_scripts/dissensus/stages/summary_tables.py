from dissensus.io.storage import read_parquet
from dissensus.report.summaries import write_summary_tables
from dissensus.stages import Job


def run_stage(job: Job) -> None:
    scores = [read_parquet(path) for path in job.input.scores]
    write_summary_tables(job.settings["datasets"], scores, job.output.tables[0].parent)
