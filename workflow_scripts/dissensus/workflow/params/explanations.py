"""The params of the rules that explain predictions."""

from dataclasses import asdict

from dissensus.config import Config, ExplanationConfig
from dissensus.io.paths import RunKey
from dissensus.provenance.settings import dump_settings
from dissensus.registries.explainers import EXPLAINERS
from dissensus.workflow.params import StageParams, list_runs


def list_explained_datasets(config: Config) -> list[str]:
    if not config.explained_modes:
        return []
    explain = config.explain
    return [name for name in config.study.datasets if explain.items or explain.ids.get(name)]


def list_explainable_runs(config: Config, dataset: str) -> list[RunKey]:
    """Return the runs from which those to explain are selected, in a fixed order."""
    modes = config.explained_modes
    return sorted(
        run
        for run in list_runs(config)
        if run.dataset == dataset and run.mode in modes and config.keeps_weights(run.mode, run.seed)
    )


def get_id_check_settings(config: Config, dataset: str) -> StageParams:
    return {"ids": config.explain.ids[dataset]}


def get_attribute_settings(config: Config, dataset: str) -> StageParams:
    ids = config.explain.ids.get(dataset, [])
    unused_keys = {key for spec in EXPLAINERS.values() for key in spec.config_keys}
    unused_keys -= {key for name in config.explain.methods for key in EXPLAINERS[name].config_keys}
    unused_keys |= {"ids", "modes", "items", "select"} if ids else {"ids", "modes"}
    return {
        "explain": dump_settings(config.explain, ExplanationConfig, exclude=unused_keys),
        "ids": ids,
        "runs": list(map(asdict, list_explainable_runs(config, dataset))),
    }


def get_title_settings(config: Config, dataset: str) -> StageParams:
    return {"dataset": dataset, "synthetic": config.datasets[dataset].synthetic}
