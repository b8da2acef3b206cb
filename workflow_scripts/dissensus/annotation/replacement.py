"""The alternative annotator test of Calderon, Reichart and Dror (2025)."""

import numpy as np
import pandas as pd
from scipy.special import stdtr

from dissensus.annotation.false_discoveries import FALSE_DISCOVERY_RATE, compute_q_values
from dissensus.annotation.indexed_votes import IndexedVotes, encode_features, index_votes
from dissensus.tasks import TaskSpec

MIN_ITEM_COUNT = 30  # of an annotator, with a candidate's vote and another human's
SCORE_TOLERANCE = 1e-9  # keeps rounding errors from breaking a tie


def build_replacement_table(
    task: TaskSpec, votes: pd.DataFrame, candidate_votes: pd.DataFrame, epsilon: float
) -> pd.DataFrame:
    """Return a row for each candidate. It has no result if no annotator has enough items.

    `votes` has `item_id`, `annotator_id` and `label`; `candidate_votes` has `item_id`,
    `candidate` and `label`.
    """
    human_votes = index_votes(task, votes)
    rows = [
        (name, *_test_candidate(human_votes, rows.set_index("item_id")["label"], epsilon))
        for name, rows in candidate_votes.groupby("candidate", sort=False)
    ]
    table = pd.DataFrame(rows, columns=["candidate", "winning_rate", "advantage_probability"])
    table = table.astype(
        {"candidate": "str", "winning_rate": float, "advantage_probability": float}
    )
    passed = (table["winning_rate"] >= 0.5).astype("boolean").mask(table["winning_rate"].isna())
    return table.assign(passed=passed, epsilon=epsilon)


def _test_candidate(votes: IndexedVotes, labels: pd.Series, epsilon: float) -> tuple[float, float]:
    """Return the winning rate and the advantage probability of `labels`, indexed by item id."""
    label_indices, label_names = pd.factorize(labels.reindex(votes.item_ids))
    if label_names.empty:
        return np.nan, np.nan
    label_indices = label_indices[votes.item_indices]
    margins = _compute_score_margins(votes, label_names, label_indices)
    candidate_wins, annotator_wins = margins > -SCORE_TOLERANCE, margins < SCORE_TOLERANCE
    outcomes = pd.DataFrame(
        {"win": candidate_wins, "difference": annotator_wins.astype(int) - candidate_wins}
    )
    is_eligible = (label_indices >= 0) & (votes.other_counts > 0) & (votes.annotator_indices >= 0)
    by_annotator = outcomes[is_eligible].groupby(votes.annotator_indices[is_eligible])
    summary = by_annotator["difference"].agg(["size", "mean", "sem"])
    summary = summary.assign(win=by_annotator["win"].mean())[summary["size"] >= MIN_ITEM_COUNT]
    if summary.empty:
        return np.nan, np.nan
    # Equal differences have no variance: the statistic is infinite, or undefined at `epsilon`.
    statistics = ((summary["mean"] - epsilon) / summary["sem"]).fillna(np.inf)
    p_values = np.asarray(stdtr(summary["size"] - 1, statistics))
    q_values = compute_q_values(p_values, allow_any_dependence=True)
    return float((q_values <= FALSE_DISCOVERY_RATE).mean()), float(summary["win"].mean())


def _compute_score_margins(
    votes: IndexedVotes, label_names: pd.Index, label_indices: np.ndarray
) -> np.ndarray:
    """Return by how much the candidate is nearer than each vote to the item's other votes.

    The summed squared distance of features ranks as the RMSE does on a scale, and otherwise as
    the share of matches.
    """
    task = votes.task
    candidate_features = encode_features(task, label_names)
    margins = np.zeros(len(label_indices))
    for name, values in votes.features.items():
        human = values.to_numpy()[votes.label_indices]
        candidate = candidate_features[name].to_numpy()[label_indices]
        margins += (human - candidate) * (
            votes.other_counts * (human + candidate) - 2 * votes.sum_over_others(human)
        )
    is_known_label = task.format_labels(task.parse_labels(label_names)) == label_names
    return np.where(is_known_label[label_indices], margins, -np.inf)
