from dissensus.stages import Job


def run_stage(job: Job) -> None:
    """Write the marker that the rule needs. Committing it deletes the job's obsolete paths."""
    job.output.marker.touch()
