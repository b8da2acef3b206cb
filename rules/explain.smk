# Consumes a dataset's trained models. Produces explanations/{dataset}/: the attributions and, from
# them and without a model, the figures and the measures of trust.

from dissensus.io.paths import RunPaths
from dissensus.workflow.params import explanations as explanation_params

EXPLAINED_DATASETS = explanation_params.list_explained_datasets(CONFIG)
EXPLANATION = RESULTS.get_explanations("{dataset}")
EXPLANATION_TABLES = [
    EXPLANATION.attributions,
    EXPLANATION.cases,
    EXPLANATION.checks,
    EXPLANATION.layers,
    EXPLANATION.record,
]
EXPLANATIONS = expand(
    [EXPLANATION.figures, EXPLANATION.trust, EXPLANATION.agreement], dataset=EXPLAINED_DATASETS
)


def get_id_check(wildcards):
    if CONFIG.explain.ids.get(wildcards.dataset):
        return [RESULTS.get_explanations(wildcards.dataset).id_check_marker]
    return []


def get_explainable_records(wildcards):
    keys = explanation_params.list_explainable_runs(CONFIG, wildcards.dataset)
    return [RESULTS.get_run(key).record for key in keys]


def list_explainable_models(input):
    return [RunPaths(Path(record).parent).weights for record in input.records]


rule check_ids:
    input:
        items_table=DATASET.items,
    output:
        marker=EXPLANATION.id_check_marker,
    log:
        RESULTS.logs / "check_ids/{dataset}.log",
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=bind_settings(explanation_params.get_id_check_settings),
        call=bind_call("check_ids", "explain {dataset}"),
    shell:
        RUN_JOB


rule attribute:
    input:
        checks=get_id_check,
        items_table=DATASET.items,
        summaries=get_summaries,
        records=get_explainable_records,
    output:
        tables=EXPLANATION_TABLES,
    log:
        RESULTS.logs / "attribute/{dataset}.log",
    # After the scores, which are quick and which users wait for.
    priority: -1
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        **get_model_resources(
            list_explainable_models, lambda wildcards: 10 * max(CONFIG.explain.items, 1)
        ),
    params:
        settings=bind_settings(explanation_params.get_attribute_settings),
        call=bind_call("attribute", "explain {dataset}", get_device_options),
    shell:
        RUN_JOB


rule draw_explanations:
    input:
        tables=EXPLANATION_TABLES,
    output:
        figures=directory(EXPLANATION.figures),
    log:
        RESULTS.logs / "draw_explanations/{dataset}.log",
    conda:
        ENVIRONMENT
    threads: 4
    resources:
        **get_table_resources(),
    params:
        settings=bind_settings(explanation_params.get_title_settings),
        call=bind_call("draw_explanations", "figures {dataset}"),
    shell:
        RUN_JOB


rule judge_explanations:
    input:
        tables=EXPLANATION_TABLES,
    output:
        trust=EXPLANATION.trust,
        agreement=EXPLANATION.agreement,
    log:
        RESULTS.logs / "judge_explanations/{dataset}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=bind_settings(explanation_params.get_title_settings),
        call=bind_call("judge_explanations", "trust {dataset}"),
    shell:
        RUN_JOB
