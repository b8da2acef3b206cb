"""The params of the rules that score runs and references."""

from dataclasses import asdict

from dissensus.config import Config
from dissensus.provenance.fingerprints import hash_settings
from dissensus.workflow.params import StageParams, list_runs
from dissensus.workflow.params.training import get_training_settings


def get_score_settings(config: Config) -> StageParams:
    datasets = config.study.datasets
    return {
        "runs": list(map(asdict, list_runs(config))),
        "synthetic": [name for name in datasets if config.datasets[name].synthetic],
        "optional_scores": {name: _get_optional_scores(config, name) for name in datasets},
        "compare": config.compare,
        "replacement_epsilons": {
            name: config.datasets[name].replacement_epsilon for name in datasets
        },
    }


def get_score_options(config: Config) -> StageParams:
    """Return a digest of the settings that each run must have been trained with."""
    settings = (get_training_settings(config, **asdict(run)) for run in list_runs(config))
    return {"run_settings_digests": list(map(hash_settings, settings))}


def get_reference_settings(config: Config, dataset: str) -> StageParams:
    optional_scores = _get_optional_scores(config, dataset) | {"against_softmax": True}
    return {"optional_scores": optional_scores, "dataset": dataset}


def _get_optional_scores(config: Config, dataset: str) -> StageParams:
    models = (config.models[name] for name in config.study.models)
    return {
        "against_softmax": any(model.soft_labels == "softmax" for model in models),
        "task_kind": config.datasets[dataset].task_kind,
    }
