"""One epoch on soft labels: Dissensus beside three ways of running the Hugging Face Trainer.

    python benchmarks/training.py results-convabuse/data/convabuse/items.parquet

Every side has the same model, token ids, batch size, loss, optimiser, dropout, precision, threads
and allocator settings. Only the training loop is timed. The sides alternate, and each one's
fastest round counts.
"""

import argparse
import math
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers import (
    AutoConfig,
    AutoModel,
    AutoTokenizer,
    DataCollatorWithPadding,
    PreTrainedTokenizerBase,
)

from dissensus.config import TrainingConfig
from dissensus.io.storage import read_parquet
from dissensus.models.devices import get_device_name, lease_device
from dissensus.models.inputs import Tokens, encode_items
from dissensus.models.pretrained import fetch_pretrained
from dissensus.models.tokenizer_files import load_tokenizer
from dissensus.models.transformer import TransformerClassifier
from dissensus.tasks import build_task
from dissensus.tasks.votes import get_class_names
from dissensus.training.loop import count_planned_steps, train_classifier, uses_bf16
from dissensus.training.modes import multi_perspective
from dissensus.training.optimizer import resolve_learning_rates
from dissensus.training.progress import Progress
from dissensus.training.targets import Targets, TrainingData, TrainingTask
from trainer import build_trainer

DEFAULT_CHECKPOINT = "sentence-transformers/all-MiniLM-L6-v2"
BASELINES = {
    "grouped": "Trainer, grouped by length",
    "dynamic": "Trainer, dynamic padding",
    "padded": "published recipe, padded to 512",
}


def sample_inputs(
    items: pd.DataFrame, tokenizer: PreTrainedTokenizerBase, item_count: int | None, long: bool
) -> tuple[pd.DataFrame, list[Tokens]]:
    """Sample and tokenise training items. With `long`, join texts to 300 to 512 tokens."""
    train = items[items["split"] == "train"]
    sample = train.sample(item_count or len(train), random_state=0)
    if not long:
        return sample, encode_items(tokenizer, sample, 512)
    texts = [" ".join(train["text"].sample(400, random_state=i)) for i in range(len(sample))]
    max_lengths = np.random.default_rng(0).integers(300, 513, len(sample)).tolist()
    joined = sample.assign(text=texts)
    return sample, [
        encode_items(tokenizer, joined[i : i + 1], length)[0]
        for i, length in enumerate(max_lengths)
    ]


def build_examples(
    tokenizer: PreTrainedTokenizerBase, inputs: list[Tokens], targets: Targets
) -> list[dict]:
    """Convert `inputs` and their targets to the records that the Trainer collates."""
    has_types = "token_type_ids" in tokenizer.model_input_names
    examples = []
    for tokens, distribution in zip(inputs, targets.distributions, strict=True):
        example = {"input_ids": tokens.ids.tolist(), "labels": distribution.tolist()}
        if has_types:
            example["token_type_ids"] = tokens.types.tolist()
        examples.append(example)
    return examples


def build_training_data(items: pd.DataFrame, votes: pd.DataFrame | None = None) -> TrainingData:
    return TrainingData(build_task(get_class_names(items)), items, votes)


def build_soft_label_targets(items: pd.DataFrame) -> Targets:
    (training_task,) = multi_perspective.build_tasks(build_training_data(items), TrainingConfig())
    return training_task.train


def time_training(
    classifier: TransformerClassifier,
    inputs: list[Tokens],
    targets: Targets,
    config: TrainingConfig,
) -> float:
    """Return the seconds that the training loop takes, with no dev items."""
    training_task = TrainingTask(targets, dev=None)
    progress = Progress(count_planned_steps(training_task, config))
    train = partial(train_classifier, classifier, inputs, training_task, config, 0, progress)
    return time_call(train, classifier.device)


