from dissensus.explain.tables import read_explanations
from dissensus.report.markup import format_dataset_title
from dissensus.report.trust import write_trust_report
from dissensus.stages import Job


def run_stage(job: Job) -> None:
    title = format_dataset_title(job.settings["dataset"], job.settings["synthetic"])
    explanations = read_explanations(job.input.tables[0].parent)
    write_trust_report(title, explanations, job.output.trust.parent)
