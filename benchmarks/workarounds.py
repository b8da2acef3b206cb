"""The gain of each CPU workaround: the seconds without it, divided by the seconds with it.

    python benchmarks/workarounds.py results-convabuse/data/convabuse/items.parquet

A measurement is one pass over a sample of the training items. The two sides alternate, and each
one's fastest round counts. mallopt cannot be undone, so the measurements run in two worker
processes, one at a time, of which only one has called it.
"""

import argparse
import math
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch

from dissensus.config import TrainingConfig
from dissensus.io.storage import read_parquet
from dissensus.models.devices import get_device_name, keep_freed_memory
from dissensus.models.linear import is_onednn_faster
from dissensus.models.pretrained import fetch_pretrained
from dissensus.models.transformer import TransformerClassifier
from dissensus.training.loop import uses_bf16
from training import (
    DEFAULT_CHECKPOINT,
    build_soft_label_targets,
    build_training_data,
    sample_inputs,
    time_call,
    time_training,
)

CPU = torch.device("cpu")


def clip_and_step(optimizer: torch.optim.Optimizer, max_norm: float) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    torch.nn.utils.clip_grad_norm_(parameters, max_norm, foreach=True)
    optimizer.step()


# The replacements that disable each workaround.
PATCHES = {
    "grad_scale": {"dissensus.training.eager_step.apply_clipped_update": clip_and_step},
    "dropout masks": {
        "dissensus.models.dropout.apply_dropout": torch.nn.functional.dropout,
        "dissensus.models.attention.apply_dropout": torch.nn.functional.dropout,
    },
    "oneDNN": {"dissensus.models.linear.is_onednn_faster": lambda: False},
    "mallopt": {},
}


@dataclass(frozen=True)
class Comparison:
    workaround: str
    workload: str  # "training" or "prediction"
    precision: str


COMPARISONS = [
    Comparison("grad_scale", "training", "auto"),
    Comparison("dropout masks", "training", "auto"),
    Comparison("oneDNN", "training", "fp32"),  # it multiplies only float32
    Comparison("oneDNN", "prediction", "fp32"),
    Comparison("mallopt", "training", "auto"),
    Comparison("mallopt", "prediction", "fp32"),
]


def initialize_worker(thread_count: int, use_mallopt: bool) -> None:
    torch.set_num_threads(thread_count)
    if use_mallopt:
        keep_freed_memory()


def time_workload(
    arguments: argparse.Namespace, directory: Path, comparison: Comparison, is_enabled: bool
) -> float:
    """Return the seconds of one pass with the model in `directory`, excluding its loading."""
    all_items = read_parquet(arguments.table)
    task = build_training_data(all_items).task
    classifier = TransformerClassifier.load_trainable(directory, task, 512)
    items, inputs = sample_inputs(all_items, classifier.tokenizer, arguments.items, long=False)
    config = TrainingConfig(epochs=1, precision=comparison.precision)
    with ExitStack() as patches:
        if not is_enabled:
            for target, replacement in PATCHES[comparison.workaround].items():
                patches.enter_context(patch(target, replacement))
        if comparison.workload == "training":
            return time_training(classifier, inputs, build_soft_label_targets(items), config)
        classifier.use_fast_layers()
        predict = partial(classifier.predict_probabilities, inputs, uses_bf16(config, CPU))
        return time_call(predict, CPU)


def measure_fastest_rounds(
    time_side: Callable[[bool], float], time_limit: float
) -> tuple[dict[bool, float], int]:
    """Return the fastest seconds with and without a workaround, and the number of rounds.

    There are at least two rounds, since the first fills caches. Another starts only if it is
    expected to end within `time_limit` seconds.
    """
    fastest, round_count, elapsed = {True: math.inf, False: math.inf}, 0, 0.0
    start_time = time.perf_counter()
    while round_count < 2 or elapsed + elapsed / round_count < time_limit:
        for is_enabled in fastest:
            fastest[is_enabled] = min(fastest[is_enabled], time_side(is_enabled))
        round_count += 1
        elapsed = time.perf_counter() - start_time
    return fastest, round_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path, help="an items.parquet, from the target `data`")
    parser.add_argument("--checkpoint", default=DEFAULT_CHECKPOINT)
    parser.add_argument("--items", type=int, default=160, help="the size of the sample")
    parser.add_argument("--seconds", type=float, default=30, help="for each comparison")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    start_worker = partial(
        ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"), initialize_worker
    )
    print(f"{get_device_name(CPU)}, {arguments.threads} threads, {arguments.items} items")
    if not is_onednn_faster():
        print("This CPU does not use the oneDNN operator, so its two sides are the same.")
    with (
        tempfile.TemporaryDirectory() as directory,
        start_worker((arguments.threads, True)) as mallopt_worker,
        start_worker((arguments.threads, False)) as default_worker,
    ):
        pretrained_directory = Path(directory, "pretrained")
        fetch_pretrained(arguments.checkpoint, None, pretrained_directory)
        for worker in (mallopt_worker, default_worker):
            worker.submit(torch.get_num_threads).result()  # waits for its imports

        def time_side(comparison: Comparison, is_enabled: bool) -> float:
            skips_mallopt = comparison.workaround == "mallopt" and not is_enabled
            worker = default_worker if skips_mallopt else mallopt_worker
            job = arguments, pretrained_directory, comparison, is_enabled
            return worker.submit(time_workload, *job).result()

        print(f"{'':<32}{'with':>10}{'without':>10}{'ratio':>8}{'rounds':>8}")
        for comparison in COMPARISONS:
            seconds, round_count = measure_fastest_rounds(
                partial(time_side, comparison), arguments.seconds
            )
            bf16 = uses_bf16(TrainingConfig(precision=comparison.precision), CPU)
            name = f"{comparison.workaround}, {comparison.workload}, {'bf16' if bf16 else 'fp32'}"
            print(
                f"{name:<32}{seconds[True]:8.2f} s{seconds[False]:8.2f} s"
                f"{seconds[False] / seconds[True]:7.2f}x{round_count:8}",
                flush=True,
            )


if __name__ == "__main__":
    main()
