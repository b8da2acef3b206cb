"""The life cycle of a job: skip it if it is current, else run its stage and commit the outputs."""

import errno
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from filelock import FileLock, Timeout

from dissensus.errors import INTERNAL_ERROR_MESSAGE, UserError
from dissensus.io.digests import hash_source
from dissensus.io.paths import get_failure_path
from dissensus.provenance.fingerprints import strip_exclusion_marks
from dissensus.provenance.jobs import (
    FORCED,
    NEW,
    UNVERIFIED,
    JobSpec,
    build_recipe,
    find_stale_causes,
)
from dissensus.provenance.records import LOG_RECORD, read_record, write_record
from dissensus.provenance.scheduling import check_outputs_are_replaceable, is_forced
from dissensus.provenance.staging import Staging
from dissensus.stages import Job
from dissensus.stages.startup import pause_garbage_collection, resume_garbage_collection
from dissensus.workflow.quiet_jobs import is_progress_displayed

log = logging.getLogger("dissensus")


def main(settings_json: str, call_json: str, log_file: str) -> None:
    """Run the job, and exit with status 1 and a logged cause if it fails."""
    pause_garbage_collection()
    spec = JobSpec.from_arguments(settings_json, call_json, log_file)
    _log_to_terminal(spec.label)
    try:
        _log_to_file(spec.log_path)
        with _acquire_job_lock(spec.log_path.with_suffix(".lock")):
            run_job(spec)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        _report_failure(spec, error)
        sys.exit(1)


def _report_failure(spec: JobSpec, error: Exception) -> None:
    if _is_disk_full(error):
        directory = spec.output_paths[0].parent
        message = f"the disk or quota is full at {directory}. Free some space there."
        log.error("%s", message)
    elif isinstance(error, UserError | OSError):
        message = str(error)
        log.error("%s", message)
    else:
        message = INTERNAL_ERROR_MESSAGE
        log.critical("%s Please report it, with these lines:", message, exc_info=error)
    with suppress(OSError):
        get_failure_path(spec.log_path).write_text(message, encoding="utf-8")


def run_job(spec: JobSpec) -> None:
    causes = find_stale_causes(spec)
    if causes == [UNVERIFIED] and spec.stage == "fine_tune":
        # The migration may have lacked a table that has been made again since.
        from dissensus.migration.runs import adopt_run_again

        adopt_run_again(spec)
        causes = find_stale_causes(spec)
    staging = Staging(spec, build_recipe(spec))
    if not causes and not is_forced(spec):
        log.info("The outputs are current")
        staging.remove_directory()
        return
    if causes != [NEW]:
        log.info("Running again, because %s", "; ".join(causes or [FORCED]))
    check_outputs_are_replaceable([spec], read_record)
    if not staging.is_complete:
        _run_stage(spec, staging)
    staging.commit_outputs()


def _run_stage(spec: JobSpec, staging: Staging) -> None:
    # Imported only now, since a job with current outputs must not wait for torch.
    stage = import_module(f"dissensus.stages.{spec.stage}")
    resume_garbage_collection()
    is_resumable = getattr(stage, "IS_RESUMABLE", False)
    job = Job(
        input=SimpleNamespace(**spec.inputs),
        output=SimpleNamespace(**staging.create_directory(keep_contents=is_resumable)),
        destination=SimpleNamespace(**spec.outputs),
        settings=strip_exclusion_marks(spec.settings),
        options=spec.options,
        threads=spec.threads,
    )
    try:
        content_digests = stage.run_stage(job) or {}
        _check_sources_are_unchanged(spec)
        staging.record_outputs(content_digests)
    except BaseException:
        if not is_resumable:
            staging.remove_directory()
        raise


def _check_sources_are_unchanged(spec: JobSpec) -> None:
    """Raise UserError if the stage may have read other content than its fingerprint names."""
    for path, digest in spec.options.get("source_digests", {}).items():
        if hash_source(Path(path)) != digest:
            raise UserError(f"{path} changed after the study had started. Run the study again.")


class _SeverityFormatter(logging.Formatter):
    """Prefixes warnings and errors, which is how readers of the log files recognise them."""

    def __init__(self, prefix: str = "") -> None:
        super().__init__()
        self.prefix = prefix

    def format(self, record: logging.LogRecord) -> str:
        severity = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}.get(record.levelno, "")
        return self.prefix + severity + super().format(record)


def _log_to_terminal(label: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_SeverityFormatter(f"[{label}] "))
    log.handlers = [] if is_progress_displayed() else [handler]
    log.propagate = False
    log.setLevel(logging.INFO)
    logging.raiseExceptions = False  # `main` reports a full disk once


def _log_to_file(log_path: Path) -> None:
    get_failure_path(log_path).unlink(missing_ok=True)
    if read_record(log_path) is None:
        write_record(log_path, LOG_RECORD)
    handler = logging.FileHandler(log_path, "a", encoding="utf-8")
    handler.setFormatter(_SeverityFormatter())
    log.addHandler(handler)


@contextmanager
def _acquire_job_lock(lock_path: Path) -> Iterator[None]:
    """Wait for the same job of an earlier run, which can outlive its Snakemake process."""
    lock = FileLock(lock_path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for the same job of an earlier run, which is still going")
        lock.acquire(poll_interval=1)
    try:
        yield
    finally:
        lock.release()


def _is_disk_full(error: BaseException | None) -> bool:
    """Match the system's message, since safetensors and Arrow raise no OSError with an errno."""
    if error is None:
        return False
    messages = (os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT))
    return any(message in str(error) for message in messages) or _is_disk_full(error.__context__)
