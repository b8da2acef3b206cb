"""The kernels of the static step on a GPU, and the host's share of a step.

    python benchmarks/gpu_profile.py ITEMS [--workloads minilm roberta-large]

Two streams overlap, so the kernels' times can add up to more than the step's.
"""

import argparse
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from dissensus.config import TrainingConfig
from dissensus.training.static_step import StaticStep
from gpu_epochs import WORKLOADS, Workload, load_workload, read_clock

STEP_COUNT = 20
KERNEL_COUNT = 24


def profile_workload(workload: Workload) -> None:
    classifier, inputs, config = workload.build_classifier(), workload.inputs, TrainingConfig()
    batches = np.arange(STEP_COUNT * config.batch_size).reshape(STEP_COUNT, -1)
    start_time = read_clock()
    with (
        classifier.use_compact_embedding(inputs),
        closing(StaticStep(classifier, inputs, workload.targets, config, bf16=True)) as step,
    ):

        def run_steps() -> None:
            for batch in batches:
                step.compute_gradients(batch)
                step.update_weights()

        constructed = read_clock()
        run_steps()
        captured = read_clock()
        run_steps()
        launched, finished = time.perf_counter(), read_clock()
        print(
            f"construction {constructed - start_time:.3f} s, "
            f"{len(step.graphs.graphs)} graphs {2 * captured - constructed - finished:.3f} s, "
            f"step {(finished - captured) / STEP_COUNT * 1e3:.2f} ms, "
            f"host {(launched - captured) / STEP_COUNT * 1e3:.2f} ms, "
            f"{torch.cuda.memory_reserved() / 1e9:.1f} GB reserved"
        )
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            run_steps()
            torch.cuda.synchronize()
    kernels = sorted(profiler.key_averages(), key=lambda kernel: -kernel.device_time_total)
    total_microseconds = sum(kernel.device_time_total for kernel in kernels)
    print(f"{total_microseconds / STEP_COUNT:8.0f} µs per step in all kernels")
    for kernel in kernels[:KERNEL_COUNT]:
        name = kernel.key.replace("at::native::", "").replace("(anonymous namespace)::", "")
        microseconds, calls = kernel.device_time_total / STEP_COUNT, kernel.count / STEP_COUNT
        print(f"{microseconds:8.0f} µs{calls:7.1f} calls  {name.removeprefix('void ')[:90]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("items", type=Path, help="an items.parquet, from the target `data`")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    arguments = parser.parse_args()
    for name in arguments.workloads:
        print(name)
        profile_workload(load_workload(name, arguments.items))


if __name__ == "__main__":
    main()
