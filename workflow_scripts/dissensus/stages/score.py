from dissensus.io.paths import RunPaths
from dissensus.io.spreadsheet import write_csv
from dissensus.provenance.jobs import check_run_is_current
from dissensus.scoring.runs import load_study_predictions
from dissensus.scoring.tables import score_study
from dissensus.stages import Job


def run_stage(job: Job) -> None:
    data_directories = {path.parent.name: path.parent for path in job.input.items_tables}
    run_directories = [path.parent for path in job.input.records]
    settings_digests = job.options["run_settings_digests"]
    for run, digest in zip(map(RunPaths, run_directories), settings_digests, strict=True):
        check_run_is_current(run.record, run.results.get_dataset(run.key.dataset).items, digest)
    runs = load_study_predictions(
        data_directories, run_directories, job.settings["optional_scores"]
    )
    tables = score_study(
        data_directories,
        runs,
        job.settings["compare"],
        job.settings["synthetic"],
        job.settings["replacement_epsilons"],
    )
    for name, table in tables:
        write_csv(getattr(job.output, name), table)
