"""Exclusive use of a GPU or of CPU cores, and what the hardware supports.

Snakemake counts GPUs but assigns none, and accepts any --cores. A lease is a file lock, which the
operating system releases when its process ends, even by SIGKILL.
"""

import ctypes
import logging
import os
import platform
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import joblib
import torch
from filelock import FileLock, Timeout

from dissensus.config import DeviceChoice
from dissensus.errors import UserError
from dissensus.models.gpu_support import list_usable_gpus

log = logging.getLogger(__name__)

EXPERIMENTAL_VARIABLE = "DISSENSUS_EXPERIMENTAL_CUDA"
LEASE_POLL_SECONDS = 0.1
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


@contextmanager
def lease_device(choice: DeviceChoice, threads: int) -> Iterator[torch.device]:
    """Wait for and lock a GPU, or without one `threads` cores, and configure torch for it."""
    gpu_indices = list_usable_gpus(choice)
    cores = _list_usable_cores()
    threads = min(threads, len(cores))
    torch.set_num_threads(threads)
    keep_freed_memory()
    if gpu_indices:
        # By UUID, since one GPU has different numbers under different CUDA_VISIBLE_DEVICES.
        candidates = [[f"gpu-{torch.cuda.get_device_properties(i).uuid}"] for i in gpu_indices]
    else:
        starts = range(0, len(cores) - threads + 1, threads)
        candidates = [[f"core-{core}" for core in cores[i : i + threads]] for i in starts]
    with acquire_lease(candidates) as index:
        device = torch.device("cuda", gpu_indices[index]) if gpu_indices else torch.device("cpu")
        if gpu_indices:
            torch.cuda.set_device(device)
        try:
            yield device
        except torch.OutOfMemoryError:
            raise UserError(
                "The GPU ran out of memory. Stop other programs that use it, lower `max_length`, "
                "or use a smaller model."
            ) from None


@contextmanager
def acquire_lease(candidates: Sequence[Sequence[str]]) -> Iterator[int]:
    """Lock every name of the first candidate whose names are all free, and yield its index."""
    lock_directory = Path(tempfile.gettempdir()) / f"dissensus-leases-{os.getuid()}"
    lock_directory.mkdir(mode=0o700, exist_ok=True)
    has_logged_wait = False
    while True:
        for index, names in enumerate(candidates):
            with ExitStack() as locks:
                try:
                    for name in names:
                        locks.enter_context(FileLock(lock_directory / name, blocking=False))
                except Timeout:
                    continue
                yield index
                return
        if not has_logged_wait:
            log.info("Waiting for another job to free its device")
            has_logged_wait = True
        time.sleep(LEASE_POLL_SECONDS)


def _list_usable_cores() -> list[int]:
    core_count = joblib.cpu_count()  # unlike os.cpu_count, it honours a container's quota
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))[:core_count]
    return list(range(core_count))


def keep_freed_memory() -> None:
    """Stop glibc from returning freed tensors to the system and page-faulting them in again.

    docs/performance.md has the gain, from benchmarks/workarounds.py.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)  # glibc's maximum


def has_bf16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 natively. Emulation is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def uses_experimental_cuda(device: torch.device) -> bool:
    """Return whether the user has enabled the CUDA optimisations that have not run on a GPU."""
    return device.type == "cuda" and os.environ.get(EXPERIMENTAL_VARIABLE) == "1"


def get_device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return str(torch.cpu.get_capabilities().get("cpu_name", "CPU"))
