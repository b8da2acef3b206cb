"""The params of the rules that audit the votes."""

from dissensus.config import Config
from dissensus.workflow.params import StageParams
from dissensus.workflow.params.data import get_disaggregate_settings


def get_audit_settings(config: Config, dataset: str) -> StageParams:
    entry, source_settings = config.datasets[dataset], get_disaggregate_settings(config, dataset)
    metadata = entry.model_dump(include={"citation", "synthetic", "reported"})
    return {
        "metadata": metadata | {"task_kind": entry.task_kind},
        "names": source_settings["names"],
        "contents": source_settings["contents"],
    }


def get_audit_tables_settings(config: Config) -> StageParams:
    return {"datasets": config.study.datasets}


def get_analysis_settings(config: Config) -> StageParams:
    datasets = [
        {
            "name": name,
            "task_kind": config.datasets[name].task_kind,
            "replacement_epsilon": config.datasets[name].replacement_epsilon,
        }
        for name in config.study.datasets
    ]
    return {"datasets": datasets, "text": config.report.text}
