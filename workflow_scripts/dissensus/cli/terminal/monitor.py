"""What `dissensus run` shows for each of Snakemake's log records."""

import logging
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.common import LogEvent

from dissensus.cli.terminal.display import Display
from dissensus.cli.terminal.jobs import TRAINING_RULE, JobTracker, RunningJob
from dissensus.io.paths import ResultPaths
from dissensus.workflow import messages

POLL_SECONDS = 0.5
MAX_FAILURE_NOTICES = 3
INTERRUPT_MESSAGES = ("Terminating processes on user request", "Will exit after finishing")
# Snakemake's messages about a failed job, whose cause the `onerror` handler prints.
REDUNDANT_MESSAGE = re.compile(
    r"Exiting because a job execution failed|Restored previous version of "
    r"|WorkflowError:\nAt least one job did not complete|RuleException:\nCalledProcessError"
)
EXCEPTION_HEADER = re.compile(r"\A(?:\w+Exception|WorkflowError)\b.*:\n(?:Error: )?")
TRACEBACK_FRAME = re.compile(r'\n  File ".*", line \d+, in .*')


class Monitor:
    """Receives records from Snakemake's logging thread, and polls the jobs' logs in another."""

    def __init__(self, results_directory: Path, display: Display) -> None:
        self._results_directory, self._display = results_directory, display
        self._tracker = JobTracker({})
        self._lock = threading.Lock()
        self._warning_counts = Counter[str]()
        self._scheduler_messages = set[str]()
        self._attempt_counts = Counter[int]()
        self._reported_failures = set[int]()
        self._write_count_at_verdict: int | None = None
        self.was_interrupted = False

    @contextmanager
    def poll_in_background(self) -> Iterator[None]:
        """Refresh the progress while the body runs, and remove it afterwards."""
        stop_event = threading.Event()

        def poll_jobs() -> None:
            while not stop_event.wait(POLL_SECONDS):
                self.refresh_progress(time.time())

        thread = threading.Thread(target=poll_jobs, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()
            self._display.clear_progress()

    def refresh_progress(self, now: float) -> None:
        with self._lock:
            for job in self._tracker.running.values():
                self._read_log(job, now)
            if self._tracker.running and not self.was_interrupted:
                self._display.show_progress(self._tracker, now)

    def handle_record(self, record: logging.LogRecord) -> None:
        fields, message = vars(record), record.getMessage()
        with self._lock:
            match fields.get("event"):
                case LogEvent.RUN_INFO if "stats" in fields:
                    self._plan_jobs(fields["stats"])
                case LogEvent.JOB_INFO:
                    self._start_job(fields)
                case LogEvent.JOB_FINISHED:
                    self._finish_job(fields["job_id"], record.created)
                case LogEvent.JOB_ERROR:
                    self._fail_job(fields["jobid"], fields["rule_msg"], fields["log"])
                case LogEvent.GROUP_ERROR:
                    for job in fields["job_error_info"]:
                        self._fail_job(job["jobid"], job["rule_msg"], job["log"])
                case _ if fields.get("is_printed"):
                    self._display.write_result(message)
                case _ if message.startswith(INTERRUPT_MESSAGES) and not self.was_interrupted:
                    self.was_interrupted = True
                    self._display.write_diagnostic("Interrupted. Waiting for running jobs to stop.")
                case _ if record.levelno >= logging.WARNING:
                    self._write_scheduler_message(message)
                case _ if message.startswith(("Creating conda environment", "Pulling ")):
                    self._display.write_diagnostic(message)  # minutes, before the first job

    def write_summary(self, is_success: bool, target_rules: Set[str]) -> None:
        """Write the final lines. After a success, the outputs of `target_rules` are current."""
        for warning, count in self._warning_counts.items():
            if count > 1:
                first_line = warning.partition("\n")[0]
                self._display.write_diagnostic(f"Warning in {count} jobs: {first_line}")
        if not is_success:
            return
        if not self._tracker.planned_counts:
            self._display.write_result("Nothing to do: the results are up to date.")
        rules = {*target_rules, *self._tracker.finished_counts}
        if self._write_count_at_verdict is None:
            tables = messages.read_final_tables(self._results_directory, rules, with_headline=False)
            for table in tables:
                self._display.write_result("\n" + table)
        elif self._write_count_at_verdict != self._display.write_count:
            verdict = messages.read_verdict(self._results_directory)
            self._display.write_result("\n" + messages.shorten_verdict(verdict) + "\n")
        self._display.write_result(messages.format_result_paths(self._results_directory, rules))

    def _plan_jobs(self, counts: dict[str, int]) -> None:
        self._tracker = JobTracker(
            {rule: count for rule, count in counts.items() if rule != "total"}
        )
        self._display.write_diagnostic(
            f"Jobs to run: {counts['total']}. Logs: {ResultPaths(self._results_directory).logs}"
        )

    def _start_job(self, fields: dict[str, Any]) -> None:
        rule, wildcards = fields["rule_name"], "/".join(map(str, fields["wildcards"].values()))
        label = f"{'train' if rule == TRAINING_RULE else rule} {wildcards}".strip()
        log_path = Path(fields["log"][0]).absolute() if fields["log"] else None
        job_id = fields["jobid"]
        self._tracker.start_job(job_id, RunningJob(rule, label, log_path, fields["created"]))
        self._attempt_counts[job_id] += 1
        if job_id in self._reported_failures and self._attempt_counts[job_id] == 2:
            self._display.write_diagnostic(f"Retrying: {label}.")

    def _finish_job(self, job_id: int, now: float) -> None:
        if (job := self._tracker.running.get(job_id)) is None:
            return
        self._read_log(job, now, has_finished=True)
        self._tracker.finish_job(job_id, now)
        if job.rule == "score_tables":
            self._display.write_result("\n" + messages.read_verdict(self._results_directory))
            self._write_count_at_verdict = self._display.write_count

    def _fail_job(self, job_id: int, executor_message: str | None, log_paths: list[str]) -> None:
        if (job := self._tracker.running.get(job_id)) is None:
            return
        self._read_log(job, time.time())
        self._tracker.fail_job(job_id)
        if job_id in self._reported_failures or self.was_interrupted:
            return
        if len(self._reported_failures) < MAX_FAILURE_NOTICES:
            self._reported_failures.add(job_id)
            parts = [f"Failed: {job.label}."]
            if executor_message:  # such as Slurm's TIMEOUT, which is in no log
                parts.append(" ".join(executor_message.split()))
            if log_paths:
                parts.append(f"See {' and '.join(log_paths)}")
            self._display.write_diagnostic(" ".join(parts))

    def _read_log(self, job: RunningJob, now: float, has_finished: bool = False) -> None:
        known_warnings = set(job.warnings)
        for warning in dict.fromkeys(job.read_log(now, has_finished)):
            if warning not in known_warnings:
                self._warning_counts[warning] += 1
                if self._warning_counts[warning] == 1:
                    self._display.write_diagnostic(f"Warning: [{job.label}] {warning}")

    def _write_scheduler_message(self, message: str) -> None:
        if REDUNDANT_MESSAGE.match(message) or message in self._scheduler_messages:
            return
        self._scheduler_messages.add(message)
        # Snakemake logs no JOB_ERROR for a job that exits with 0 and lacks an output.
        job_id = re.search(r"Job (\d+) +completed successfully, but", message)
        if job_id and int(job_id[1]) in self._tracker.running:
            self._tracker.fail_job(int(job_id[1]))
        # Any other exception is a bug, and its traceback belongs in the bug report.
        if EXCEPTION_HEADER.match(message):
            message = TRACEBACK_FRAME.sub("", EXCEPTION_HEADER.sub("Error: ", message))
        self._display.write_diagnostic(message.strip())
