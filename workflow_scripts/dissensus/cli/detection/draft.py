"""Writes the proposed study config, and reports the corpus that it reads."""

import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dissensus.annotation.audit import audit_corpus
from dissensus.cli.detection.checks import find_correction, get_counted_votes
from dissensus.cli.detection.classes import propose_class_keys
from dissensus.cli.detection.columns import DatasetEntry, list_unused_columns
from dissensus.cli.detection.config_text import format_config, format_yaml_value
from dissensus.cli.detection.inputs import read_inputs
from dissensus.cli.detection.proposal import Proposal, propose_dataset_config
from dissensus.cli.detection.source_files import derive_dataset_name, expand_paths
from dissensus.config import DatasetConfig
from dissensus.config.loading import RESOURCES_DIRECTORY, WORKFLOW_DIRECTORY, load_config
from dissensus.corpus.disaggregate import Corpus, build_corpus_from_source
from dissensus.corpus.formats.file import SourceFile
from dissensus.corpus.source import Source, build_dataset_files, read_source
from dissensus.corpus.split_check import check_splits
from dissensus.errors import UserError, format_values
from dissensus.io.overwrite import check_output_file
from dissensus.io.storage import write_text
from dissensus.models.proposal import propose_model
from dissensus.registries.modes import MODES
from dissensus.report.audit import format_findings

BUNDLED_CONFIG_PATHS = (
    WORKFLOW_DIRECTORY / "config.yaml",
    RESOURCES_DIRECTORY / "datasets.yaml",
    RESOURCES_DIRECTORY / "models.yaml",
)


def write_study_config(
    paths: Sequence[Path], user_entry: DatasetEntry, output_path: Path, force: bool = False
) -> str:
    """Write a study config for the votes in `paths`, and return the report to print."""
    paths = expand_paths(paths)
    other_paths = [
        Path(user_entry[key]) for key in user_entry.keys() & {"items_file", "traits_file"}
    ]
    check_output_file(output_path, [*paths, *other_paths, *BUNDLED_CONFIG_PATHS], force)
    inputs = read_inputs(paths, user_entry)
    name = derive_dataset_name([file.path for file in inputs.vote_files])
    proposal = propose_dataset_config(inputs, user_entry)
    parsed_files = {file.path: file for file in inputs.vote_files}
    del inputs  # frees the concatenated table

    report_lines: list[str] = []
    obstacles: dict[str, str] = {}
    model = None
    with _show_proposal_on_error(proposal, user_entry):
        for dataset_name, dataset, corpus in _iter_corpora(
            name, proposal, user_entry, parsed_files
        ):
            subject = f"{dataset_name}, read" if dataset_name != name else "Read"
            report_lines.append(f"{subject} that way:")
            report_lines += [f"  {line}" for line in _list_findings(dataset_name, dataset, corpus)]
            obstacles = _find_mode_obstacles(corpus) | obstacles
            model = model or propose_model(corpus.items["text"])
    if unused_columns := list_unused_columns(proposal.unused_columns, proposal.entry):
        report_lines.append(f"  Columns not used: {format_values(unused_columns, 40)}")
    report_lines += [f"Note: {note}" for note in dict.fromkeys(proposal.notes)]
    config_text = format_config(name, _drop_unset_keys(proposal.entry), model, obstacles)
    write_text(output_path, config_text)
    return "\n".join([f"Wrote {output_path}:\n", config_text, *report_lines])


def _iter_corpora(
    name: str, proposal: Proposal, user_entry: DatasetEntry, parsed_files: Mapping[Path, SourceFile]
) -> Iterator[tuple[str, DatasetConfig, Corpus]]:
    """Yield the dataset of each question, after correcting and completing `proposal.entry`."""
    entry = proposal.entry
    questions = {f"{name}-{key}": keys for key, keys in entry.get("questions", {}).items()}

    def load_dataset(dataset_name: str) -> DatasetConfig:
        config = load_config(overrides={"datasets": {name: _drop_unset_keys(entry)}})
        return config.datasets[dataset_name]

    def read_dataset(dataset_name: str) -> Source:
        dataset = load_dataset(dataset_name)
        columns = list_unused_columns(proposal.checked_columns, entry)
        files = {
            part: replace(file, parsed_table=parsed_files.get(file.path, file).parsed_table)
            for part, file in build_dataset_files(dataset).items()
        }
        return read_source(files, dataset, columns)

    for index, (dataset_name, question_entry) in enumerate((questions or {name: entry}).items()):
        source = read_dataset(dataset_name)
        # The questions share their items and annotators, so that one is enough to check those.
        while index == 0 and (keys := find_correction(source, proposal, user_entry)):
            entry |= keys
            source = read_dataset(dataset_name)
        dataset = load_dataset(dataset_name)
        is_rating = dataset.label in proposal.rating_labels
        votes = get_counted_votes(source)
        keys, notes = propose_class_keys(votes, dataset, entry | question_entry, is_rating)
        question_entry |= keys
        proposal.notes += [f"{dataset_name}: {note}" if questions else note for note in notes]
        dataset = load_dataset(dataset_name)
        yield dataset_name, dataset, build_corpus_from_source(source, dataset)


@contextmanager
def _show_proposal_on_error(proposal: Proposal, user_entry: DatasetEntry) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        detected = {
            key: value
            for key, value in _drop_unset_keys(proposal.entry).items()
            if key not in (*user_entry, "source")
        }
        if not detected:
            raise
        raise UserError(
            f"{error}\nThe proposal was {format_yaml_value(detected)}. A flag corrects it, and "
            "--id '' unsets one.",
            config_keys=error.config_keys,
        ) from None


def _drop_unset_keys(entry: DatasetEntry) -> DatasetEntry:
    """Return `entry` without the keys that are empty or false, except `quotes: false`."""
    entry = {
        key: value
        for key, value in entry.items()
        if key == "quotes" or (value and (value != [""] or key == "empty_labels"))
    }
    if questions := entry.get("questions"):
        entry["questions"] = {name: _drop_unset_keys(keys) for name, keys in questions.items()}
    return entry


def _list_findings(name: str, dataset: DatasetConfig, corpus: Corpus) -> list[str]:
    audit = audit_corpus(corpus.items, corpus.votes, corpus.set_aside, dataset.task_kind)
    findings = list(format_findings(audit))
    try:
        check_splits(corpus.items, name, bool(dataset.order))
    except UserError as error:
        findings.append(str(error))
    return findings


def _find_mode_obstacles(corpus: Corpus) -> dict[str, str]:
    """Return the reason for each mode that does not suit `corpus`, single-model modes first."""
    obstacles = {}
    for mode in sorted(MODES.values(), key=lambda mode: mode.has_members):
        if mode.find_obstacle and (reason := pkgutil.resolve_name(mode.find_obstacle)(corpus)):
            obstacles[mode.name] = reason
    return obstacles
