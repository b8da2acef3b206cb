from dissensus.io.storage import read_json
from dissensus.report.audit import write_audit_tables
from dissensus.stages import Job


def run_stage(job: Job) -> None:
    audits = dict(zip(job.settings["datasets"], map(read_json, job.input.audits), strict=True))
    write_audit_tables(audits, job.output.tables[0].parent)
