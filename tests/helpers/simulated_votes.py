"""Simulated panels of honest annotators, and experiments on a table of votes.

The tests run the experiments on simulated votes, and benchmarks/audit.py on real corpora.
"""

import numpy as np
import pandas as pd

from dissensus.annotation.annotators import build_annotator_table
from dissensus.annotation.indexed_votes import index_votes
from dissensus.annotation.labels import build_label_tables
from dissensus.tasks import build_task

TASKS = {
    "binary": build_task(["no", "yes"], "categorical"),
    "categorical": build_task(list("abcd"), "categorical"),
    "ordinal": build_task(list("123456"), "ordinal"),
    "multi_label": build_task(list("abc"), "multi_label"),
}
FAULTY_KINDS = ("constant", "random", "inverted")
HONEST_KINDS = ("strict", "lenient", "minority")


def simulate_votes(
    task, seed, item_count=1500, annotator_count=40, votes_per_item=5, offset=-0.7, biases=None
):
    """Return votes that threshold an item's score plus the annotator's bias and noise.

    The annotators differ in both. `offset` shifts the first class or the scale.
    """
    generator = np.random.default_rng(seed)
    class_count = len(task.class_names)
    annotators = generator.random((item_count, annotator_count)).argsort(axis=1)[:, :votes_per_item]
    shape = annotator_count, class_count
    biases = generator.normal(0, 0.4, shape) + (0 if biases is None else biases)
    noise_scales = generator.uniform(0.8, 1.2, (annotator_count, 1))
    scores = generator.normal(size=(item_count, 1, class_count)) + biases[annotators]
    scores += noise_scales[annotators] * generator.normal(size=scores.shape)
    scores = scores.reshape(-1, class_count)
    scores[:, 0] += offset
    if task.kind == "multi_label":
        labels = (scores > 0.3).astype(int)
    elif task.kind == "ordinal" or class_count == 2:
        thresholds = (np.arange(class_count - 1) - (class_count - 2) / 2) * 0.7
        labels = np.digitize(scores[:, 0], thresholds)
    else:
        labels = scores.argmax(axis=1)
    table = {
        "item_id": np.arange(item_count).repeat(votes_per_item),
        "annotator_id": annotators.ravel(),
        "label": task.format_labels(labels),
    }
    return pd.DataFrame(table).astype("str")


def plant_annotators(task, votes, kinds, vote_count, seed):
    """Add an annotator named "<kind> <index>" for each of `kinds`.

    One who reads the item takes over one of its votes. A strict one casts the lower of that vote
    and another, and a lenient one the higher. One of the minority votes for the last class on a
    fixed fifth of the items.
    """
    generator = np.random.default_rng(seed)
    votes = votes.sample(frac=1, random_state=generator, ignore_index=True)
    last_index = 1 if task.kind == "multi_label" else len(task.class_names) - 1
    item_ids = votes["item_id"].unique()
    minority_items = generator.choice(item_ids, len(item_ids) // 5, replace=False)
    tables = []
    for index, kind in enumerate(kinds):
        rows = votes[votes["item_id"].isin(generator.choice(item_ids, vote_count, replace=False))]
        other_labels = rows.groupby("item_id", sort=False)["label"].last()
        rows = rows.drop_duplicates("item_id")
        labels, other_labels = map(task.parse_labels, (rows["label"], other_labels))
        is_minority_item = rows["item_id"].isin(minority_items).to_numpy()
        labels = {
            "constant": np.full_like(labels, generator.integers(last_index + 1)),
            "random": generator.integers(last_index + 1, size=labels.shape),
            "inverted": last_index - labels,
            "strict": np.minimum(labels, other_labels),
            "lenient": np.maximum(labels, other_labels),
            "minority": np.where(is_minority_item, last_index, labels.T).T,
        }[kind]
        if kind not in ("constant", "random"):
            votes = votes.drop(rows.index)
        tables.append(rows.assign(annotator_id=f"{kind} {index}", label=task.format_labels(labels)))
    return pd.concat([votes, *tables], ignore_index=True)


def describe_annotators(task, votes, repeated_votes=None):
    """Return annotators.csv indexed by annotator id."""
    indexed_votes = index_votes(task, votes)
    repeated_votes = votes[:0] if repeated_votes is None else repeated_votes
    table = build_annotator_table(
        indexed_votes, repeated_votes, indexed_votes.annotator_ids.to_series()
    )
    return table.set_index("annotator")


def measure_flags(task, votes, vote_count, seeds):
    """Return the `kind` and `flag` of one planted annotator of each kind for each seed."""
    kinds, rows = FAULTY_KINDS + HONEST_KINDS, []
    for seed in seeds:
        flags = describe_annotators(task, plant_annotators(task, votes, kinds, vote_count, seed))
        rows += [(kind, flags.at[f"{kind} {index}", "flag"]) for index, kind in enumerate(kinds)]
    return pd.DataFrame(rows, columns=["kind", "flag"])


def shuffle_votes(votes, seed):
    """Return `votes` with `rank`: a random order within each item, from 0."""
    votes = votes.sample(frac=1, random_state=seed, ignore_index=True)
    return votes.assign(rank=votes.groupby("item_id").cumcount())


def compute_label_table(task, votes):
    return build_label_tables(index_votes(task, votes))[0].set_index("item_id")


def measure_calibration(task, votes, visible_count, seeds):
    """Return each label's `probability` from `visible_count` votes, and whether all votes agree."""
    final_labels = compute_label_table(task, votes)["label"].dropna()
    tables = []
    for seed in seeds:
        visible_votes = shuffle_votes(votes, seed).query(f"rank < {visible_count}")
        table = compute_label_table(task, visible_votes).loc[final_labels.index]
        tables.append(table.assign(is_kept=table["label"] == final_labels).dropna())
    return pd.concat(tables)[["probability", "is_kept"]]


def compute_calibration_error(outcomes):
    """Return the expected calibration error in ten bins of equal width."""
    residuals = outcomes["is_kept"] - outcomes["probability"]
    bins = (outcomes["probability"] * 10).astype(int).clip(upper=9)
    return residuals.groupby(bins).sum().abs().sum() / len(outcomes)


def replay_votes(task, votes, seed, queue_budget=5, even_budget=9):
    """Return the label errors of votes revealed by the queue, and of votes revealed evenly.

    The budgets are votes per item. The queue starts from two, and is rebuilt after each tenth of
    a vote per item. An error is a tie, or a label other than that of all votes.
    """
    final_labels = compute_label_table(task, votes)["label"].dropna()
    votes = shuffle_votes(votes, seed)
    item_indices, item_ids = pd.factorize(votes["item_id"])
    available_counts = pd.Series(np.bincount(item_indices), item_ids)
    visible_counts = pd.Series(2, item_ids)

    def select_visible_votes():
        return votes[votes["rank"] < visible_counts.to_numpy()[item_indices]]

    def compute_error(visible_votes):
        labels = compute_label_table(task, visible_votes)["label"]
        return (labels[final_labels.index] != final_labels).mean()

    for _ in range(10 * (queue_budget - 2)):
        queue = build_label_tables(index_votes(task, select_visible_votes()))[1]["item_id"]
        queue = queue[queue.map(visible_counts < available_counts)]
        visible_counts[queue[: len(item_ids) // 10]] += 1
    return compute_error(select_visible_votes()), compute_error(votes[votes["rank"] < even_budget])
