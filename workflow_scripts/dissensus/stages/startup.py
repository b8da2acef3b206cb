"""Faster starts and exits for processes that import torch.

Imports create many objects and little garbage. Searching them for garbage, during the imports and
at exit, would take a third of the imports' time.
"""

import atexit
import gc
import os
import sys
import threading

_has_succeeded = threading.Event()


def pause_garbage_collection() -> None:
    gc.disable()
    atexit.register(_finish_process)  # before the libraries' handlers, so that it runs after them


def resume_garbage_collection() -> None:
    gc.freeze()
    gc.enable()


def allow_fast_exit() -> None:
    """Declare that the process has nothing left to do, and will exit with status 0."""
    _has_succeeded.set()


def _finish_process() -> None:
    """Skip the interpreter's teardown or complete it: triton reports frozen objects as leaks."""
    if _has_succeeded.is_set():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
    gc.unfreeze()
