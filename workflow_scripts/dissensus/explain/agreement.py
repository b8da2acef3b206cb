"""Agreement between the explanations of two methods, modes or seeds (Krishna et al. 2022)."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm, spearmanr

from dissensus.explain.tables import NEGLIGIBLE_SCORE, Explanations
from dissensus.registries.explainers import EXPLAINERS
from dissensus.tasks import TaskSpec

AGREEMENT_METRICS = ["feature_agreement", "rank_agreement", "sign_agreement", "rank_correlation"]


class ExplanationKey(NamedTuple):
    method: str
    mode: str
    seed: int


@dataclass(frozen=True)
class CorrelationEstimate:
    """Spearman's correlation over items, with a 95% interval. Undefined values are NaN."""

    item_count: int
    correlation: float = np.nan
    low: float = np.nan
    high: float = np.nan


def compute_agreement(
    scores: np.ndarray, other_scores: np.ndarray, top_k: int, is_signed: bool
) -> dict[str, float]:
    """Compute `AGREEMENT_METRICS` for two (words,) arrays, ranking words by absolute score.

    The rank correlation is over all words, and the other metrics are over the `top_k` words.
    """
    magnitudes, other_magnitudes = np.abs(scores), np.abs(other_scores)
    if min(magnitudes.max(), other_magnitudes.max()) < NEGLIGIBLE_SCORE:
        return dict.fromkeys(AGREEMENT_METRICS, np.nan)
    top_k = min(top_k, len(scores))
    top_indices = np.argsort(-magnitudes, kind="stable")[:top_k]
    other_top_indices = np.argsort(-other_magnitudes, kind="stable")[:top_k]
    common_indices = np.intersect1d(top_indices, other_top_indices)
    has_same_sign = np.sign(scores[common_indices]) == np.sign(other_scores[common_indices])
    return {
        "feature_agreement": len(common_indices) / top_k,
        "rank_agreement": float((top_indices == other_top_indices).mean()),
        "sign_agreement": has_same_sign.sum() / top_k if is_signed else np.nan,
        "rank_correlation": _compute_spearman(magnitudes, other_magnitudes),
    }


def compute_chance_agreement(word_counts: pd.Series, top_k: int) -> list[float]:
    """Return the expectation of each of `AGREEMENT_METRICS` for random scores."""
    feature_agreement = (word_counts.clip(upper=top_k) / word_counts).mean()
    return [feature_agreement, (1 / word_counts).mean(), feature_agreement / 2, 0.0]


def _compute_spearman(x: np.ndarray, y: np.ndarray) -> float:
    is_defined = len(x) > 1 and np.ptp(x) > 0 and np.ptp(y) > 0
    return float(spearmanr(x, y).statistic) if is_defined else np.nan


def compare_explanations(explanations: Explanations) -> pd.DataFrame:
    """Build `agreement.parquet`: a row for each comparable pair of an item and target."""
    attributions = explanations.attributions
    has_several_seeds = attributions["seed"].nunique() > 1
    key_columns = list(ExplanationKey._fields)
    rows = []
    for (item_id, target), item_rows in attributions.groupby(["item_id", "target"], sort=False):
        scores = {
            ExplanationKey(*values): group.to_numpy()
            for values, group in item_rows.groupby(key_columns, sort=False)["score"]
        }
        for key, other in combinations(scores, 2):
            between = _classify_pair(key, other, has_several_seeds)
            if between is None:
                continue
            is_signed = EXPLAINERS[key.method].is_signed and EXPLAINERS[other.method].is_signed
            metrics = compute_agreement(scores[key], scores[other], explanations.top_k, is_signed)
            word_count = len(scores[key])
            rows.append([item_id, target, word_count, between, *key, *other, *metrics.values()])

    key_dtypes = {"method": "str", "mode": "str", "seed": "int64"}
    dtypes = {"item_id": "str", "target": "str", "words": "int64", "between": "str"} | key_dtypes
    dtypes |= {f"other_{column}": dtype for column, dtype in key_dtypes.items()}
    dtypes |= dict.fromkeys(AGREEMENT_METRICS, "float64")
    # One method on one run gives no rows from which to infer the dtypes.
    return pd.DataFrame(rows, columns=list(dtypes)).astype(dtypes)


def _classify_pair(
    key: ExplanationKey, other: ExplanationKey, has_several_seeds: bool
) -> str | None:
    """Return the value of `between` for two distinct keys, or None if they are not comparable."""
    is_same_mode, is_same_seed = key.mode == other.mode, key.seed == other.seed
    if key.method != other.method:
        return "methods" if is_same_mode and is_same_seed else None
    if is_same_mode:
        return "seeds"
    # Runs with one seed share their initial weights. Comparing modes across seeds gives that
    # comparison the same seed noise as the one between seeds.
    return None if is_same_seed and has_several_seeds else "modes"


def is_class_target(table: pd.DataFrame, explanations: Explanations) -> pd.Series:
    """Return a mask of the rows of `table` whose target is not the entropy."""
    return table["target"].isin(explanations.cases["label"])


def compute_vote_entropy(task: TaskSpec, counts: np.ndarray) -> np.ndarray:
    """Return each item's entropy, rounded so that equal ones tie, and 0 if it has no votes."""
    entropy, has_votes = np.zeros(len(counts)), task.count_votes(counts) > 0
    entropy[has_votes] = task.compute_entropy(task.compute_soft_labels(counts[has_votes]))
    return entropy.round(9)


def correlate_with_disagreement(
    explanations: Explanations, agreement: pd.DataFrame
) -> CorrelationEstimate:
    """Correlate the methods' disagreement with the vote entropy, over items with several votes."""
    rows = agreement[(agreement["between"] == "methods") & is_class_target(agreement, explanations)]
    disagreement = 1 - rows.groupby("item_id")["rank_correlation"].mean().dropna()
    items = explanations.cases.drop_duplicates("item_id").set_index("item_id")
    task = explanations.task
    counts = task.get_counts(items.loc[disagreement.index])
    has_several_votes = task.count_votes(counts) > 1
    item_count = int(has_several_votes.sum())
    if item_count < 4:
        return CorrelationEstimate(item_count)
    vote_entropy = compute_vote_entropy(task, counts[has_several_votes])
    rho = _compute_spearman(disagreement.to_numpy()[has_several_votes], vote_entropy)
    if np.isnan(rho) or abs(rho) >= 1 - 1e-9:  # Fisher's transformation diverges at ±1
        return CorrelationEstimate(item_count, rho)
    # Bonett and Wright's variance for a rank correlation.
    margin = norm.ppf(0.975) * np.sqrt((1 + rho**2 / 2) / (item_count - 3))
    low, high = np.tanh(np.arctanh(rho) + np.array([-margin, margin])).tolist()
    return CorrelationEstimate(item_count, rho, low, high)
