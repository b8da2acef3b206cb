"""`dissensus run data` on 100,000 and on 1,000,000 generated votes: seconds and peak memory.

python benchmarks/corpus.py
"""

import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STUDY_CONFIG = """
study: {datasets: [big]}
datasets:
  big: {source: votes.csv, layout: long, id: id, text: text, annotator: worker, label: label,
        slices: [source], traits: [age]}
"""


def write_votes(path: Path, vote_count: int) -> None:
    """Write a long CSV with five votes on each text of 25 words, from 2,000 annotators."""
    generator = random.Random(0)
    words = [
        "".join(generator.choices("aeiounrstlkm", k=generator.randint(2, 9))) for _ in range(20_000)
    ]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text", "source", "worker", "age", "label"])
        for item_id in range(vote_count // 5):
            item_cells = [item_id, " ".join(generator.choices(words, k=25)), f"forum {item_id % 7}"]
            for worker in generator.sample(range(2000), 5):
                writer.writerow(
                    [*item_cells, f"w{worker}", 18 + worker % 50, generator.choice("abc")]
                )


def measure_data_stage(vote_count: int) -> tuple[float, float]:
    """Return the wall time in seconds, and the peak memory of the largest process in GB."""
    with tempfile.TemporaryDirectory() as directory:
        write_votes(Path(directory, "votes.csv"), vote_count)
        Path(directory, "study.yaml").write_text(STUDY_CONFIG)
        command = [Path(sys.executable).with_name("dissensus"), "run", "data"]
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"The run on {vote_count:,} votes failed.")
        return time.perf_counter() - start_time, usage.ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    results = {vote_count: measure_data_stage(vote_count) for vote_count in (100_000, 1_000_000)}
    for vote_count, (seconds, memory_gb) in results.items():
        ratio = seconds / results[100_000][0]
        print(f"{vote_count:>9,} votes {seconds:6.1f} s {ratio:5.1f}x {memory_gb:5.2f} GB")
