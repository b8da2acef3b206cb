from dissensus.io.paths import DatasetPaths
from dissensus.io.storage import write_parquet
from dissensus.scoring.references import compute_reference_scores
from dissensus.scoring.runs import read_votes, select_held_out_splits
from dissensus.stages import Job
from dissensus.summaries.model_inputs import read_model_inputs


def run_stage(job: Job) -> None:
    items = read_model_inputs(job.input.items_table, job.input.summaries)
    votes = read_votes(DatasetPaths(job.input.items_table.parent))
    held_out = select_held_out_splits(items, votes=votes, **job.settings["optional_scores"])
    scores = compute_reference_scores(items, held_out)
    write_parquet(job.output.references, scores.assign(dataset=job.settings["dataset"]))
