# Consumes data/{dataset}/ and a pretrained model. Produces runs/{dataset}/{model}/{mode}/{seed}/.

from dissensus.workflow.params import checks as check_params
from dissensus.workflow.params import pretrained as pretrained_params
from dissensus.workflow.params import training as training_params
from dissensus.workflow.resources import select_training_threads

RUN_RECORDS = [run.record for run in RUNS]
SPLIT_CHECK = DATASET.directory / ".splits_checked"
TOKEN_CHECK = DATASET.directory / ".tokens_checked_{model}"


def get_encoder_directory(wildcards):
    return pretrained_params.get_encoder_directory(CONFIG, wildcards.model)


def get_member_votes(wildcards):
    table = MODES[wildcards.mode].votes_table
    return [RESULTS.get_dataset(wildcards.dataset).directory / table] if table else []


def get_optional_run_outputs(wildcards):
    run, outputs = RESULTS.get_run(RunKey(**wildcards)), {}
    if MODES[wildcards.mode].predicts_per_annotator:
        outputs["member_predictions"] = run.member_predictions
    if CONFIG.keeps_weights(wildcards.mode, int(wildcards.seed)):
        return outputs | {"weights": run.weights}, []
    return outputs, [run.weights]


def count_training_passes(wildcards):
    """Return the forward passes per item. A training step costs as much as three."""
    return 3 * CONFIG.models[wildcards.model].epochs * MODES[wildcards.mode].passes_per_item


def get_training_priority(wildcards):
    """Start the longest runs first, so that no core is idle at the end."""
    return int(MODES[wildcards.mode].passes_per_item > 1)


def get_training_threads(wildcards, input):
    core_count = workflow.cores if workflow.is_main_process and workflow.local_exec else None
    return select_training_threads(input.pretrained, input.items_table, core_count)


rule fetch_model:
    output:
        model=directory(RESULTS.pretrained / "{name}"),
    log:
        RESULTS.logs / "fetch_model/{name}.log",
    wildcard_constraints:
        name=build_name_pattern(pretrained_params.list_pretrained(CONFIG)),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=bind_settings(pretrained_params.get_fetch_settings),
        call=bind_call("fetch_model", "pretrained", pretrained_params.get_fetch_options),
    shell:
        RUN_JOB


rule check_splits:
    input:
        items_table=DATASET.items,
    output:
        marker=SPLIT_CHECK,
    log:
        RESULTS.logs / "check_splits/{dataset}.log",
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=bind_settings(check_params.get_split_check_settings),
        call=bind_call("check_splits", "{dataset}"),
    shell:
        RUN_JOB


rule check_tokens:
    input:
        checks=SPLIT_CHECK,
        items_table=DATASET.items,
        summaries=get_summaries,
        pretrained=get_encoder_directory,
    output:
        marker=TOKEN_CHECK,
    log:
        RESULTS.logs / "check_tokens/{dataset}/{model}.log",
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=bind_settings(check_params.get_token_check_settings),
        call=bind_call("check_tokens", "{dataset} {model}"),
    shell:
        RUN_JOB


rule fine_tune:
    input:
        items_table=DATASET.items,
        summaries=get_summaries,
        members=get_member_votes,
        pretrained=get_encoder_directory,
        token_check=TOKEN_CHECK,
    output:
        predictions=RUN.predictions,
        record=RUN.record,
    log:
        RESULTS.logs / "fine_tune/{dataset}/{model}/{mode}/{seed}.log",
    priority: get_training_priority
    conda:
        ENVIRONMENT
    threads: get_training_threads
    resources:
        **get_model_resources(lambda input: [input.pretrained], count_training_passes),
    params:
        settings=bind_settings(training_params.get_training_settings),
        call=bind_call(
            "fine_tune",
            "{dataset} {model} {mode} {seed}",
            training_params.get_training_options,
            get_optional_run_outputs,
        ),
    shell:
        RUN_JOB
