"""The checkpoints from which an interrupted run resumes."""

import logging
import re
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from dissensus.io.atomic import write_atomically

log = logging.getLogger(__name__)

# Part of a run's key. Raise it when the contents of a checkpoint change, module names included.
CHECKPOINT_FORMAT_VERSION = 2
STOP_SIGNALS: tuple[int, ...] = (signal.SIGINT, signal.SIGTERM)


class CheckpointStore:
    def __init__(self, directory: Path, interval_minutes: float) -> None:
        self.directory, self.interval_seconds = directory, 60 * interval_minutes
        self.last_save_time = time.monotonic()
        self.stop_signal: int | None = None

    def is_save_due(self) -> bool:
        elapsed_seconds = time.monotonic() - self.last_save_time
        return self.stop_signal is not None or elapsed_seconds > self.interval_seconds

    def save_state(self, name: str, state: dict[str, Any]) -> None:
        """Write `state` atomically. Then raise `SystemExit` if `stop_signal` is set."""
        with write_atomically(self.directory / name) as path, path.open("wb") as file:
            torch.save(state, file)
        self.last_save_time = time.monotonic()
        if self.stop_signal:
            log.info("Stopped at a checkpoint. Run the same command to resume.")
            raise SystemExit(128 + self.stop_signal)

    def load_state(self, name: str) -> dict[str, Any] | None:
        """Return the state saved as `name`, or None if it is missing or corrupt."""
        path = self.directory / name
        if not path.is_file():
            return None
        try:
            state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        except (EOFError, OSError, RuntimeError, UnpicklingError):
            # A power failure can leave a truncated file.
            log.warning("Cannot read the checkpoint %s, so its model is trained again", path)
            return None
        return state

    def delete_state(self, name: str) -> None:
        (self.directory / name).unlink(missing_ok=True)


@contextmanager
def open_checkpoints(
    directory: Path, key: str, interval_minutes: float
) -> Iterator[CheckpointStore]:
    """Yield the store for `key`, and delete it if the block completes.

    Checkpoints under other keys are deleted first. Inside the block, SIGTERM and SIGINT only set
    the store's `stop_signal`.
    """
    remove_checkpoints(directory, kept_key=key)
    store = CheckpointStore(directory / key, interval_minutes)
    previous_handlers: dict[int, Any] = {}

    def request_stop(signal_number: int, _: object) -> None:
        store.stop_signal = signal_number
        # A second Ctrl-C does not wait for the checkpoint.
        signal.signal(signal.SIGINT, previous_handlers[signal.SIGINT])

    if threading.current_thread() is threading.main_thread():  # no other may set a handler
        for signal_number in STOP_SIGNALS:
            previous_handlers[signal_number] = signal.signal(signal_number, request_stop)
    try:
        yield store
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
    remove_checkpoints(directory)


def remove_checkpoints(directory: Path, kept_key: str | None = None) -> None:
    """Delete the subdirectories that are named after a key, and `directory` if it is then empty."""
    for path in directory.glob("*/"):
        if re.fullmatch("[0-9a-f]{16}", path.name) and path.name != kept_key:
            shutil.rmtree(path)
    with suppress(OSError):
        directory.rmdir()
