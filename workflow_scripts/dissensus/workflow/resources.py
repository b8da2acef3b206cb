"""The memory, time and threads that a job requests, estimated from the sizes of its files.

The estimates are generous. One that is too low costs a retry, which requests twice as much, and
training then resumes from its checkpoint.
"""

import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from dissensus.config import Config, is_remote

MAX_MINUTES = 24 * 60  # a common limit of partitions, which refuse a job that requests more
TOKENS_PER_MB = 1e6  # of a stored table, which is compressed
CPU_FLOPS, GPU_FLOPS = 1e11, 5e12
MAX_THREADS = 4


@dataclass(frozen=True)
class ResourceEstimate:
    mem_mb: float
    minutes: float

    def scale_for_attempt(self, attempt: int) -> dict[str, int]:
        """Return Snakemake's `mem_mb` and `runtime`, doubled for each attempt after the first."""
        factor = 2 ** (attempt - 1)
        minutes = min(self.minutes * factor, MAX_MINUTES)
        return {"mem_mb": round(self.mem_mb * factor), "runtime": round(minutes)}


def estimate_table_resources(
    config: Config, dataset: str | None, input_paths: Iterable[str]
) -> ResourceEstimate:
    """Estimate a job without a model. A local source is no input of any rule, so it is added."""
    sources = config.datasets[dataset].source.values() if dataset else ()
    local_sources = (location for location in sources if not is_remote(location))
    data_mb = measure_megabytes([*input_paths, *local_sources])
    return ResourceEstimate(3000 + 30 * data_mb, 20 + data_mb / 5)


def estimate_model_resources(
    model_directories: Iterable[str], table_path: str, pass_count: float, uses_gpu: bool
) -> ResourceEstimate:
    """Estimate `pass_count` forward passes of the largest of the models over the table's texts."""
    model_mb = max(measure_megabytes([directory]) for directory in model_directories)
    data_mb = measure_megabytes([table_path])
    parameter_count = model_mb * 1e6 / 4
    flop_count = 2 * parameter_count * data_mb * TOKENS_PER_MB * pass_count
    # On a CPU: the weights, their gradients, AdamW's moments, two copies, and the activations.
    memory_mb = 6000 + 4 * model_mb if uses_gpu else 4000 + 10 * model_mb
    minutes = 20 + flop_count / (GPU_FLOPS if uses_gpu else CPU_FLOPS) / 60
    return ResourceEstimate(memory_mb + 30 * data_mb, minutes)


def select_training_threads(model_directory: str, table_path: str, core_count: int | None) -> int:
    """Return the threads of a training job. `core_count` is None on a cluster.

    A small job is mostly start-up, which takes one core, so up to four of them share a machine.
    """
    model_mb, data_mb = measure_megabytes([model_directory]), measure_megabytes([table_path])
    if core_count and 0 < model_mb < 200 and 0 < data_mb < 0.05:
        return min(max(core_count // 4, 1), MAX_THREADS)
    return MAX_THREADS


def measure_megabytes(paths: Iterable[str]) -> float:
    """Return the total size of those files and directories among `paths` that exist."""
    roots = [Path(str(path)).expanduser() for path in paths]
    files = (file for root in roots for file in (root.rglob("*") if root.is_dir() else [root]))
    return sum(file.stat().st_size for file in files if file.is_file()) / 1e6


@cache
def detect_slurm_gpus() -> bool:
    result = subprocess.run(["sinfo", "-h", "-o", "%G"], capture_output=True, text=True)
    return "gpu" in result.stdout
