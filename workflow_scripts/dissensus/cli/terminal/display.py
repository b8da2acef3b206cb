"""Rendering of progress: live on a terminal, otherwise as a bounded number of plain lines."""

import re
from contextlib import suppress
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from dissensus.cli.terminal.jobs import JobTracker, RunningJob
from dissensus.training.progress import format_duration

MAX_PROGRESS_LINES = 8
MIN_SECONDS_BETWEEN_LINES = 10
MAX_JOB_ROWS = 8
BAR_WIDTH = 20
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Display:
    """Writes results to `stdout`, and progress and diagnostics to `stderr`. Not thread-safe."""

    def __init__(self, stdout: TextIO, stderr: TextIO, use_color: bool = True) -> None:
        self._stdout, self._stderr = stdout, stderr
        self._console = Console(file=stderr, no_color=None if use_color else True)
        # FORCE_COLOR makes rich treat a pipe as a terminal.
        self._is_interactive = stderr.isatty() and self._console.is_interactive
        self._live: Live | None = None
        self._last_step = 0
        self._last_line_time: float | None = None
        self.write_count = 0

    def write_result(self, text: str) -> None:
        self._write(text, self._stdout)

    def write_diagnostic(self, text: str) -> None:
        self._write(text, self._stderr)

    def show_progress(self, tracker: JobTracker, now: float) -> None:
        if self._is_interactive:
            self._refresh_live(tracker, now)
            return
        if self._last_line_time is None:
            self._last_line_time = now
        status = format_status(tracker, now)
        step = int(tracker.compute_completed_fraction() * MAX_PROGRESS_LINES)
        is_due = now - self._last_line_time >= MIN_SECONDS_BETWEEN_LINES
        if step > self._last_step and is_due and tracker.running:
            self._last_step, self._last_line_time = step, now
            job = _sort_jobs(tracker)[0]
            self.write_diagnostic(f"{status} | {job.label}: {job.message}".removesuffix(": "))

    def clear_progress(self) -> None:
        # A restarted Live would erase the lines that were written since it stopped.
        live, self._live = self._live, None
        if live is not None:
            with suppress(OSError):
                live.stop()

    def _write(self, text: str, stream: TextIO) -> None:
        self.clear_progress()
        self.write_count += 1
        with suppress(OSError):  # a closed pipe or terminal must not stop the study
            print(escape_control_characters(text), file=stream, flush=True)

    def _refresh_live(self, tracker: JobTracker, now: float) -> None:
        with suppress(OSError):
            if self._live is None:
                self._live = Live(
                    console=self._console,
                    auto_refresh=False,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._live.start()
            self._live.update(_render_progress(tracker, now, self._console.width), refresh=True)


def escape_control_characters(text: str) -> str:
    """Replace characters that a terminal would interpret, except tab and newline, by escapes."""
    return CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def format_status(tracker: JobTracker, now: float) -> str:
    parts = [f"{tracker.finished_counts.total()} of {tracker.planned_counts.total()} jobs done"]
    if tracker.failed:
        parts.append(f"{len(tracker.failed)} failed")
    if (seconds := tracker.estimate_training_seconds(now)) is not None:
        parts.append(f"about {format_duration(seconds)} of training left")
    return ", ".join(parts)


def _sort_jobs(tracker: JobTracker) -> list[RunningJob]:
    """Return the running jobs, those that report progress first and queued ones last."""
    return sorted(tracker.running.values(), key=lambda job: (not job.progress, not job.start_time))


def _render_progress(tracker: JobTracker, now: float, width: int) -> Group:
    header = Table.grid(padding=(0, 1))
    header.add_row(
        ProgressBar(total=1, completed=tracker.compute_completed_fraction(), width=BAR_WIDTH),
        Text(format_status(tracker, now), style="bold", no_wrap=True, overflow="ellipsis"),
    )
    jobs = _sort_jobs(tracker)
    lines = [_format_job(job, now) for job in jobs[:MAX_JOB_ROWS]]
    if len(jobs) > MAX_JOB_ROWS:
        lines.append(f"and {len(jobs) - MAX_JOB_ROWS} more")
    rows = [Text(escape_control_characters(f"  {line}"), no_wrap=True) for line in lines]
    for row in rows:
        # The terminal echoes ^C after the last row. If that wrapped, a row would not be erased.
        row.truncate(max(width - len("^C "), 1), overflow="ellipsis")
    return Group(header, *rows)


def _format_job(job: RunningJob, now: float) -> str:
    if job.progress and job.message.startswith(job.progress.message):
        # The losses go last, where a narrow terminal truncates the row.
        position, _, losses = job.progress.message.rpartition(": ")
        return f"{job.label}: {position}, {job.progress.fraction:.0%} ({losses})"
    return f"{job.label}: {job.message or format_duration(now - job.submit_time)}"
