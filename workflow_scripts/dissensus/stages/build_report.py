from dissensus.io.spreadsheet import read_csv, write_csv
from dissensus.io.storage import write_text
from dissensus.report.page.items import build_test_items_table
from dissensus.report.page.sections import render_page
from dissensus.report.page.study import load_dataset_results
from dissensus.report.summaries import build_summary_table
from dissensus.stages import Job


def run_stage(job: Job) -> None:
    inputs, show_text = job.input, job.settings["text"]
    datasets = load_dataset_results(inputs.audits, inputs.tables, inputs.records, inputs.agreements)
    summary_tables = [build_summary_table(read_csv(path)) for path in inputs.summaries]
    write_csv(job.output.test_items, build_test_items_table(datasets, show_text))
    write_text(
        job.output.page, render_page(datasets, summary_tables, job.settings["study"], show_text)
    )
