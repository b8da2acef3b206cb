"""The stored tables of a dataset's explanations."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dissensus.io.paths import ExplanationPaths
from dissensus.io.storage import read_json, read_parquet, write_json, write_parquet
from dissensus.tasks import TaskKind, TaskSpec, build_task
from dissensus.tasks.votes import get_class_names

TABLE_NAMES = ("attributions", "cases", "checks", "layers")
RUN_COLUMNS = ["model", "mode", "seed"]
SPECIAL_TOKEN_INDEX = -1  # the word index, or `position`, of tokens such as [CLS]
RANDOM_METHOD = "random"  # the `method` of the random rankings in `checks`
NEGLIGIBLE_SCORE = 1e-5  # smaller scores are rounding error
COMPLETENESS_TOLERANCE = 0.05


@dataclass(frozen=True)
class Explanations:
    """Every table starts with the columns `model`, `mode`, `seed` and `item_id`."""

    attributions: pd.DataFrame  # method, target, position, word, score, part
    cases: pd.DataFrame  # label (the first target's name), collapsed, p_<class>, vote counts
    checks: pd.DataFrame  # method, target, start, value, total, comprehensiveness, sufficiency
    layers: pd.DataFrame  # method, target, layer, head, position, score; may have no rows
    top_k: int  # the number of top words that the agreement metrics compare
    task_kind: TaskKind = "categorical"

    @property
    def task(self) -> TaskSpec:
        return build_task(get_class_names(self.cases), self.task_kind)

    def is_class_name(self, target: str) -> bool:
        """Return whether `target` is a class's probability, and not a quantity with a name."""
        return target in self.task.class_names

    @property
    def methods(self) -> list[str]:
        return list(self.attributions["method"].unique())


def satisfies_completeness(score_sums: np.ndarray, target_changes: np.ndarray) -> np.ndarray:
    """Return where the two agree within `COMPLETENESS_TOLERANCE` (relative) or rounding error."""
    tolerance = np.maximum(COMPLETENESS_TOLERANCE * np.abs(target_changes), 10 * NEGLIGIBLE_SCORE)
    return np.asarray(np.abs(score_sums - target_changes) <= tolerance)


def write_explanations(directory: Path, explanations: Explanations) -> None:
    paths = ExplanationPaths(directory)
    for name in TABLE_NAMES:
        write_parquet(getattr(paths, name), getattr(explanations, name))
    write_json(paths.record, {"top_k": explanations.top_k, "task_kind": explanations.task_kind})


def read_explanations(directory: Path) -> Explanations:
    paths = ExplanationPaths(directory)
    tables = {name: read_parquet(getattr(paths, name)) for name in TABLE_NAMES}
    return Explanations(**tables, **read_json(paths.record))
