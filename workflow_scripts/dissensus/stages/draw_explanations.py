from dissensus.explain.tables import read_explanations
from dissensus.report.figures import draw_figures
from dissensus.report.markup import format_dataset_title
from dissensus.stages import Job


def run_stage(job: Job) -> None:
    title = format_dataset_title(job.settings["dataset"], job.settings["synthetic"])
    explanations = read_explanations(job.input.tables[0].parent)
    draw_figures(title, explanations, job.output.figures, job.threads)
