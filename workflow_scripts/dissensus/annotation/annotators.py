"""annotators.csv: each annotator's agreement, bias, informativeness and self-consistency."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc, ndtri, stdtrit

from dissensus.annotation.agreement import compute_annotator_agreement
from dissensus.annotation.flags import SIGNAL_P_VALUE, flag_annotators
from dissensus.annotation.indexed_votes import IndexedVotes, divide_or_nan
from dissensus.annotation.informativeness import estimate_informativeness

NORMAL_QUANTILE = ndtri(0.975)

type Interval = tuple[np.ndarray, np.ndarray, np.ndarray]  # the values, and their 95% bounds


def build_annotator_table(
    votes: IndexedVotes, repeated_votes: pd.DataFrame, pseudonyms: pd.Series
) -> pd.DataFrame:
    """Return a row for each annotator, in the order of `pseudonyms`, which is indexed by id.

    `repeated_votes` has every vote, kept or not, of each annotator who voted twice on an item.
    """
    agreement = compute_annotator_agreement(votes)
    compared_counts = votes.compared_counts
    bias_classes, bias = _estimate_bias(votes)
    informativeness = estimate_informativeness(votes)
    values = np.where(np.isnan(informativeness.errors), np.nan, informativeness.values)
    margins = stdtrit(compared_counts - 3, 0.975) * informativeness.errors
    consistency, repeat_counts = _compute_self_consistency(votes, repeated_votes)
    is_self_consistent = _exceeds_chance(votes, consistency, repeat_counts)
    return votes.build_annotator_frame(
        {
            "vote_count": votes.vote_counts,
            **_name_columns("agreement", _compute_wilson_interval(agreement, compared_counts)),
            "bias_class": bias_classes,
            **_name_columns("bias", bias),
            **_name_columns(
                "informativeness",
                (values, (values - margins).clip(-1), (values + margins).clip(max=1)),
            ),
            **_name_columns(
                "self_consistency", _compute_wilson_interval(consistency, repeat_counts)
            ),
            "flag": flag_annotators(votes, informativeness, is_self_consistent),
        },
        pseudonyms,
    )


def _name_columns(name: str, interval: Interval) -> dict[str, np.ndarray]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), interval, strict=True))


def _compute_wilson_interval(shares: np.ndarray, counts: np.ndarray) -> Interval:
    """Return Wilson's interval, which is conservative for a mean of values between 0 and 1."""
    weights = divide_or_nan(NORMAL_QUANTILE**2, counts)
    margins = np.sqrt(weights * (shares * (1 - shares) + weights / 4))
    low, high = ((shares + weights / 2 + sign * margins) / (1 + weights) for sign in (-1, 1))
    return shares, low.clip(0), high.clip(max=1)


def _estimate_bias(votes: IndexedVotes) -> tuple[np.ndarray, Interval]:
    """Return the feature in which each annotator differs most from the others, and by how much."""
    features = votes.features[votes.informative_feature_names]
    compared_counts, moments = votes.compared_counts, []
    for _, label_values in features.items():
        values = label_values.to_numpy()[votes.label_indices]
        other_means = divide_or_nan(votes.sum_over_others(values), votes.other_counts)
        differences = np.nan_to_num(values - other_means)
        moments.append([votes.sum_by_annotator(differences**power) for power in (1, 2)])
    sums, square_sums = np.swapaxes(moments, 0, 1)
    selection = abs(sums).argmax(axis=0), np.arange(len(compared_counts))
    means = divide_or_nan(sums[selection], compared_counts)
    variances = (divide_or_nan(square_sums[selection], compared_counts) - means**2).clip(0)
    # Bonferroni's correction, since the feature is selected for its size.
    quantiles = stdtrit(compared_counts - 1, 1 - 0.025 / len(features.columns))
    margins = quantiles * np.sqrt(divide_or_nan(variances, compared_counts - 1))
    names = np.where(compared_counts > 0, features.columns[selection[0]], "")
    return names, (means, means - margins, means + margins)


def _compute_self_consistency(
    votes: IndexedVotes, repeated_votes: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return each annotator's mean share of equal pairs on an item, and their number of items."""
    label_counts = repeated_votes.groupby(["annotator_id", "item_id", "label"]).size()
    sums = pd.DataFrame({"votes": label_counts, "pairs": label_counts * (label_counts - 1)})
    sums = sums.groupby(["annotator_id", "item_id"]).sum()
    shares = sums["pairs"] / (sums["votes"] * (sums["votes"] - 1))
    summary = shares.groupby("annotator_id").agg(["mean", "count"]).reindex(votes.annotator_ids)
    return summary["mean"].to_numpy(float), summary["count"].fillna(0).to_numpy(int)


def _exceeds_chance(
    votes: IndexedVotes, consistency: np.ndarray, repeat_counts: np.ndarray
) -> np.ndarray:
    """Return whether `consistency` is above that of draws from the annotator's own label shares."""
    labels = pd.Series(votes.label_indices).groupby(votes.annotator_indices)
    chance = (labels.value_counts(normalize=True) ** 2).groupby(level=0).sum()
    chance = chance.reindex(range(len(repeat_counts))).to_numpy()
    match_counts = np.nan_to_num(consistency * repeat_counts).round().astype(int)
    return np.asarray(bdtrc(match_counts - 1, repeat_counts, chance) < SIGNAL_P_VALUE)
