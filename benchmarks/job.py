"""One epoch of MiniLM on ConvAbuse as a whole command, beside a Trainer script that does the same.

    python benchmarks/job.py [--mirror DIRECTORY]

The data and the model are fetched first. The sides alternate, and each one's fastest round counts.
An ensemble is timed once.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from dissensus.io.paths import ResultPaths, RunKey
from dissensus.io.storage import read_json

IMPORT_SCRIPT = "import torch; from transformers import BertForSequenceClassification"


def time_python(*command: object) -> float:
    start_time = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
    return time.perf_counter() - start_time


def read_run_record(directory: Path, mode: str) -> dict:
    key = RunKey("convabuse", "minilm", mode, seed=0)
    return read_json(ResultPaths(directory / "results").get_run(key).record)


def time_workflow(
    directory: Path, mirror: Path | None, mode: str, *options: str
) -> dict[str, float]:
    """Return the seconds of `snakemake train`, of its training job, and of that job's parts."""
    config = {
        "study": {"datasets": ["convabuse"], "modes": [mode], "seeds": [0]},
        "training": {"epochs": 1},
        "mirror": str(mirror.absolute()) if mirror else None,
    }
    (directory / "study.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "snakemake", "-s", Path(__file__).parents[1] / "Snakefile"]
    command += ["train", "--configfile", "study.yaml", *options]
    start_time, output_lines = time.perf_counter(), []
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE, text=True) as snakemake:
        for line in snakemake.stderr:
            output_lines.append(line)
            if line.startswith("localrule fine_tune"):
                job_start_time = time.perf_counter()
            elif line.startswith("Finished") and "fine_tune" in line:
                job_end_time = time.perf_counter()
    total_seconds = time.perf_counter() - start_time
    if snakemake.returncode:
        sys.exit("".join(output_lines))
    record = read_run_record(directory, mode)
    parts = {part: record[f"{part}_seconds"] for part in ("loop", "prediction")}
    return {"total": total_seconds, "job": job_end_time - job_start_time, **parts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mirror", type=Path, help="a directory that holds ConvAbuse's files")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        results = ResultPaths(directory / "results")
        time_mode = partial(time_workflow, directory, arguments.mirror)
        ensemble = time_mode("ensemble")
        trainer_command = [
            Path(__file__).with_name("trainer.py"),
            results.get_dataset("convabuse").items,
            *results.pretrained.glob("[!.]*/"),
            directory / "trainer",
        ]
        if read_run_record(directory, "ensemble")["precision"] == "bf16":
            trainer_command.append("--bf16")
        runs, trainer_seconds, import_seconds = [], [], []
        for _ in range(arguments.rounds):
            runs.append(time_mode("multi_perspective", "--forcerun=fine_tune"))
            trainer_seconds.append(time_python(*trainer_command))
            import_seconds.append(time_python("-c", IMPORT_SCRIPT))

    fastest = min(runs, key=lambda run: run["total"])
    overhead = fastest["job"] - fastest["loop"]
    member_seconds = ensemble["loop"] + ensemble["prediction"]
    rows = {
        "the Trainer script / snakemake train": (min(trainer_seconds), fastest["total"]),
        "a job outside its loop / the imports": (overhead, min(import_seconds)),
        "the same without its predictions": (overhead - fastest["prediction"], min(import_seconds)),
        "an ensemble's job / its members' work": (ensemble["job"], member_seconds),
    }
    for name, (numerator, denominator) in rows.items():
        print(f"{name:<40}{numerator:7.1f} s /{denominator:7.1f} s{numerator / denominator:7.2f}x")


if __name__ == "__main__":
    main()
