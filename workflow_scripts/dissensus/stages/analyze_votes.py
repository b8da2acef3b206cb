from dissensus.annotation.analysis import analyze_votes
from dissensus.io.spreadsheet import write_csv
from dissensus.io.storage import read_json, read_parquet, write_json, write_text
from dissensus.report.findings import DatasetAudit, list_findings
from dissensus.report.markup import render_markdown_section
from dissensus.report.page.audit import render_audit_page
from dissensus.stages import Job
from dissensus.tasks import build_task
from dissensus.tasks.votes import get_class_names


def run_stage(job: Job) -> None:
    datasets = []
    for index, settings in enumerate(job.settings["datasets"]):
        name = settings["name"]
        data = {
            path.stem: read_parquet(path) for path in job.input.data if path.parent.name == name
        }
        task = build_task(get_class_names(data["items"]), settings["task_kind"])
        tables, analysis = analyze_votes(task, data, settings["replacement_epsilon"])
        for stem, table in tables.items():
            write_csv(getattr(job.output, stem)[index], table)
        write_json(job.output.analyses[index], analysis)
        datasets.append(DatasetAudit(name, read_json(job.input.audits[index]), analysis))
    write_text(job.output.page, render_audit_page(datasets, job.settings["text"]))
    sections = (render_markdown_section(row.title, list_findings(row), None) for row in datasets)
    write_text(job.output.findings, "\n".join(sections))
