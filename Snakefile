# Dissensus: from annotators' votes to a comparison of the ways to train on them.

import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")


include: "rules/setup.smk"
include: "rules/resources.smk"
include: "rules/data.smk"
include: "rules/audit.smk"
include: "rules/summaries.smk"
include: "rules/train.smk"
include: "rules/score.smk"
include: "rules/explain.smk"
include: "rules/report.smk"
include: "rules/failures.smk"
include: "rules/obsolete.smk"
include: "rules/staleness.smk"


rule all:
    default_target: True
    input:
        DATA,
        AUDITS,
        ANALYSES,
        SUMMARIES,
        RUN_RECORDS,
        SCORES,
        EXPLANATIONS,
        REPORT,
        CLEANUP,


rule data:
    input:
        DATA,
        AUDITS,
        CLEANUP,


rule audit:
    input:
        DATA,
        AUDITS,
        ANALYSES,
        CLEANUP,


rule summaries:
    input:
        SUMMARIES,
        CLEANUP,


rule train:
    input:
        RUN_RECORDS,
        CLEANUP,


rule metrics:
    input:
        SCORES,
        CLEANUP,


rule explain:
    input:
        EXPLANATIONS,
        CLEANUP,


rule report:
    input:
        REPORT,
        CLEANUP,


onstart:
    if message := messages.format_start_message(CONFIG):
        print(message)


onsuccess:
    if not is_progress_displayed() and not workflow.touch:
        print(messages.format_success_message(CONFIG, {job.name for job in workflow.dag.jobs}))


onerror:
    print(handle_failure(list(workflow.dag.needrun_jobs())))
