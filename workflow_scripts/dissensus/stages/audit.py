from pathlib import Path

from dissensus.annotation.audit import audit_corpus
from dissensus.io.digests import hash_file
from dissensus.io.storage import read_parquet, write_json
from dissensus.stages import Job


def run_stage(job: Job) -> None:
    paths = job.input.items_table, job.input.votes, job.input.set_aside, job.input.pseudonyms
    items, votes, set_aside, pseudonyms = map(read_parquet, paths)
    metadata = job.settings["metadata"]
    checksums = {
        job.settings["names"][part]: hash_file(Path(path))
        for part, path in job.options["paths"].items()
    }
    findings = audit_corpus(items, votes, set_aside, metadata["task_kind"], pseudonyms)
    write_json(job.output.audit, metadata | {"sha256": checksums} | findings)
