"""One run, from the stored tables to its predictions, its weights and its record."""

import logging
import math
import platform
import resource
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers

from dissensus import __version__
from dissensus.config import RunConfig, TrainingConfig
from dissensus.io.atomic import flush_tree
from dissensus.io.digests import digest_files, hash_text
from dissensus.io.paths import RunPaths
from dissensus.io.storage import read_json, write_json
from dissensus.models.devices import get_device_name
from dissensus.models.inputs import Tokens
from dissensus.models.pretrained import ORIGIN_FILE_NAME
from dissensus.models.transformer import TransformerClassifier
from dissensus.provenance.fingerprints import select_fingerprinted
from dissensus.provenance.settings import dump_settings
from dissensus.provenance.versions import MODE_VERSIONS, STAGE_VERSIONS
from dissensus.registries.modes import MODES
from dissensus.tasks import build_task
from dissensus.tasks.votes import get_class_names, hash_item_texts, hash_item_votes
from dissensus.training.checkpoints import (
    CHECKPOINT_FORMAT_VERSION,
    CheckpointStore,
    open_checkpoints,
)
from dissensus.training.loop import (
    count_planned_steps,
    get_checkpoint_name,
    train_classifier,
    uses_bf16,
)
from dissensus.training.optimizer import resolve_learning_rates
from dissensus.training.predictions import TrainingOutput, predict_held_out, write_predictions
from dissensus.training.progress import Progress
from dissensus.training.targets import TrainingData, TrainingTask
from dissensus.training.validation import check_loss_is_finite

log = logging.getLogger(__name__)


def fine_tune(
    run: RunConfig,
    items: pd.DataFrame,
    member_votes: pd.DataFrame | None,
    pretrained_directory: Path,
    device: torch.device,
    run_directory: Path,
    checkpoint_minutes: float = math.inf,
    checkpoint_directory: Path | None = None,
) -> None:
    """Train the run's models, and write its predictions, record and weights to `run_directory`.

    `member_votes` is the mode's `votes_table`, if it names one. The weights must not exist yet.
    """
    paths, mode = RunPaths(run_directory), MODES[run.mode]
    if paths.weights.exists():
        raise FileExistsError(f"{paths.weights} exists, and training does not overwrite a model.")
    start_time = time.monotonic()
    durations = {"loop_seconds": 0.0, "prediction_seconds": 0.0}
    data = TrainingData(build_task(get_class_names(items), run.task_kind), items, member_votes)
    training_tasks: list[TrainingTask] = resolve_name(mode.build_tasks)(data, run.training)
    pretrained = TransformerClassifier.load_trainable(
        pretrained_directory, data.task, run.training.max_length
    )
    config = resolve_learning_rates(run.training, pretrained.size)
    inputs = pretrained.tokenize_items(items)
    progress = Progress(sum(count_planned_steps(task, config) for task in training_tasks))
    keep_weights = run.keep_weights and (run.keep_members or not mode.has_members)

    def train_or_load_output(
        training_task: TrainingTask, checkpoints: CheckpointStore, staged_weights: Path
    ) -> TrainingOutput:
        model_directory = staged_weights / (training_task.member or "")
        output_name = f"{training_task.name}.done"
        saved_output = checkpoints.load_state(output_name)
        if saved_output and (model_directory.is_dir() or not keep_weights):
            step_count = count_planned_steps(training_task, config)
            progress.record_resume(step_count, f"{training_task.name} is trained")
            return TrainingOutput(**saved_output)

        head_seed, training_seed = _derive_seeds(run.seed, training_task)
        classifier = pretrained if training_task is training_tasks[-1] else pretrained.clone()
        torch.manual_seed(head_seed)
        classifier.reset_head()
        classifier.set_output_bias(data.compute_initial_logits(training_task.train))
        with _accumulate_duration(durations, "loop_seconds"):
            classifier.module.to(device)
            result = train_classifier(
                classifier, inputs, training_task, config, training_seed, progress, checkpoints
            )
        with _accumulate_duration(durations, "prediction_seconds"):
            predictions = predict_held_out(classifier, inputs, data, training_task.head_votes)
        output = TrainingOutput(asdict(result), *predictions)
        check_loss_is_finite(output.probabilities.sum().item(), config)
        if keep_weights:
            checkpoints.delete_state(output_name)  # it must not exist beside incomplete weights
            classifier.save_pretrained(model_directory)
            flush_tree(model_directory)
        checkpoints.save_state(output_name, vars(output))
        checkpoints.delete_state(get_checkpoint_name(training_task))
        return output

    origin = read_json(pretrained_directory / ORIGIN_FILE_NAME)
    key = _compute_checkpoint_key(run, data, inputs, origin["revision"], device)
    checkpoint_directory = checkpoint_directory or paths.checkpoints
    with open_checkpoints(checkpoint_directory, key, checkpoint_minutes) as checkpoints:
        staged_weights = RunPaths(checkpoints.directory).weights
        outputs = [
            train_or_load_output(task, checkpoints, staged_weights) for task in training_tasks
        ]
        write_predictions(paths, mode, data, training_tasks, outputs)
        if any(output.history["ended_in_warmup"] for output in outputs):
            log.warning("Training ended inside its warm-up, before the learning rate had peaked.")
        record = {
            "settings": run.model_dump() | {"training": config.model_dump()},
            "classes": list(data.task.class_names),
            "items_digest": hash_item_votes(items),
            "texts_digest": hash_item_texts(items),
            "max_length": pretrained.tokenizer.model_max_length,
            "pretrained": origin,
            "model_files": digest_files(staged_weights) if keep_weights else {},
            "fits": [
                _describe_coverage(task, data) | output.history
                for task, output in zip(training_tasks, outputs, strict=True)
            ],
            "precision": "bf16"
            if uses_bf16(config, device) and pretrained.supports_bf16
            else "fp32",
            "seconds": round(time.monotonic() - start_time, 2),
            "resumed": progress.has_resumed,
        }
        write_json(paths.record, record | durations | _describe_machine(device))
        if keep_weights:
            staged_weights.rename(paths.weights)


