"""Capturing functions as CUDA graphs that share one memory pool, and replaying them."""

import logging
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

log = logging.getLogger(__name__)


class GraphCache:
    """Runs functions that communicate only through tensors allocated outside of them.

    On a CPU, or after a capture has failed, the functions are called directly.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.can_capture = device.type == "cuda"
        self.is_warm = False
        self.graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}

    def run_warm_up(self, function: Callable[[], None]) -> None:
        """Call `function` without advancing the random generator. cuBLAS initialises lazily."""
        if self.can_capture:
            with torch.random.fork_rng([self.device]), _use_capture_stream(self.device):
                function()
        self.is_warm = True

    def capture_graph(self, key: Hashable, function: Callable[[], None]) -> None:
        """Record `function` under `key` without executing it, unless `key` has a graph."""
        if not self.can_capture or key in self.graphs:
            return
        graph = torch.cuda.CUDAGraph()
        pool = next(iter(self.graphs.values())).pool() if self.graphs else None
        try:
            # Not `torch.cuda.graph`, which waits for the device and empties the allocator's cache.
            with _use_capture_stream(self.device):
                graph.capture_begin(pool=pool, capture_error_mode="thread_local")
                try:
                    with _forbid_synchronization():
                        function()
                finally:
                    graph.capture_end()
        except RuntimeError as error:
            # Now, since the garbage collector could otherwise destroy it during another capture.
            graph.reset()
            if isinstance(error, torch.OutOfMemoryError):
                raise
            cause = str(error).splitlines()[0]
            log.warning("Training without CUDA graphs, which is slower. Capture failed: %s", cause)
            self.can_capture = False
            self.delete_graphs()
        else:
            self.graphs[key] = graph

    def run_graph(self, key: Hashable, function: Callable[[], None]) -> None:
        """Execute `function`, by replaying the graph under `key` if it can be captured."""
        self.capture_graph(key, function)
        if self.can_capture:
            self.graphs[key].replay()
        else:
            function()

    def delete_graphs(self) -> None:
        """Delete the graphs and return their memory pool to the device."""
        self.is_warm = False
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
            self.graphs.clear()
            torch.cuda.empty_cache()


@cache
def get_stream(device: torch.device, purpose: str) -> torch.cuda.Stream:
    """Return the process's stream for `purpose`. cuBLAS keeps a workspace for every stream."""
    return torch.cuda.Stream(device)


@contextmanager
def _use_capture_stream(device: torch.device) -> Iterator[None]:
    stream, caller_stream = get_stream(device, "capture"), torch.cuda.current_stream(device)
    stream.wait_stream(caller_stream)
    try:
        with torch.cuda.stream(stream):
            yield
    finally:
        caller_stream.wait_stream(stream)


@contextmanager
def _forbid_synchronization() -> Iterator[None]:
    """Raise before a synchronising call reaches CUDA, where it would corrupt the capture."""
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch calls this mode a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous_mode)
