"""Verifying the costly outputs of release 0.4.0, and giving each the recipe it was made from."""

from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from dissensus.config import Config, PretrainedKind
from dissensus.io.digests import hash_text
from dissensus.io.paths import RunPaths
from dissensus.io.storage import read_json, read_parquet
from dissensus.migration.changes import STAGE_VERSION, Migration
from dissensus.migration.inventory import get_stamp_path
from dissensus.migration.runs import adopt_run
from dissensus.provenance.fingerprints import select_fingerprinted
from dissensus.provenance.revisions import hash_pretrained
from dissensus.summaries.chunking import count_tokens, load_token_counter
from dissensus.workflow.params import get_result_paths, serialize_params
from dissensus.workflow.params.data import get_download_paths, get_download_settings
from dissensus.workflow.params.pretrained import PretrainedSpec
from dissensus.workflow.params.summaries import get_summarize_settings, get_summarizer_directories

# A stamp is a hash of the job's settings and of one of these digests of its source code.
DOWNLOAD_CODE_DIGEST = "f2d30ea92092c197"
SUMMARIZE_CODE_DIGEST = "b513e9f77148ba0d"


def adopt_outputs(config: Config, migration: Migration) -> None:
    """Set the recipe of each claimed download, fetched model, summary table and verified run."""
    results_directory = get_result_paths(config).directory
    for directory in results_directory.glob("pretrained/[!.]*/"):
        if directory in migration.records:
            _adopt_pretrained(directory, migration)
    for dataset in config.datasets:
        _adopt_downloads(config, dataset, migration)
        _adopt_summaries(config, dataset, migration)
    for path in sorted(results_directory.glob("runs/*/*/*/*/run.json")):
        if path in migration.records:
            run = RunPaths(path.parent)
            model = config.models.get(run.directory.parents[1].name)
            adopt_run(run, model, migration)
            origin = read_json(run.record).get("pretrained")
            if (
                origin
                and model
                and (model.checkpoint, model.revision) == (origin["checkpoint"], None)
            ):
                # For a study whose pretrained/ was deleted.
                directory = PretrainedSpec(model.checkpoint).get_directory(config)
                migration.pins.setdefault(directory, origin["revision"])


def _matches_stamp(path: Path, settings: dict[str, Any], code_digest: str) -> bool:
    stamp = get_stamp_path(path)
    expected = hash_text(serialize_params(select_fingerprinted(settings)) + code_digest)
    return stamp.is_file() and stamp.read_text() == expected


def _adopt_pretrained(directory: Path, migration: Migration) -> None:
    origin = read_json(directory / "origin.json")
    digest = hash_pretrained(origin["revision"], STAGE_VERSION)
    migration.records[directory] = replace(migration.records[directory], content_digest=digest)
    kinds = (kind for kind in get_args(PretrainedKind) if directory.name.endswith(kind))
    kind: PretrainedKind = next(kinds, "encoder")
    if Path(origin["checkpoint"]).is_dir():
        requested_revision = origin["revision"]  # the digest of that directory
    else:
        migration.pins[directory] = origin["revision"]
        # A branch or tag cannot be read from the directory's name. The pin fetches its commit.
        is_default = directory.name == PretrainedSpec(origin["checkpoint"], None, kind).name
        requested_revision = None if is_default else origin["revision"]
    settings = {"checkpoint": origin["checkpoint"], "revision": requested_revision, "kind": kind}
    migration.set_recipe([directory], "fetch_model", settings, {})


def _adopt_downloads(config: Config, dataset: str, migration: Migration) -> None:
    for part, path in get_download_paths(config, dataset).items():
        if (record := migration.records.get(path)) is None:
            continue
        settings = get_download_settings(config, dataset, part)
        has_checksum = settings["sha256"] == record.files["."]["sha256"]
        if has_checksum or _matches_stamp(path, settings, DOWNLOAD_CODE_DIGEST):
            migration.set_recipe([path], "download", settings, {})


def _adopt_summaries(config: Config, dataset: str, migration: Migration) -> None:
    """Adopt a table whose cache was deleted. With a cache, making it again is free and exact."""
    summarization = config.datasets[dataset].summarize
    results = get_result_paths(config)
    path, items_path = results.get_dataset(dataset).summaries, results.get_dataset(dataset).items
    if not summarization or not {path, items_path} <= migration.records.keys():
        return
    settings, models = (
        get_summarize_settings(config, dataset),
        get_summarizer_directories(config, dataset),
    )
    if (
        any(results.get_summary_cache(dataset).glob("*.txt"))
        or not _matches_stamp(path, {"summarize": settings["summarize"]}, SUMMARIZE_CODE_DIGEST)
        or not Path(models["tokenizer"], "tokenizer.json").is_file()
    ):
        return
    tokenizer = load_token_counter(Path(models["tokenizer"]))
    texts = read_parquet(items_path).set_index("item_id")["text"]
    token_counts = texts.map(lambda text: count_tokens(tokenizer, text))
    stored_counts = read_parquet(path).set_index("item_id")["source_tokens"]
    if (
        stored_counts.to_dict()
        == token_counts[token_counts > summarization.effective_threshold].to_dict()
    ):
        inputs = {name: migration.get_digests([model]) for name, model in models.items()}
        inputs["downloads"] = migration.get_digests([*get_download_paths(config, dataset).values()])
        inputs["items_table"] = migration.get_digests([items_path])
        migration.set_recipe([path], "summarize", settings, inputs)
