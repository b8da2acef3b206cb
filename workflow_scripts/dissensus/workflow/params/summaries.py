"""The params of the rules that make and score summaries."""

from pathlib import Path

from dissensus.config import SUMMARY_RUNTIME_KEYS, Config, SummarizationConfig
from dissensus.errors import UserError
from dissensus.provenance.settings import mark_added_keys
from dissensus.provenance.versions import SUMMARY_BACKEND_VERSIONS
from dissensus.workflow.params import StageParams, get_device_options, get_result_paths
from dissensus.workflow.params.data import get_disaggregate_settings, get_source_options
from dissensus.workflow.params.pretrained import get_summary_models


def list_summarized_datasets(config: Config) -> list[str]:
    return [name for name in config.study.datasets if config.datasets[name].summarize]


def get_summarizer_directories(config: Config, dataset: str) -> dict[str, Path]:
    """Return the directory of the `tokenizer` and, for the seq2seq back end, the `summarizer`."""
    specs = get_summary_models(_get_summarization_config(config, dataset))
    return {kind: spec.get_directory(config) for kind, spec in specs.items() if kind != "encoder"}


def get_scorer_directory(config: Config, dataset: str) -> Path:
    specs = get_summary_models(_get_summarization_config(config, dataset))
    return specs["encoder"].get_directory(config)


def get_summarize_settings(config: Config, dataset: str) -> StageParams:
    summarization = _get_summarization_config(config, dataset)
    source_settings = get_disaggregate_settings(config, dataset) if summarization.column else {}
    return source_settings | {
        "summarize": mark_added_keys(summarization.dump_output_settings(), SummarizationConfig),
        "backend_version": SUMMARY_BACKEND_VERSIONS.get(summarization.backend),
    }


def get_summarize_options(config: Config, dataset: str) -> StageParams:
    summarization = _get_summarization_config(config, dataset)
    return {
        **(get_source_options(config, dataset) if summarization.column else {}),
        **get_device_options(config),
        "summarize": summarization.model_dump(include=SUMMARY_RUNTIME_KEYS),
        # Not an output, since it must outlast a failed job.
        "cache_directory": get_result_paths(config).get_summary_cache(dataset),
    }


def get_summary_score_settings(config: Config, dataset: str) -> StageParams:
    summarization = _get_summarization_config(config, dataset)
    return {"scorer": summarization.scorer, "layer": summarization.scorer_layer}


def get_summary_tables_settings(config: Config) -> StageParams:
    return {
        "datasets": [
            {"dataset": name, "synthetic": config.datasets[name].synthetic}
            | _get_summarization_config(config, name).model_dump(include={"backend", "scorer"})
            for name in list_summarized_datasets(config)
        ]
    }


def _get_summarization_config(config: Config, dataset: str) -> SummarizationConfig:
    if (summarization := config.datasets[dataset].summarize) is None:
        raise UserError(f"datasets.{dataset} has no `summarize`, so it has no summaries. Add one.")
    return summarization
