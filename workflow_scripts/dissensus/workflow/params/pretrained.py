"""The pretrained models that a study needs, and the params of the rule that fetches them."""

import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from dissensus.config import Config, PretrainedKind, SummarizationConfig
from dissensus.io.digests import hash_text
from dissensus.workflow.params import StageParams, get_result_paths, hash_source_once


@dataclass(frozen=True)
class PretrainedSpec:
    checkpoint: str
    revision: str | None = None
    kind: PretrainedKind = "encoder"

    @property
    def name(self) -> str:
        """The name of its directory under pretrained/, which every job that needs it shares."""
        readable_name = re.sub(r"[^A-Za-z0-9_-]", "-", Path(self.checkpoint).name)[:60]
        name = f"{readable_name}-{hash_text(f'{self.checkpoint}@{self.revision}')[:8]}"
        return name if self.kind == "encoder" else f"{name}-{self.kind}"

    def get_directory(self, config: Config) -> Path:
        return get_result_paths(config).pretrained / self.name


def get_encoder_directory(config: Config, model: str) -> Path:
    entry = config.models[model]
    return PretrainedSpec(entry.checkpoint, entry.revision).get_directory(config)


def get_summary_models(settings: SummarizationConfig) -> dict[PretrainedKind, PretrainedSpec]:
    """Return the models that a dataset's summaries and their scores need."""
    return {
        kind: PretrainedSpec(
            getattr(settings, key), settings.revision if kind == "summarizer" else None, kind
        )
        for kind, key in settings.get_checkpoint_keys().items()
    }


def list_pretrained(config: Config) -> dict[str, PretrainedSpec]:
    """Return every model of the catalogue and of the study's summaries, by directory name."""
    specs = [PretrainedSpec(model.checkpoint, model.revision) for model in config.models.values()]
    for dataset in config.study.datasets:
        if settings := config.datasets[dataset].summarize:
            specs += get_summary_models(settings).values()
    return {spec.name: spec for spec in specs}


def get_fetch_settings(config: Config, name: str) -> StageParams:
    spec = list_pretrained(config)[name]
    directory = Path(spec.checkpoint).expanduser()
    if directory.is_dir():
        spec = replace(spec, checkpoint=str(directory), revision=hash_source_once(directory))
    return asdict(spec)


def get_fetch_options(config: Config, name: str) -> StageParams:
    """Return the digest of a local checkpoint under `source_digests`. A hub model has none."""
    directory = Path(list_pretrained(config)[name].checkpoint).expanduser()
    digests = {str(directory): hash_source_once(directory)} if directory.is_dir() else {}
    return {"source_digests": digests}
