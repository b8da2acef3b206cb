from dissensus.explain.selection import get_items_by_id
from dissensus.io.storage import read_parquet, write_text
from dissensus.stages import Job


def run_stage(job: Job) -> None:
    get_items_by_id(read_parquet(job.input.items_table).set_index("item_id"), job.settings["ids"])
    write_text(job.output.marker, "")
