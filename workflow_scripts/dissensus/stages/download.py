from pathlib import Path

from dissensus.corpus.download import download_file
from dissensus.stages import Job


def run_stage(job: Job) -> None:
    mirrored_path = Path(job.options["mirrored_path"]) if job.options["mirrored_path"] else None
    download_file(job.settings["url"], job.settings["sha256"], mirrored_path, job.output.file)
