"""The params of the training rule."""

from dissensus.config import Config, InputColumns, RunConfig, TrainingConfig
from dissensus.provenance.fingerprints import exclude_from_fingerprint
from dissensus.provenance.settings import dump_settings
from dissensus.provenance.versions import MODE_VERSIONS
from dissensus.registries.modes import MODES, list_unused_training_keys
from dissensus.workflow.params import StageParams, get_device_options


def get_training_settings(
    config: Config, dataset: str, model: str, mode: str, seed: int | str
) -> StageParams:
    entry = config.datasets[dataset]
    columns = entry.model_dump(include=set(InputColumns.model_fields))
    run = RunConfig(
        dataset=dataset,
        model=model,
        mode=mode,
        seed=int(seed),
        task_kind=entry.task_kind,
        training=config.models[model],
        keep_members=MODES[mode].has_members and config.ensemble.keep_members,
        keep_weights=config.keep_weights.includes_run(mode, int(seed)),
        columns=InputColumns(**columns, summarized=entry.summarize is not None),
    )
    version = {"mode_version": MODE_VERSIONS[mode]} if mode in MODE_VERSIONS else {}
    return dump_run_settings(run) | version


def dump_run_settings(run: RunConfig) -> StageParams:
    """Return the settings of the job that trains `run`."""
    unused_keys = list_unused_training_keys(run.mode)
    values = run.model_dump(exclude={"training", "columns"}) | {
        "training": dump_settings(run.training, TrainingConfig, exclude=unused_keys),
        "columns": dump_settings(run.columns, InputColumns) if run.columns else None,
    }
    # These decide whether the weights are an output, and change no output.
    excluded_keys = ["keep_members", "keep_weights"]
    if run.task_kind == "categorical":  # as in the fingerprints from before the key existed
        excluded_keys.append("task_kind")
    return {"run": exclude_from_fingerprint(values, excluded_keys)}


def get_training_options(config: Config, **_wildcards: str) -> StageParams:
    return get_device_options(config) | {"checkpoint_minutes": config.checkpoint_minutes}
