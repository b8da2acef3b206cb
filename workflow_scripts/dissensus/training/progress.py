"""Training progress as plain log lines, and the parser with which the terminal reads them."""

import logging
import re
import time
from dataclasses import dataclass

log = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 15
SECONDS_PER_UNIT = {"s": 1, "min": 60, "h": 3600}


@dataclass(frozen=True)
class ProgressLine:
    message: str  # the ensemble member, the epoch and the losses
    fraction: float
    seconds_left: float


class Progress:
    """Counts the optimizer steps of a whole job, which may train several models."""

    def __init__(self, total_steps: int) -> None:
        self.total_steps, self.finished_steps, self.has_resumed = total_steps, 0, False
        self.start_time = self.last_log_time = time.monotonic()

    def count_step(self) -> bool:
        """Count a step, and return whether a log line is due."""
        self.finished_steps += 1
        return time.monotonic() - self.last_log_time > LOG_INTERVAL_SECONDS

    def skip_steps(self, step_count: int) -> None:
        self.total_steps -= step_count

    def record_resume(self, step_count: int, position: str) -> None:
        """Skip the `step_count` steps that a checkpoint holds, and log `position`."""
        self.skip_steps(step_count)
        self.has_resumed = True
        log.info("Resuming: %s", position)

    def log_progress(self, message: str) -> None:
        """Log `message` with the percentage done and the estimated time left."""
        self.last_log_time = time.monotonic()
        if not self.finished_steps:  # resumed at the end of an epoch
            log.info("%s", message)
            return
        seconds_per_step = (self.last_log_time - self.start_time) / self.finished_steps
        seconds_left = seconds_per_step * (self.total_steps - self.finished_steps)
        percent = 100 * self.finished_steps // self.total_steps
        log.info("%s; %d%% done, %s left", message, percent, format_duration(seconds_left))


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def parse_progress_line(line: str) -> ProgressLine | None:
    """Parse a line that `Progress.log_progress` logged. Return None for any other line."""
    match = re.fullmatch(r"(.*); (\d+)% done, (\d+(?:\.\d)?) (s|min|h) left", line)
    if match is None:
        return None
    message, percent, amount, unit = match.groups()
    return ProgressLine(message, int(percent) / 100, float(amount) * SECONDS_PER_UNIT[unit])
