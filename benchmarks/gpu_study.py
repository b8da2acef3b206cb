"""The default study's nine runs in one process on a GPU, beside a Trainer script that loops too.

    python benchmarks/gpu_study.py

Each side is a whole command, imports included, and is timed once. Both train the same 24 models for
three epochs, score dev after each epoch, predict dev and test, and save the six single models. The
Trainer is not compiled, which would take longer than its training. Snakemake is not involved: it
starts a process for each run, and so pays for the imports nine times.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import torch

from dissensus.config import SINGLE_FILE_PART, EnsembleConfig, ReaderConfig, RunConfig
from dissensus.corpus.disaggregate import build_corpus
from dissensus.corpus.members import select_member_votes
from dissensus.corpus.source import build_source_files
from dissensus.models.inputs import encode_items
from dissensus.models.pretrained import fetch_pretrained, load_sequence_classifier
from dissensus.models.tokenizer_files import load_tokenizer
from dissensus.registries.modes import MODES

VOTES_PATH = Path(__file__).parents[1] / "resources/example/synthetic_votes.csv"
CHECKPOINT = "sentence-transformers/all-MiniLM-L6-v2"
STUDY_MODES = ("majority_vote", "ensemble", "multi_perspective")

type Job = tuple[RunConfig, pd.DataFrame, pd.DataFrame | None]  # with its items and members' votes


def iter_jobs() -> Iterator[Job]:
    reader_config = ReaderConfig(
        layout="long", id="id", text="message", annotator="annotator", label="label"
    )
    files = build_source_files(
        {SINGLE_FILE_PART: VOTES_PATH}, {SINGLE_FILE_PART: VOTES_PATH.name}, reader_config
    )
    corpus = build_corpus(files, reader_config)
    votes = select_member_votes(corpus.items, corpus.votes, EnsembleConfig())
    for mode, seed in product(STUDY_MODES, range(3)):
        run = RunConfig(dataset="example", model="minilm", mode=mode, seed=seed)
        yield run, corpus.items, votes if MODES[mode].predicts_per_annotator else None


def train_with_dissensus(directory: Path) -> None:
    from dissensus.training.run import fine_tune  # each side pays only for its own imports

    for run, items, votes in iter_jobs():
        run_directory = directory / "dissensus" / run.mode / str(run.seed)
        fine_tune(run, items, votes, directory / "pretrained", torch.device("cuda"), run_directory)


def train_with_trainer(directory: Path) -> None:
    from transformers import DataCollatorWithPadding

    from trainer import build_trainer
    from training import build_examples, build_training_data

    jobs, tokenizer = list(iter_jobs()), load_tokenizer(directory / "pretrained")
    inputs = encode_items(tokenizer, jobs[0][1], 512)
    for run, items, votes in jobs:
        held_out = [{"input_ids": inputs[i].ids} for i in items.index[items["split"] != "train"]]
        data = build_training_data(items, votes)
        for training_task in resolve_name(MODES[run.mode].build_tasks)(data, run.training):
            train, dev = training_task.train, training_task.dev
            trainer = build_trainer(
                load_sequence_classifier(directory / "pretrained", data.task),
                DataCollatorWithPadding(tokenizer),
                build_examples(tokenizer, [inputs[i] for i in train.rows], train),
                directory / "trainer" / run.mode / str(run.seed),
                num_train_epochs=run.training.epochs,
                per_device_train_batch_size=run.training.batch_size,
                per_device_eval_batch_size=256,
                train_sampling_strategy="group_by_length",
                bf16=True,
                seed=run.seed,
            )
            if dev:
                trainer.eval_dataset = build_examples(tokenizer, [inputs[i] for i in dev.rows], dev)
                trainer.args.eval_strategy = "epoch"
            trainer.train()
            trainer.args.train_sampling_strategy = "sequential"
            trainer.predict(held_out)
            if votes is None:
                trainer.save_model()


SIDES = {"dissensus": train_with_dissensus, "trainer": train_with_trainer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", choices=SIDES, help="run only this side, in DIRECTORY")
    parser.add_argument("directory", nargs="?", type=Path)
    arguments = parser.parse_args()
    if arguments.side:
        start_time = time.perf_counter()
        SIDES[arguments.side](arguments.directory)
        print(
            f"{arguments.side}: {time.perf_counter() - start_time:.1f} s after the shared imports"
        )
        return
    seconds = {}
    with tempfile.TemporaryDirectory() as directory:
        fetch_pretrained(CHECKPOINT, None, Path(directory, "pretrained"))
        for side in SIDES:
            start_time = time.perf_counter()
            subprocess.run([sys.executable, __file__, "--side", side, directory], check=True)
            seconds[side] = time.perf_counter() - start_time
    for side, duration in seconds.items():
        print(f"{side:<12}{duration:7.1f} s{duration / seconds['dissensus']:7.2f}x")


if __name__ == "__main__":
    main()
