"""Prediction: Dissensus beside a batched transformers pipeline, and its memory as the file grows.

    python benchmarks/predict.py results-convabuse/runs/convabuse/minilm/multi_perspective/0

Both sides predict the run's distinct dev and test inputs with the same thread count and allocator
settings, in float32 unless a row says bf16. Loading is not timed. The variants are interleaved, and
the fastest round of each is reported.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import Pipeline, pipeline

from dissensus.io.paths import RunPaths
from dissensus.io.storage import read_parquet
from dissensus.models.devices import get_device_name, lease_device
from dissensus.models.inputs import build_first_segments
from dissensus.predict.predictor import INPUT_COLUMNS, Item, Predictor

BATCH_SIZES = {"cpu": (8, 32), "cuda": (32, 128, 512)}


def time_variants(
    run: RunPaths, items: pd.DataFrame, device: torch.device, round_count: int
) -> dict[str, float]:
    """Return the fastest time in seconds of each variant, by name."""
    predictor_inputs = list(map(Item, items["text"], items["context"], items["prefix"]))
    pipeline_inputs = [
        {"text": text, "text_pair": context} if context else {"text": text}
        for text, context in zip(build_first_segments(items), items["context"], strict=True)
    ]
    load_pipeline = partial(
        pipeline, "text-classification", str(run.weights), device=device, top_k=None
    )

    def run_pipeline(classifier: Pipeline, batch_size: int, sorts_by_length: bool) -> None:
        inputs = pipeline_inputs
        if sorts_by_length:
            inputs = sorted(inputs, key=lambda segments: sum(map(len, segments.values())))
        classifier(inputs, batch_size=batch_size, truncation=True)

    fp32_predictor, bf16_predictor = Predictor(run.directory), Predictor(run.directory, bf16=True)
    variants = {
        "Dissensus": lambda: list(fp32_predictor.predict(predictor_inputs)),
        "Dissensus, bf16": lambda: list(bf16_predictor.predict(predictor_inputs)),
    }
    run_fp32_pipeline = partial(run_pipeline, load_pipeline())
    baselines = {"pipeline, sorted": partial(run_fp32_pipeline, sorts_by_length=True)}
    if device.type == "cpu":
        baselines["pipeline"] = partial(run_fp32_pipeline, sorts_by_length=False)
    else:
        run_bf16_pipeline = partial(run_pipeline, load_pipeline(dtype=torch.bfloat16))
        baselines["pipeline, sorted, bf16"] = partial(run_bf16_pipeline, sorts_by_length=True)
    for name, batch_size in product(baselines, BATCH_SIZES[device.type]):
        variants[f"{name}, batches of {batch_size}"] = partial(baselines[name], batch_size)

    best_seconds = dict.fromkeys(variants, math.inf)
    for _ in range(round_count):
        for name, run_variant in variants.items():
            start_time = time.perf_counter()
            run_variant()
            best_seconds[name] = min(best_seconds[name], time.perf_counter() - start_time)
    return best_seconds


def measure_command(run: RunPaths, items: pd.DataFrame, row_count: int) -> tuple[float, float]:
    """Return the seconds and the peak GB of `dissensus predict` on `row_count` random texts."""
    words = np.random.default_rng(0).choice(" ".join(items["text"]).split(), (row_count, 8))
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "texts.csv")
        pd.DataFrame({"text": map(" ".join, words)}).to_csv(input_path)
        command = [
            Path(sys.executable).with_name("dissensus"),
            "predict",
            run.directory,
            input_path,
        ]
        start_time = time.perf_counter()
        process = subprocess.Popen([*command, "--context", "--prefix"], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("dissensus predict failed")
    return time.perf_counter() - start_time, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path, help="one seed of a mode with a single head")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--rows", type=int, nargs="*", default=[10_000, 100_000])
    arguments = parser.parse_args()
    run = RunPaths(arguments.run)
    items = read_parquet(run.results.get_dataset(run.key.dataset).items)
    items = items.query("split != 'train'").drop_duplicates(INPUT_COLUMNS)
    # Before any model is loaded, since a child's peak memory includes its parent's at the fork.
    for row_count in arguments.rows:
        seconds, peak_gigabytes = measure_command(run, items, row_count)
        print(f"{row_count:,} rows: {seconds:.1f} s, {peak_gigabytes:.2f} GB")
    with lease_device("auto", 4) as device:
        best_seconds = time_variants(run, items, device, arguments.rounds)
        thread_count = torch.get_num_threads()
        print(f"{get_device_name(device)}, {thread_count} threads, {len(items):,} inputs")
    for name, seconds in best_seconds.items():
        print(f"{name:<42}{seconds:8.3f} s{seconds / best_seconds['Dissensus']:7.2f}x")


if __name__ == "__main__":
    main()
