"""The params of the rules that check a dataset before training."""

from dissensus.config import Config
from dissensus.workflow.params import StageParams


def get_split_check_settings(config: Config, dataset: str) -> StageParams:
    return {"dataset": dataset, "is_ordinal": config.datasets[dataset].task_kind == "ordinal"}


def get_token_check_settings(config: Config, dataset: str, model: str) -> StageParams:
    return {"dataset": dataset, "model": model, "max_length": config.models[model].max_length}
