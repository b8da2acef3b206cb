from dissensus.io.storage import read_json
from dissensus.models.pretrained import ORIGIN_FILE_NAME, fetch_pretrained
from dissensus.provenance.revisions import hash_pretrained, read_pinned_revision, write_pin
from dissensus.stages import ContentDigests, Job


def run_stage(job: Job) -> ContentDigests:
    checkpoint, revision, kind = (job.settings[key] for key in ("checkpoint", "revision", "kind"))
    is_local = bool(job.options["source_digests"])
    if not is_local:
        revision = read_pinned_revision(job.destination.model) or revision
    output_version = fetch_pretrained(checkpoint, revision, job.output.model, kind)
    resolved_revision = read_json(job.output.model / ORIGIN_FILE_NAME)["revision"]
    if not is_local:
        write_pin(job.destination.model, resolved_revision)
    return {job.output.model: hash_pretrained(resolved_revision, output_version)}
