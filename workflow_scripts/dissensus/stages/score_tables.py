import pandas as pd

from dissensus.io.spreadsheet import read_csv, write_csv
from dissensus.io.storage import read_parquet, write_text
from dissensus.report.tables import write_score_tables
from dissensus.report.verdict import render_verdict
from dissensus.stages import Job


def run_stage(job: Job) -> None:
    metrics, comparisons = read_csv(job.input.metrics), read_csv(job.input.comparisons)
    references = pd.concat(map(read_parquet, job.input.references))
    write_score_tables(metrics, job.output.verdict.parent)
    write_csv(job.output.references, references[["dataset", "reference", "metric", "value"]])
    write_text(job.output.verdict, render_verdict(metrics, comparisons, references))
