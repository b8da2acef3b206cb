# Consumes the runs' predictions. Produces tables/: the scores, the comparisons and their verdict,
# and the paper's tables 2 to 4.

from dissensus.workflow.params import scoring as scoring_params

REFERENCES = RESULTS.get_references("{dataset}")


rule score:
    input:
        items_tables=expand(DATASET.items, dataset=DATASETS),
        metadata=expand([DATASET.slices, DATASET.votes, DATASET.annotators], dataset=DATASETS),
        predictions=[run.predictions for run in RUNS],
        records=RUN_RECORDS,
    output:
        metrics=report(RESULTS.tables / "metrics.csv", category="Tables"),
        comparisons=report(RESULTS.tables / "comparisons.csv", category="Tables"),
        breakdown=RESULTS.tables / "breakdown.csv",
        classes=RESULTS.tables / "classes.csv",
        confusion=RESULTS.tables / "confusion.csv",
        reliability=RESULTS.tables / "reliability.csv",
        review=RESULTS.tables / "review.csv",
        acceptance=RESULTS.tables / "acceptance.csv",
        replacement_test=RESULTS.tables / "replacement_test.csv",
        overruled=report(RESULTS.tables / "overruled.csv", category="Tables"),
    log:
        RESULTS.logs / "score.log",
    conda:
        ENVIRONMENT
    resources:
        **get_table_resources(),
    params:
        settings=bind_settings(scoring_params.get_score_settings),
        call=bind_call("score", "scores", scoring_params.get_score_options),
    shell:
        RUN_JOB


rule score_references:
    input:
        items_table=DATASET.items,
        votes=[DATASET.votes, DATASET.annotators],
        summaries=get_summaries,
    output:
        references=REFERENCES,
    log:
        RESULTS.logs / "score_references/{dataset}.log",
    conda:
        ENVIRONMENT
    resources:
        **get_table_resources(),
    params:
        settings=bind_settings(scoring_params.get_reference_settings),
        call=bind_call("score_references", "{dataset}"),
    shell:
        RUN_JOB


rule score_tables:
    input:
        metrics=rules.score.output.metrics,
        comparisons=rules.score.output.comparisons,
        references=expand(REFERENCES, dataset=DATASETS),
    output:
        verdict=RESULTS.tables / "verdict.md",
        references=RESULTS.tables / "references.csv",
        tables=list_table_files("headline", "table2_accuracy_f1", "table3_confidence", "table4_jsd"),
    log:
        RESULTS.logs / "score_tables.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=bind_settings(),
        call=bind_call("score_tables", "tables"),
    shell:
        RUN_JOB


SCORES = [*rules.score.output, *rules.score_tables.output]
