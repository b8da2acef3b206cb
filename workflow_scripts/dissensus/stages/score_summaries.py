from dissensus.io.storage import read_parquet, write_parquet
from dissensus.models.devices import lease_device
from dissensus.stages import Job
from dissensus.summaries.scores import score_summaries


def run_stage(job: Job) -> None:
    items, summaries = read_parquet(job.input.items_table), read_parquet(job.input.summaries)
    with lease_device(job.options["device"], job.threads) as device:
        scores = score_summaries(items, summaries, job.input.scorer, job.settings["layer"], device)
    write_parquet(job.output.scores, scores)
