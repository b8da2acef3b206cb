from dissensus.config import ExplanationConfig
from dissensus.explain.run import explain_runs
from dissensus.explain.tables import write_explanations
from dissensus.models.devices import lease_device
from dissensus.stages import Job
from dissensus.summaries.model_inputs import read_model_inputs


def run_stage(job: Job) -> None:
    items = read_model_inputs(job.input.items_table, job.input.summaries)
    run_directories = [path.parent for path in job.input.records]
    settings = ExplanationConfig(**job.settings["explain"])
    with lease_device(job.options["device"], job.threads) as device:
        explanations = explain_runs(run_directories, items, settings, job.settings["ids"], device)
    write_explanations(job.output.tables[0].parent, explanations)
