# Consumes the items of each dataset that has `summarize`. Produces its summaries.parquet, which
# training reads, and their scores and tables/summaries.*, which it does not.

from dissensus.workflow.params import summaries as summary_params

SUMMARIZED_DATASETS = summary_params.list_summarized_datasets(CONFIG)
SUMMARY_TABLES = list_table_files("summaries")
SUMMARIES = expand([DATASET.summaries, DATASET.summary_scores], dataset=SUMMARIZED_DATASETS)
if SUMMARIZED_DATASETS:
    SUMMARIES += SUMMARY_TABLES


def get_summaries(wildcards):
    """Return the dataset's table of summaries in a list, which is empty if it has none."""
    if wildcards.dataset in SUMMARIZED_DATASETS:
        return [RESULTS.get_dataset(wildcards.dataset).summaries]
    return []


def get_summarizer_directories(wildcards):
    return summary_params.get_summarizer_directories(CONFIG, wildcards.dataset)


def build_backend_pattern(*backends):
    """Return a pattern of the datasets that one of `backends` summarises."""
    return build_name_pattern(
        name for name in SUMMARIZED_DATASETS if CONFIG.datasets[name].summarize.backend in backends
    )


rule summarize:
    input:
        unpack(get_summarizer_directories),
        downloads=get_downloads,
        items_table=DATASET.items,
    output:
        summaries=DATASET.summaries,
    log:
        RESULTS.logs / "summarize/{dataset}.log",
    wildcard_constraints:
        dataset=build_backend_pattern("seq2seq"),
    # Before any training, so that a wrong key or column is found before hours are spent.
    priority: 1
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        **get_model_resources(lambda input: [input.summarizer], lambda wildcards: 50),
    params:
        settings=bind_settings(summary_params.get_summarize_settings),
        call=bind_call("summarize", "{dataset}", summary_params.get_summarize_options),
    shell:
        RUN_JOB


# On the login node, which can reach an endpoint. None of these back ends runs a model here.
use rule summarize as summarize_lightly with:
    output:
        summaries=update(DATASET.summaries),
    wildcard_constraints:
        dataset=build_backend_pattern("endpoint", "column", "extractive"),
    threads: 1
    resources:
        gpu=0,
        mem_mb=2000,
        runtime=60,


localrules:
    summarize_lightly,


rule score_summaries:
    input:
        items_table=DATASET.items,
        summaries=DATASET.summaries,
        scorer=lambda wildcards: summary_params.get_scorer_directory(CONFIG, wildcards.dataset),
    output:
        scores=DATASET.summary_scores,
    log:
        RESULTS.logs / "score_summaries/{dataset}.log",
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        **get_model_resources(lambda input: [input.scorer], lambda wildcards: 2),
    params:
        settings=bind_settings(summary_params.get_summary_score_settings),
        call=bind_call("score_summaries", "{dataset}", get_device_options),
    shell:
        RUN_JOB


rule summary_tables:
    input:
        scores=expand(DATASET.summary_scores, dataset=SUMMARIZED_DATASETS),
    output:
        tables=SUMMARY_TABLES,
    log:
        RESULTS.logs / "summary_tables.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=bind_settings(summary_params.get_summary_tables_settings),
        call=bind_call("summary_tables", "summaries"),
    shell:
        RUN_JOB
