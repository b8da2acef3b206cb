from dissensus.config import RunConfig
from dissensus.io.paths import RunPaths
from dissensus.io.storage import read_parquet
from dissensus.models.devices import lease_device
from dissensus.stages import Job
from dissensus.summaries.model_inputs import read_model_inputs
from dissensus.training.checkpoints import remove_checkpoints
from dissensus.training.run import fine_tune

# The checkpoints are deleted before the outputs are committed, so these must survive a kill.
IS_RESUMABLE = True


def run_stage(job: Job) -> None:
    checkpoint_directory = RunPaths(job.destination.record.parent).checkpoints
    if all(path.exists() for path in vars(job.output).values()):
        remove_checkpoints(checkpoint_directory)
        return
    run = RunConfig(**job.settings["run"])
    items = read_model_inputs(job.input.items_table, job.input.summaries)
    member_votes = read_parquet(job.input.members[0]) if job.input.members else None
    with lease_device(job.options["device"], job.threads) as device:
        fine_tune(
            run,
            items,
            member_votes,
            job.input.pretrained,
            device,
            job.output.record.parent,
            job.options["checkpoint_minutes"],
            checkpoint_directory,
        )