@contextmanager
def _accumulate_duration(durations: dict[str, float], key: str) -> Iterator[None]:
    start_time = time.monotonic()
    yield
    durations[key] = round(durations[key] + time.monotonic() - start_time, 2)


def _compute_checkpoint_key(
    run: RunConfig,
    data: TrainingData,
    inputs: Sequence[Tokens],
    revision: str,
    device: torch.device,
) -> str:
    """Hash all that determines the run's result, so that it loads no other run's checkpoint."""
    tables = [
        (list(table), sha256(pd.util.hash_pandas_object(table).to_numpy()).hexdigest())
        for table in (data.items, data.member_votes)
        if table is not None
    ]
    training = select_fingerprinted(dump_settings(run.training, TrainingConfig))
    versions = (
        STAGE_VERSIONS["fine_tune"],
        MODE_VERSIONS.get(run.mode),
        CHECKPOINT_FORMAT_VERSION,
        torch.__version__,
        transformers.__version__,
    )
    token_digest = sha256(np.concatenate([tokens.ids for tokens in inputs])).hexdigest()
    settings = run.task_kind, run.mode, run.seed, training
    return hash_text(repr([settings, tables, token_digest, revision, versions, device.type]))


def _derive_seeds(run_seed: int, training_task: TrainingTask) -> list[int]:
    """Return the seeds of the head and of the training loop.

    The single-model modes get the same seeds, so that their runs are paired.
    """
    entropy = [run_seed, *(training_task.member or "").encode()]
    return [int(value) for value in np.random.SeedSequence(entropy).generate_state(2)]


def _describe_coverage(training_task: TrainingTask, data: TrainingData) -> dict[str, Any]:
    return {
        "member": training_task.member,
        "train_items": len(training_task.train.rows),
        "coverage": len(training_task.train.rows) / len(data.get_split_rows("train")),
        "dev_items": len(training_task.dev.rows) if training_task.dev else 0,
    }


def _describe_machine(device: torch.device) -> dict[str, Any]:
    bytes_per_rss_unit = 1 if sys.platform == "darwin" else 1024
    peak_gpu_bytes = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else None
    return {
        "device": str(device),
        "device_name": get_device_name(device),
        "threads": torch.get_num_threads(),
        "peak_memory_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        * bytes_per_rss_unit,
        "peak_gpu_memory_bytes": peak_gpu_bytes,
        "versions": {
            "dissensus": __version__,
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "transformers": transformers.__version__,
        },
    }