def compare_sides(
    pretrained_directory: Path, device: torch.device, arguments: argparse.Namespace
) -> None:
    all_items = read_parquet(arguments.table)
    task = build_task(get_class_names(all_items))
    load_classifier = partial(TransformerClassifier.load_trainable, pretrained_directory, task, 512)
    config = TrainingConfig(epochs=1, precision=arguments.precision)
    config = resolve_learning_rates(config, AutoConfig.from_pretrained(pretrained_directory))
    bf16, tokenizer = uses_bf16(config, device), load_tokenizer(pretrained_directory)
    items, inputs = sample_inputs(all_items, tokenizer, arguments.items, arguments.long)
    targets = build_soft_label_targets(items)
    examples = build_examples(tokenizer, inputs, targets)

    def time_dissensus() -> float:
        classifier = load_classifier()
        classifier.module.to(device)
        return time_training(classifier, inputs, targets, config)

    def time_trainer(examples: list[dict], sampling: str, **padding_options: object) -> float:
        trainer = build_trainer(
            load_classifier().module,
            DataCollatorWithPadding(tokenizer, **padding_options),
            examples,
            pretrained_directory.parent / "trainer",
            per_device_train_batch_size=config.batch_size,
            learning_rate=config.learning_rate,
            weight_decay=config.weight_decay,
            train_sampling_strategy=sampling,
            bf16=bf16,
            use_cpu=device.type == "cpu",
        )
        return time_call(trainer.train, device)

    def estimate_padded_seconds() -> float:
        """Extrapolate from 1 and 3 steps. All cost the same, but the first includes the set-up."""
        one_step, three_steps = (
            time_trainer(examples[:size], "random", padding="max_length", max_length=512)
            for size in (config.batch_size, 3 * config.batch_size)
        )
        step_count = math.ceil(len(examples) / config.batch_size)
        return one_step + (three_steps - one_step) / 2 * (step_count - 1)

    baselines = {
        "grouped": partial(time_trainer, examples, "group_by_length"),
        "dynamic": partial(time_trainer, examples, "random"),
        "padded": estimate_padded_seconds,
    }
    if arguments.items:
        # The Trainer groups a small sample less well than a corpus, so a sample is sorted for it.
        sorted_examples = sorted(examples, key=lambda example: -len(example["input_ids"]))
        baselines["grouped"] = partial(time_trainer, sorted_examples, "sequential")
    sides = {"Dissensus": time_dissensus}
    sides |= {BASELINES[name]: baselines[name] for name in arguments.against}
    seconds = dict.fromkeys(sides, math.inf)
    for _ in range(arguments.rounds):
        for name, time_side in sides.items():
            seconds[name] = min(seconds[name], time_side())
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6

    precision, token_count = "bf16" if bf16 else "fp32", sum(map(len, inputs))
    print(f"{get_device_name(device)}, {torch.get_num_threads()} threads, {precision}")
    print(f"{len(inputs)} items, {token_count} tokens; this process took {peak_gigabytes:.1f} GB")
    for name, duration in seconds.items():
        print(f"{name:<34}{duration:8.1f} s{duration / seconds['Dissensus']:7.2f}x")
    flops_per_token = count_flops_per_token(load_classifier(), inputs[: 2 * config.batch_size])
    gflops = flops_per_token * token_count / seconds["Dissensus"] / 1e9
    peak_gflops = measure_matmul_flops(device, torch.bfloat16 if bf16 else torch.float32) / 1e9
    print(f"Dissensus does {gflops:.0f} GFLOP/s, and a large matrix product {peak_gflops:.0f}")


def count_flops_per_token(classifier: TransformerClassifier, inputs: list[Tokens]) -> float:
    """Count the matrix products of a forward pass, and twice as many for the backward pass."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        classifier.compute_logits(inputs)
    return 3 * counter.get_total_flops() / sum(map(len, inputs))


def measure_matmul_flops(device: torch.device, dtype: torch.dtype) -> float:
    """Return the FLOP/s of a large matrix product."""
    size = 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=device).to(dtype)
    return 2 * size**3 / min(time_call(lambda: matrix @ matrix, device) for _ in range(10))


def time_call(function: Callable[[], object], device: torch.device) -> float:
    start_time = time.perf_counter()
    function()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path, help="an items.parquet, from the target `data`")
    parser.add_argument("--checkpoint", default=DEFAULT_CHECKPOINT)
    parser.add_argument("--untrained", action="store_true", help="build it from its config alone")
    parser.add_argument("--items", type=int, help="a sample of this many training items")
    parser.add_argument("--long", action="store_true", help="join texts to 300 to 512 tokens")
    parser.add_argument("--against", nargs="*", choices=BASELINES, default=list(BASELINES))
    parser.add_argument("--precision", choices=["auto", "fp32"], default="auto")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, lease_device("auto", threads=4) as device:
        if arguments.untrained:
            config = AutoConfig.from_pretrained(arguments.checkpoint)
            untrained_directory = Path(directory, "untrained")
            AutoModel.from_config(config).save_pretrained(untrained_directory)
            AutoTokenizer.from_pretrained(arguments.checkpoint).save_pretrained(untrained_directory)
            arguments.checkpoint = str(untrained_directory)
        pretrained_directory = Path(directory, "pretrained")
        fetch_pretrained(arguments.checkpoint, None, pretrained_directory)
        compare_sides(pretrained_directory, device, arguments)


if __name__ == "__main__":
    main()
