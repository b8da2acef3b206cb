"""The params of the rules that download and read a dataset."""

from collections.abc import Iterator
from pathlib import Path

from dissensus.config import Config, EnsembleConfig, MetadataConfig, ReaderConfig, is_remote
from dissensus.config.sources import TRAITS_PART
from dissensus.config.validation import list_checkpoints, list_local_files
from dissensus.provenance.settings import dump_settings
from dissensus.workflow.params import StageParams, get_result_paths, hash_source_once


def get_download_paths(config: Config, dataset: str) -> dict[str, Path]:
    """Return the destination of each of the dataset's remote files, by part."""
    directory = get_result_paths(config).get_dataset(dataset).downloads
    locations = config.datasets[dataset].locations
    return {part: directory / part for part, location in locations.items() if is_remote(location)}


def list_read_paths(config: Config) -> Iterator[tuple[str, Path]]:
    """Yield the config key and the path of each local file or directory that the study reads."""
    for dataset, key, path in list_local_files(config):
        yield f"datasets.{dataset}.{key}", path
    for dataset in config.study.datasets:
        for part in get_download_paths(config, dataset):
            if mirrored_path := _get_mirrored_path(config, dataset, part):
                yield "mirror", mirrored_path
    for key, checkpoint in list_checkpoints(config):
        if (directory := Path(checkpoint).expanduser()).is_dir():
            yield key, directory


def get_download_settings(config: Config, dataset: str, part: str) -> StageParams:
    entry = config.datasets[dataset]
    sha256 = entry.sha256.get(entry.get_file_names()[part])
    mirrored_path = _get_mirrored_path(config, dataset, part)
    if not sha256 and mirrored_path and mirrored_path.is_file():
        # Without a checksum, the mirror's copy can change like any local file.
        sha256 = hash_source_once(mirrored_path)
    return {"url": entry.locations[part], "sha256": sha256}


def get_download_options(config: Config, dataset: str, part: str) -> StageParams:
    return {"mirrored_path": _get_mirrored_path(config, dataset, part)}


def get_disaggregate_settings(config: Config, dataset: str) -> StageParams:
    entry = config.datasets[dataset]
    local_paths = _omit_traits(_get_local_paths(config, dataset))
    return {
        "reading": dump_settings(entry, ReaderConfig),
        "names": _omit_traits(entry.get_file_names()),
        "contents": {part: hash_source_once(path) for part, path in local_paths.items()},
    }


def get_source_options(config: Config, dataset: str) -> StageParams:
    """Return the options of any job that reads the dataset's source."""
    entry, local_paths = config.datasets[dataset], _get_local_paths(config, dataset)
    names = entry.get_file_names()
    download_paths = _omit_traits(get_download_paths(config, dataset))
    return {
        "paths": _omit_traits(local_paths) | download_paths,
        "unverified_paths": [
            path for part, path in download_paths.items() if names[part] not in entry.sha256
        ],
        "source_digests": {str(path): hash_source_once(path) for path in local_paths.values()},
    }


def get_describe_settings(config: Config, dataset: str) -> StageParams:
    traits_path = _get_local_paths(config, dataset).get(TRAITS_PART)
    keys = set(MetadataConfig.model_fields)
    return get_disaggregate_settings(config, dataset) | {
        "metadata": config.datasets[dataset].model_dump(include=keys, exclude_none=True),
        "traits_content": hash_source_once(traits_path) if traits_path else None,
    }


def get_member_settings(config: Config, dataset: str) -> StageParams:
    return dump_settings(config.ensemble, EnsembleConfig, exclude=["keep_members"])


def _get_local_paths(config: Config, dataset: str) -> dict[str, Path]:
    return {
        part: Path(location).expanduser()
        for part, location in config.datasets[dataset].locations.items()
        if not is_remote(location)
    }


def _omit_traits[T](values_by_part: dict[str, T]) -> dict[str, T]:
    """Remove the part of `traits_file`, which only the `describe` rule reads."""
    return {part: value for part, value in values_by_part.items() if part != TRAITS_PART}


def _get_mirrored_path(config: Config, dataset: str, part: str) -> Path | None:
    if config.mirror is None:
        return None
    return Path(config.mirror).expanduser() / config.datasets[dataset].get_file_names()[part]
