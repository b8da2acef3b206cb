"""The state of a workflow's jobs, from the scheduler's events and the jobs' log files."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from dissensus.training.progress import ProgressLine, parse_progress_line

TRAINING_RULE = "fine_tune"
TRAINING_JOB_WEIGHT = 10  # relative to any other job, in the completed fraction
# Indented lines continue a warning.
WARNING_PATTERN = re.compile(r"^Warning: (.*(?:\n[ \t].*)*)", re.MULTILINE)


@dataclass
class RunningJob:
    rule: str
    label: str
    log_path: Path | None
    submit_time: float
    start_time: float | None = None  # when its log first appeared; None while it is queued
    message: str = ""
    progress: ProgressLine | None = None
    progress_time: float = 0.0  # when the log reported `progress`
    warnings: list[str] = field(default_factory=list)

    def read_log(self, now: float, has_finished: bool = False) -> list[str]:
        """Update the job from its log file, and return the warnings that are new."""
        if self.log_path is None:
            return []
        try:
            modification_time = self.log_path.stat().st_mtime
            # Snakemake deletes the previous run's log only when the job leaves the queue.
            if modification_time < self.submit_time and not has_finished:
                return []
            text = self.log_path.read_text(encoding="utf-8", errors="replace")
        except OSError:
            return []
        if self.start_time is None:
            self.start_time = now
        text = text.rpartition("\n")[0]  # the job may be writing the last line
        for line in reversed(text.split("\n")):
            if line and not line.startswith(("Warning: ", "Error: ", " ", "\t")):
                self.message = line
                break
        if (progress := parse_progress_line(self.message)) and progress != self.progress:
            self.progress, self.progress_time = progress, now
        previous_count, self.warnings = len(self.warnings), WARNING_PATTERN.findall(text)
        return self.warnings[previous_count:]

    def estimate_seconds_left(self, now: float) -> float | None:
        if self.progress is None:
            return None
        return max(0.0, self.progress.seconds_left - (now - self.progress_time))


class JobTracker:
    """Counts jobs by rule, and estimates the remaining training time."""

    def __init__(self, planned_counts: Mapping[str, int]) -> None:
        self.planned_counts = Counter(planned_counts)
        self.finished_counts = Counter[str]()
        self.running: dict[int, RunningJob] = {}
        self.failed: dict[int, RunningJob] = {}
        self._training_seconds: list[float] = []
        self._max_parallel_trainings = 1

    def start_job(self, job_id: int, job: RunningJob) -> None:
        self.failed.pop(job_id, None)  # a retry
        self.running[job_id] = job

    def finish_job(self, job_id: int, now: float) -> None:
        job = self.running.pop(job_id)
        self.finished_counts[job.rule] += 1
        # A job that found its outputs current reports no progress, and predicts no duration.
        if job.rule == TRAINING_RULE and job.progress and job.start_time is not None:
            self._training_seconds.append(now - job.start_time)

    def fail_job(self, job_id: int) -> None:
        self.failed[job_id] = self.running.pop(job_id)

    def compute_completed_fraction(self) -> float:
        running_weight = sum(
            _get_weight(job.rule) * job.progress.fraction
            for job in self.running.values()
            if job.progress
        )
        completed_weight = _sum_weights(self.finished_counts) + running_weight
        return min(1.0, completed_weight / max(_sum_weights(self.planned_counts), 1))

    def estimate_training_seconds(self, now: float) -> float | None:
        """Return the time until all training ends, or None if it is unknown or has ended."""
        durations, remaining_times, started_count = list(self._training_seconds), [], 0
        for job in self.running.values():
            if job.rule == TRAINING_RULE and job.start_time is not None:
                started_count += 1
                if (seconds_left := job.estimate_seconds_left(now)) is not None:
                    durations.append(now - job.start_time + seconds_left)
                    remaining_times.append(seconds_left)
        self._max_parallel_trainings = max(self._max_parallel_trainings, started_count)
        if not durations:
            return None
        failed_count = sum(job.rule == TRAINING_RULE for job in self.failed.values())
        ended_count = self.finished_counts[TRAINING_RULE] + failed_count
        pending_count = self.planned_counts[TRAINING_RULE] - ended_count - len(remaining_times)
        remaining_times += [fmean(durations)] * pending_count
        if not any(remaining_times):
            return None
        return max(*remaining_times, sum(remaining_times) / self._max_parallel_trainings)


def _get_weight(rule: str) -> int:
    return TRAINING_JOB_WEIGHT if rule == TRAINING_RULE else 1


def _sum_weights(job_counts: Mapping[str, int]) -> int:
    return sum(_get_weight(rule) * count for rule, count in job_counts.items())
