# Schedules jobs by their fingerprints, and refuses a study that would destroy a user's file.
#
# Snakemake judges by file times and by metadata that does not move with the results, and it has no
# public hook between building the DAG and choosing the jobs. All that replaces its internals is at
# the end of this file. The staleness and ownership tests fail if those change.

from contextlib import contextmanager
from itertools import product

from snakemake.dag import DAG
from snakemake.io import (
    _IOFile,
    is_flagged,
    apply_wildcards,
    get_wildcard_names,
    strip_wildcard_constraints,
)
from snakemake.persistence import PersistenceBase

from dissensus.provenance.jobs import JobSpec
from dissensus.provenance.overlap import check_inputs_are_not_written
from dissensus.provenance.scheduling import (
    check_outputs_are_replaceable,
    find_stale_jobs,
    format_notices,
    write_forced_jobs,
)

# These refuse a study that cannot finish, before hours are spent on the costly stages.
CHECK_RULES = {"check_splits", "choose_members", "choose_heads", "check_ids"}
# These would fail on the splits that `check_splits` refuses, each with another message.
SPLIT_READING_RULES = {"choose_members", "choose_heads", "score_references"}
COSTLY_STAGES = {"fine_tune", "summarize"}
FORCED_LOGS = set()
STALE_JOBS = {}  # Snakemake's jobs, with the reasons why they are stale

for declared_rule in workflow.rules:
    if not all(is_flagged(path, "update") for path in declared_rule.output):
        raise WorkflowError(f"Every output of {declared_rule.name} must be flagged with update().")


def build_job_spec(job):
    params = job.rule.params
    call_json = params.call(job.wildcards, job.input, job.output, 1)
    return JobSpec.from_arguments(params.settings(job.wildcards), call_json, job.log[0])


def is_forced_by_user(dag, job):
    """`dag.forcefiles` would not do: it also holds the outputs of interrupted jobs."""
    options = workflow.dag_settings
    forced_files = {*options.forcerun, *(dag.targetfiles if options.forcetargets else ())}
    return job.rule in dag.forcerules or not forced_files.isdisjoint(job.output)


def list_written_paths():
    """Return every path that a job of the study can write, whatever the target."""
    patterns = [
        *(path for rule in workflow.rules for path in (*rule.output, *rule.log)),
        *map(str, (RUN.weights, RUN.member_predictions, RUN.checkpoints)),
    ]
    runs = list_runs(CONFIG)
    wildcard_sets = {
        (): [{}],
        ("dataset",): [{"dataset": dataset} for dataset in DATASETS],
        ("dataset", "part"): [
            {"dataset": dataset, "part": part}
            for dataset in DATASETS
            for part in data_params.get_download_paths(CONFIG, dataset)
        ],
        ("dataset", "model"): [{"dataset": run.dataset, "model": run.model} for run in runs],
        ("name",): [{"name": name} for name in pretrained_params.list_pretrained(CONFIG)],
        ("dataset", "mode", "model", "seed"): list(map(asdict, runs)),
    }
    return [
        Path(apply_wildcards(pattern, wildcards))
        for pattern in set(map(strip_wildcard_constraints, patterns))
        for wildcards in wildcard_sets[tuple(sorted(get_wildcard_names(pattern)))]
    ]


def force_stale_jobs(dag):
    jobs = {Path(job.log[0]): job for level in dag.toposorted() for job in level if job.output}
    FORCED_LOGS.update(log for log, job in jobs.items() if is_forced_by_user(dag, job))
    specs = map(build_job_spec, jobs.values())
    for stale_job in find_stale_jobs(specs, FORCED_LOGS, MIGRATION.read_record):
        job = jobs[stale_job.spec.log_path]
        STALE_JOBS[job] = stale_job
        dag.forcefiles.update(job.output)
    add_check_dependencies(dag)


def add_check_dependencies(dag):
    """Make each stale costly job wait for the stale checks, and so not start if one fails.

    As inputs, the checks would schedule every run, and would be added to every target.
    """
    check_jobs = [job for job in STALE_JOBS if job.name in CHECK_RULES]
    costly_jobs = [job for job, stale in STALE_JOBS.items() if stale.spec.stage in COSTLY_STAGES]
    split_checks = [job for job in check_jobs if job.name == "check_splits"]
    split_readers = [job for job in STALE_JOBS if job.name in SPLIT_READING_RULES]
    for job, check_job in (
        *product(costly_jobs, check_jobs),
        *product(split_readers, split_checks),
    ):
        dag._dependencies[job][check_job].update(check_job.output)
        dag.depending[check_job][job].update(check_job.output)


def prepare_execution(dag):
    """Check the due jobs' paths, store what they read, and say what is retrained or deleted."""
    due_jobs = [STALE_JOBS[job] for job in dag.needrun_jobs() if job in STALE_JOBS]
    check_inputs_are_not_written(data_params.list_read_paths(CONFIG), list_written_paths())
    check_outputs_are_replaceable((job.spec for job in due_jobs), MIGRATION.read_record)
    if not workflow.dryrun:
        MIGRATION.write_changes()
        write_forced_jobs(RESULTS.directory, FORCED_LOGS)
    if not workflow.touch:
        for line in format_notices(due_jobs, MIGRATION.read_record):
            print(line, flush=True)


@contextmanager
def exit_on_user_error():
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")


async def update_needrun(dag, create_inventory=False, original=DAG.update_needrun):
    # The inventory is created once, when the DAG is first complete.
    if create_inventory and workflow.is_main_process:
        with exit_on_user_error():
            force_stale_jobs(dag)
    await original(dag, create_inventory)


async def postprocess_dag(dag, *arguments, original=DAG.postprocess, **options):
    await original(dag, *arguments, **options)
    # That is set once, before an execution: after --until has been applied, and under the lock.
    if options.get("check_initial") and workflow.is_main_process and workflow.executor_plugin:
        with exit_on_user_error():
            prepare_execution(dag)


async def delete_outputs(dag, *arguments, original=DAG.clean, **options):
    """Refuse --delete-all-output where it would delete a foreign file."""
    with exit_on_user_error():
        specs = (build_job_spec(job) for job in dag.jobs if job.output)
        check_outputs_are_replaceable(specs, MIGRATION.read_record, max_hashed_bytes=None)
    await original(dag, *arguments, **options)


async def is_never_newer(file, time):
    """An input's modification time schedules nothing."""
    return False


async def skip_mtime_check(dag, job, outputs):
    """Snakemake would fail a job whose input has a time in the future, as after some copies."""


DAG.update_needrun = update_needrun
DAG.postprocess = postprocess_dag
DAG.clean = delete_outputs
_IOFile.is_newer = is_never_newer
DAG.check_output_mtime = skip_mtime_check
# Jobs replace their outputs atomically. Snakemake's backups of `update` outputs would copy whole
# models, make the next run fail after a kill, and restore old files over committed ones.
PersistenceBase.backup_output = lambda persistence, path: None
PersistenceBase.restore_output = lambda persistence, path: path.exists()
