# Consumes the audits, the tables of scores and the explanations. Produces report.html.

from dissensus.workflow.params.report import get_report_settings


rule build_report:
    input:
        audits=expand(DATASET.audit, dataset=DATASETS),
        analyses=rules.analyze_votes.output.analyses,
        data=expand(
            [DATASET.items, DATASET.slices, DATASET.votes, DATASET.annotators], dataset=DATASETS
        ),
        tables=[*rules.score.output, rules.score_tables.output.references],
        records=RUN_RECORDS,
        summaries=SUMMARY_TABLES[:1] if SUMMARIZED_DATASETS else [],
        explanations=expand(EXPLANATION_TABLES, dataset=EXPLAINED_DATASETS),
        agreements=expand(EXPLANATION.agreement, dataset=EXPLAINED_DATASETS),
    output:
        page=report(RESULTS.report, category="Report"),
        test_items=report(RESULTS.tables / "test_items.csv", category="Tables"),
    log:
        RESULTS.logs / "build_report.log",
    conda:
        ENVIRONMENT
    resources:
        **get_table_resources(),
    params:
        settings=bind_settings(get_report_settings),
        call=bind_call("build_report", "report"),
    shell:
        RUN_JOB


REPORT = list(rules.build_report.output)
