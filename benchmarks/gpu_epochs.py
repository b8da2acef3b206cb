"""Epoch times on a GPU: Dissensus beside the Trainer, with and without `torch_compile`.

    python benchmarks/gpu_epochs.py ITEMS

All sides have the same config, random weights, token ids, batch size, loss and dropout, and use
bfloat16, fused AdamW and gradient clipping. The Trainer groups its batches by length. Each side has
its own process. All warm up concurrently, since compilation takes minutes, and are then timed one
at a time. Compilation is excluded from the Trainer's times.
"""

import argparse
import gc
import multiprocessing
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from threading import Barrier, Lock
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    PreTrainedTokenizerBase,
    TrainerCallback,
)

from dissensus.config import TrainingConfig
from dissensus.io.storage import read_parquet
from dissensus.models.inputs import Tokens
from dissensus.models.transformer import TransformerClassifier
from dissensus.tasks import build_task
from dissensus.training import loop
from dissensus.training.eager_step import EagerStep
from dissensus.training.optimizer import resolve_learning_rates
from dissensus.training.progress import Progress
from dissensus.training.static_step import StaticStep
from dissensus.training.targets import Targets, TrainingTask
from trainer import build_trainer
from training import DEFAULT_CHECKPOINT, build_examples, build_soft_label_targets, sample_inputs

# The checkpoint, and the number of items of 300 to 512 tokens that replace the short texts.
WORKLOADS = {
    "minilm": (DEFAULT_CHECKPOINT, None),
    "roberta-base": ("FacebookAI/roberta-base", None),
    "roberta-large": ("FacebookAI/roberta-large", None),
    "roberta-large-long": ("FacebookAI/roberta-large", 640),
}
# Each side's epochs. The static step runs the default three, and `compiled` compiles in its first.
EPOCH_COUNTS = {"static": TrainingConfig().epochs, "eager": 2, "trainer": 2, "compiled": 3}
STEP_CLASSES = {"static": StaticStep, "eager": EagerStep}
WARM_UP_ITEM_COUNT = 48


@dataclass(frozen=True)
class Workload:
    checkpoint: str
    tokenizer: PreTrainedTokenizerBase
    inputs: list[Tokens]
    targets: Targets

    def build_classifier(self) -> TransformerClassifier:
        """Return a classifier with random weights on the GPU."""
        class_count = self.targets.distributions.shape[1]
        config = AutoConfig.from_pretrained(self.checkpoint, num_labels=class_count)
        with torch.device("cuda"):
            module = AutoModelForSequenceClassification.from_config(config)
        task = build_task(config.id2label.values())
        return TransformerClassifier(module, task, Path(self.checkpoint))


def load_workload(name: str, items_path: Path) -> Workload:
    checkpoint, long_item_count = WORKLOADS[name]
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    items, inputs = sample_inputs(
        read_parquet(items_path), tokenizer, long_item_count, long=bool(long_item_count)
    )
    return Workload(checkpoint, tokenizer, inputs, build_soft_label_targets(items))


def truncate_workload(workload: Workload, item_count: int) -> Workload:
    targets = Targets(
        workload.targets.rows[:item_count], workload.targets.distributions[:item_count]
    )
    return replace(workload, inputs=workload.inputs[:item_count], targets=targets)


def read_clock() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def time_dissensus(step_class: type, workload: Workload, epoch_count: int) -> list[float]:
    """Return each epoch's seconds. The first includes set-up, and the last includes clean-up."""
    classifier, config = workload.build_classifier(), TrainingConfig(epochs=epoch_count)
    training_task = TrainingTask(workload.targets, dev=None)
    timestamps = [read_clock()]

    class EpochTimer(Progress):
        def log_progress(self, message: str) -> None:
            if "train loss" in message:
                timestamps.append(read_clock())

    progress = EpochTimer(loop.count_planned_steps(training_task, config))
    with patch.object(loop, "select_step_class", return_value=step_class):
        loop.train_classifier(classifier, workload.inputs, training_task, config, 0, progress)
    return np.diff([*timestamps[:-1], read_clock()]).tolist()


def time_trainer(
    workload: Workload, epoch_count: int, after_compilation: Callable[[], None] | None = None
) -> list[float]:
    """Return each epoch's seconds. With `after_compilation`, the first epoch compiles the model."""
    model = workload.build_classifier().module
    config = resolve_learning_rates(TrainingConfig(), model.config)
    start_times, end_times = [], []

    class EpochTimer(TrainerCallback):
        def on_epoch_end(self, *_: object, **__: object) -> None:
            end_times.append(read_clock())
            if after_compilation and len(end_times) == 1:
                after_compilation()
            start_times.append(read_clock())

    with tempfile.TemporaryDirectory() as output_directory:
        trainer = build_trainer(
            model,
            DataCollatorWithPadding(workload.tokenizer),
            build_examples(workload.tokenizer, workload.inputs, workload.targets),
            Path(output_directory),
            num_train_epochs=epoch_count,
            per_device_train_batch_size=config.batch_size,
            learning_rate=config.learning_rate,
            weight_decay=config.weight_decay,
            train_sampling_strategy="group_by_length",
            bf16=True,
            torch_compile=after_compilation is not None,
        )
        trainer.add_callback(EpochTimer())
        start_times.append(read_clock())
        trainer.train()
    return np.subtract(end_times, start_times[:-1]).tolist()


def measure_side(
    name: str, side: str, items_path: Path, barrier: Barrier, lock: Lock
) -> list[float]:
    """Return the seconds of each epoch, or NaN after an error, so that the other sides finish."""
    torch.set_num_threads(4)
    has_gpu = False

    def acquire_gpu() -> None:
        nonlocal has_gpu
        release_memory()
        barrier.wait()
        has_gpu = lock.acquire()

    try:
        workload = load_workload(name, items_path)
        if side == "compiled":
            seconds = time_trainer(workload, EPOCH_COUNTS[side], acquire_gpu)
        else:
            time_epochs = (
                time_trainer if side == "trainer" else partial(time_dissensus, STEP_CLASSES[side])
            )
            time_epochs(truncate_workload(workload, WARM_UP_ITEM_COUNT), 1)
            acquire_gpu()
            seconds = time_epochs(workload, EPOCH_COUNTS[side])
        release_memory()
    except Exception:
        traceback.print_exc()
        seconds = [np.nan]
    if has_gpu:
        lock.release()
    else:
        barrier.wait()
    print(time.strftime("%X"), name, side, np.round(seconds, 3), flush=True)
    return seconds


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def summarize_workload(seconds: dict[str, list[float]]) -> dict[str, float]:
    """Compare the fastest Trainer epoch with the static step's fastest, mean and first epoch."""
    fastest = {side: min(epochs) for side, epochs in seconds.items()}
    baseline = np.minimum(fastest["trainer"], fastest["compiled"])
    return fastest | {
        "ratio": baseline / fastest["static"],
        "with set-up": baseline / np.mean(seconds["static"]),
        "first epoch": baseline / seconds["static"][0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("items", type=Path, help="an items.parquet, from the target `data`")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    arguments = parser.parse_args()
    jobs = list(product(arguments.workloads, EPOCH_COUNTS))
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(jobs), context) as pool:
        barrier, lock = manager.Barrier(len(jobs)), manager.Lock()
        futures = {
            job: pool.submit(measure_side, *job, arguments.items, barrier, lock) for job in jobs
        }
        rows = {
            name: summarize_workload({side: futures[name, side].result() for side in EPOCH_COUNTS})
            for name in arguments.workloads
        }
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; seconds per epoch")
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
