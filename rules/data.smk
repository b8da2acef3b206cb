# Consumes each dataset's source. Produces data/{dataset}/: its items and its votes.

from dissensus.config.sources import TRAITS_PART
from dissensus.workflow.params import data as data_params

DATA = expand([DATASET.items, DATASET.votes], dataset=DATASETS)


def get_downloads(wildcards):
    paths = data_params.get_download_paths(CONFIG, wildcards.dataset)
    return [path for part, path in paths.items() if part != TRAITS_PART]


def get_traits_download(wildcards):
    paths = data_params.get_download_paths(CONFIG, wildcards.dataset)
    return [path for part, path in paths.items() if part == TRAITS_PART]


rule download:
    output:
        file=DATASET.downloads / "{part}",
    log:
        RESULTS.logs / "download/{dataset}/{part}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=bind_settings(data_params.get_download_settings),
        call=bind_call("download", "{dataset}", data_params.get_download_options),
    shell:
        RUN_JOB


# A local source is no input: `settings` holds the digest of its content.
rule disaggregate:
    input:
        downloads=get_downloads,
    output:
        items_table=DATASET.items,
        votes=DATASET.votes,
        set_aside=DATASET.set_aside,
        pseudonyms=DATASET.pseudonyms,
    log:
        RESULTS.logs / "disaggregate/{dataset}.log",
    conda:
        ENVIRONMENT
    resources:
        **get_table_resources(),
    params:
        settings=bind_settings(data_params.get_disaggregate_settings),
        call=bind_call("disaggregate", "{dataset}", data_params.get_source_options),
    shell:
        RUN_JOB


rule choose_members:
    input:
        items_table=DATASET.items,
        votes=DATASET.votes,
        pseudonyms=DATASET.pseudonyms,
    output:
        members=DATASET.member_votes,
    log:
        RESULTS.logs / "choose_members/{dataset}.log",
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=bind_settings(data_params.get_member_settings),
        call=bind_call("choose_members", "{dataset}"),
    shell:
        RUN_JOB


rule choose_heads:
    input:
        items_table=DATASET.items,
        votes=DATASET.votes,
        pseudonyms=DATASET.pseudonyms,
    output:
        members=DATASET.head_votes,
    log:
        RESULTS.logs / "choose_heads/{dataset}.log",
    priority: 2
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=bind_settings(),
        call=bind_call("choose_heads", "{dataset}"),
    shell:
        RUN_JOB
