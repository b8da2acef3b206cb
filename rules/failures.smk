# What follows a failed job. The profiles let the independent jobs continue.

import time

from dissensus.provenance.ownership import mark_outdated

START_TIME = time.time()
# The rules whose outputs describe the whole study.
DATA_SUMMARY_RULES = {"audit_tables", "analyze_votes", "summary_tables"}
RUN_SUMMARY_RULES = {"score", "score_tables", "build_report"}


def handle_failure(unfinished_jobs):
    """Rename the study-wide outputs that are now outdated, and return the closing message."""
    unfinished_rules = {job.name for job in unfinished_jobs}
    outdated_rules = unfinished_rules & (DATA_SUMMARY_RULES | RUN_SUMMARY_RULES)
    # Also where the target did not include them.
    if outdated_rules:
        outdated_rules.add("build_report")
    if "disaggregate" in unfinished_rules:
        outdated_rules.add("analyze_votes")
    if unfinished_rules & {"disaggregate", "fine_tune"}:
        outdated_rules |= RUN_SUMMARY_RULES
    paths = [Path(path) for name in outdated_rules for path in workflow.get_rule(name).output]
    renamed_paths = [path for path in map(mark_outdated, sorted(paths)) if path]
    log_paths = [Path(log) for job in unfinished_jobs for log in job.log]
    return messages.format_failure_message(log_paths, START_TIME, renamed_paths)
