"""Which of a workflow's jobs must run, and what the user is told about that beforehand."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from dissensus.io.atomic import write_atomically
from dissensus.provenance.jobs import (
    FORCED,
    NEW,
    UNVERIFIED,
    JobSpec,
    find_stale_causes,
    list_paths,
)
from dissensus.provenance.ownership import find_foreign_files, refuse_foreign_files
from dissensus.provenance.records import MAX_PLANNING_HASH_BYTES, RECORDS_DIRECTORY, RecordReader

MAX_LISTED_GROUPS = 8


@dataclass(frozen=True)
class StaleJob:
    spec: JobSpec
    causes: list[str]
    # True if the causes are an upstream job's: this one has work only if its inputs then differ.
    is_conditional: bool


def find_stale_jobs(
    jobs: Iterable[JobSpec], forced_logs: Collection[Path], read: RecordReader
) -> list[StaleJob]:
    """Return the jobs to schedule. `jobs` is in topological order; a log path identifies a job."""
    stale_jobs = []
    pending_causes: dict[Path, list[str]] = {}  # by the outputs that are about to be replaced
    for job in jobs:
        pending_inputs: dict[str, list[str]] = defaultdict(list)
        for name, paths in job.inputs.items():
            for path in list_paths(paths):
                if path in pending_causes:
                    pending_inputs[name] += pending_causes[path]
        causes = find_stale_causes(job, read, pending_inputs)
        if job.log_path in forced_logs and not causes:
            causes = [FORCED]
        inherited = [cause for input_causes in pending_inputs.values() for cause in input_causes]
        if causes or inherited:
            stale_jobs.append(StaleJob(job, causes or list(dict.fromkeys(inherited)), not causes))
            passed_on = [_name_upstream_cause(job, cause) for cause in causes] + inherited
            for path in job.output_paths:
                pending_causes[path] = list(dict.fromkeys(passed_on))
    return stale_jobs


def _name_upstream_cause(job: JobSpec, cause: str) -> str:
    if cause in (NEW, FORCED):
        return f"{job.stage} runs"
    if cause == UNVERIFIED:
        return "the data tables are from an earlier release"
    return cause


def check_outputs_are_replaceable(
    jobs: Iterable[JobSpec],
    read: RecordReader,
    max_hashed_bytes: int | None = MAX_PLANNING_HASH_BYTES,
) -> None:
    """Raise UserError if a job would replace a file that Dissensus did not write."""
    foreign_files: list[Path] = []
    for job in jobs:
        # Snakemake deletes a log as its job starts, and leaves an empty one if the job wrote none.
        has_log = job.log_path.exists() and job.log_path.stat().st_size > 0
        for path in [*job.output_paths, job.log_path] if has_log else job.output_paths:
            foreign_files += find_foreign_files(path, read(path), max_hashed_bytes)
            foreign_files += [parent for parent in path.parents if parent.is_file()]
    refuse_foreign_files(list(dict.fromkeys(foreign_files)))


def format_notices(stale_jobs: Sequence[StaleJob], read: RecordReader) -> Iterator[str]:
    """Yield a line for the weights to delete, and one for each cause of retraining."""
    run_directories = [
        path.parent
        for job in stale_jobs
        if job.spec.stage == "remove_obsolete"
        for path in job.spec.obsolete_paths
        if (record := read(path)) and any(name.endswith(".safetensors") for name in record.files)
    ]
    if run_directories:
        yield (
            f"Deleting the weights of {_format_run_count(run_directories)}, which `keep_weights` "
            f"or `ensemble.keep_members` leaves out: {format_runs(run_directories)}"
        )
    yield from _format_retraining_causes(stale_jobs)


def _format_run_count(run_directories: Sequence[Path]) -> str:
    return "1 run" if len(run_directories) == 1 else f"{len(run_directories)} runs"


def _format_retraining_causes(stale_jobs: Iterable[StaleJob]) -> Iterator[str]:
    runs_by_cause = defaultdict(list)
    for job in stale_jobs:
        if job.spec.stage == "fine_tune" and job.causes != [NEW]:
            for cause in job.causes:
                runs_by_cause[job.is_conditional, cause].append(job.spec.output_paths[0].parent)
    for (is_conditional, cause), directories in sorted(runs_by_cause.items()):
        count, names = _format_run_count(directories), format_runs(directories)
        if cause == UNVERIFIED:
            yield f"Checking {count} of an earlier release, to retrain any that differ: {names}"
        elif is_conditional:
            condition = "to retrain only if the inputs now differ"
            yield f"Checking {count}, {condition}, because {cause}: {names}"
        else:
            yield f"Retraining {count}, because {cause}: {names}"


def format_runs(run_directories: Iterable[Path]) -> str:
    """Return names such as "votes/minilm/{ensemble,majority_vote}/{0,1}"."""
    modes_by_seeds = defaultdict(list)
    for mode_directory, runs in groupby(sorted(run_directories), key=lambda path: path.parent):
        dataset, model, mode = mode_directory.parts[-3:]
        modes_by_seeds[dataset, model, _format_braces([run.name for run in runs])].append(mode)
    groups = [
        f"{dataset}/{model}/{_format_braces(modes)}/{seeds}"
        for (dataset, model, seeds), modes in modes_by_seeds.items()
    ]
    if len(groups) > MAX_LISTED_GROUPS:
        groups[MAX_LISTED_GROUPS:] = [f"and {len(groups) - MAX_LISTED_GROUPS} more such groups"]
    return ", ".join(groups)


def _format_braces(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else "{" + ",".join(names) + "}"


def write_forced_jobs(results_directory: Path, forced_logs: Collection[Path]) -> None:
    """Store which jobs the user forced. A cluster job cannot tell: Snakemake forces every one."""
    path = _get_forced_jobs_path(results_directory)
    if not forced_logs:
        path.unlink(missing_ok=True)
        return
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(sorted(map(str, forced_logs))), encoding="utf-8")


def is_forced(job: JobSpec) -> bool:
    path = _get_forced_jobs_path(job.results_directory)
    return path.exists() and str(job.log_path) in json.loads(path.read_bytes())


def _get_forced_jobs_path(results_directory: Path) -> Path:
    return results_directory / RECORDS_DIRECTORY / "forced-jobs"
