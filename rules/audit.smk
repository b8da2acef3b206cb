# Consumes data/{dataset}/ and its source. Produces what is known of each corpus before training:
# its slices, its annotators, its audit, and the paper's table 1; and from those, audit.html and
# tables/{dataset}/. No training job reads these.

from dissensus.workflow.params import audit as audit_params

AUDIT_TABLES = [RESULTS.tables / "audit.md", *list_table_files("table1_corpora")]
AUDITS = expand([DATASET.annotators, DATASET.slices], dataset=DATASETS) + AUDIT_TABLES


rule describe:
    input:
        downloads=get_downloads,
        traits_download=get_traits_download,
        items_table=DATASET.items,
        votes=DATASET.votes,
        pseudonyms=DATASET.pseudonyms,
    output:
        annotators=DATASET.annotators,
        slices=DATASET.slices,
    log:
        RESULTS.logs / "describe/{dataset}.log",
    # Before any training, since it can find an error in the source.
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        **get_table_resources(),
    params:
        settings=bind_settings(data_params.get_describe_settings),
        call=bind_call("describe", "{dataset}", data_params.get_source_options),
    shell:
        RUN_JOB


rule audit_dataset:
    input:
        downloads=get_downloads,
        items_table=DATASET.items,
        votes=DATASET.votes,
        pseudonyms=DATASET.pseudonyms,
        set_aside=DATASET.set_aside,
    output:
        audit=DATASET.audit,
    log:
        RESULTS.logs / "audit/{dataset}.log",
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        **get_table_resources(),
    params:
        settings=bind_settings(audit_params.get_audit_settings),
        call=bind_call("audit", "{dataset}", data_params.get_source_options),
    shell:
        RUN_JOB


rule audit_tables:
    input:
        audits=expand(DATASET.audit, dataset=DATASETS),
    output:
        tables=AUDIT_TABLES,
    log:
        RESULTS.logs / "audit_tables.log",
    priority: 1
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=bind_settings(audit_params.get_audit_tables_settings),
        call=bind_call("audit_tables", "audit"),
    shell:
        RUN_JOB


def list_dataset_tables(stem):
    return [RESULTS.tables / dataset / f"{stem}.csv" for dataset in DATASETS]


# One job for every dataset and for the page, since start-up is most of its time.
rule analyze_votes:
    input:
        audits=expand(DATASET.audit, dataset=DATASETS),
        data=expand(
            [
                DATASET.items,
                DATASET.votes,
                DATASET.set_aside,
                DATASET.pseudonyms,
                DATASET.annotators,
            ],
            dataset=DATASETS,
        ),
    output:
        page=report(RESULTS.audit_page, category="Report"),
        findings=RESULTS.tables / "findings.md",
        analyses=expand(DATASET.analysis, dataset=DATASETS),
        annotators=list_dataset_tables("annotators"),
        group_differences=list_dataset_tables("group_differences"),
        labels=list_dataset_tables("labels"),
        review_queue=list_dataset_tables("review_queue"),
        class_agreement=list_dataset_tables("class_agreement"),
        co_votes=list_dataset_tables("co_votes"),
        replacement_test=list_dataset_tables("replacement_test"),
    log:
        RESULTS.logs / "analyze_votes.log",
    priority: 1
    conda:
        ENVIRONMENT
    resources:
        **get_table_resources(),
    params:
        settings=bind_settings(audit_params.get_analysis_settings),
        call=bind_call("analyze_votes", "audit"),
    shell:
        RUN_JOB


ANALYSES = list(rules.analyze_votes.output)
