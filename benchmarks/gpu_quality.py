"""Dev scores of the static step beside the eager step, from whole runs on a GPU.

    python benchmarks/gpu_quality.py ITEMS OUTPUT

Both sides train on soft labels with the default settings and the same seeds. OUTPUT/static and
OUTPUT/eager are laid out as a study's results, so that other benchmarks can read the runs.
"""

import argparse
from itertools import product
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from dissensus.config import RunConfig
from dissensus.io.paths import ResultPaths, RunKey, RunPaths
from dissensus.io.storage import read_parquet, write_parquet
from dissensus.models.devices import get_device_name, lease_device
from dissensus.models.pretrained import fetch_pretrained
from dissensus.tasks.votes import get_class_names
from dissensus.training import loop
from dissensus.training.run import fine_tune
from gpu_epochs import STEP_CLASSES
from recipe import format_seed_statistics, score_probabilities
from training import DEFAULT_CHECKPOINT


def compute_dev_scores(items: pd.DataFrame, paths: RunPaths) -> dict[str, float]:
    dev_items = items[items["split"] == "dev"]
    predictions = read_parquet(paths.predictions).set_index("item_id")
    columns = [f"p_{name}" for name in get_class_names(items)]
    probabilities = predictions.loc[dev_items["item_id"], columns].to_numpy()
    return score_probabilities(dev_items, probabilities)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("items", type=Path, help="an items.parquet, from the target `data`")
    parser.add_argument("output", type=Path)
    parser.add_argument("--checkpoint", default=DEFAULT_CHECKPOINT)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    items, scores = read_parquet(arguments.items), {}
    pretrained_directory = arguments.output / "pretrained"
    fetch_pretrained(arguments.checkpoint, None, pretrained_directory)
    with lease_device("cuda", threads=4) as device:
        for seed, name in product(range(arguments.seeds), STEP_CLASSES):
            results = ResultPaths(arguments.output / name)
            key = RunKey("corpus", "model", "multi_perspective", seed)
            run, paths = RunConfig(**vars(key)), results.get_run(key)
            write_parquet(results.get_dataset(key.dataset).items, items)
            with patch.object(loop, "select_step_class", return_value=STEP_CLASSES[name]):
                fine_tune(run, items, None, pretrained_directory, device, paths.directory)
            scores[name, seed] = compute_dev_scores(items, paths)
        print(f"{get_device_name(device)}, {arguments.seeds} seeds")
    print(format_seed_statistics(scores, digits=4))


if __name__ == "__main__":
    main()
