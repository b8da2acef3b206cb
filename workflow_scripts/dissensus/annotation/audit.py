"""Descriptive statistics of a corpus."""

from dataclasses import asdict
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dissensus.annotation.agreement import (
    ALPHA_LEVELS,
    compute_annotator_agreement,
    compute_corpus_alpha,
    compute_fleiss_kappa,
)
from dissensus.annotation.indexed_votes import IndexedVotes, index_votes
from dissensus.config import SPLITS
from dissensus.corpus.near_duplicates import find_duplicate_clusters
from dissensus.corpus.pseudonyms import get_pseudonyms
from dissensus.io.text_normalization import normalize_key
from dissensus.tasks import TaskKind, build_task
from dissensus.tasks.votes import get_class_names, get_vote_counts


def audit_corpus(
    items: pd.DataFrame,
    votes: pd.DataFrame,
    set_aside: pd.DataFrame,
    kind: TaskKind,
    pseudonyms: pd.DataFrame | None = None,
) -> dict[str, Any]:
    """Return the statistics of audit.json, in JSON types. Annotators appear by pseudonym."""
    task = build_task(get_class_names(items), kind)
    indexed_votes = index_votes(task, votes)
    counts = task.get_counts(items)
    votes_per_item = task.count_votes(counts).astype(np.int64)
    is_labelled = votes_per_item > 0
    is_tied = is_labelled & ~task.compute_hard_labels(counts)[1]
    label_counts = indexed_votes.label_counts
    minority_counts = label_counts.sum(axis=1) - label_counts.max(axis=1).toarray()
    class_totals = get_vote_counts(items).sum(axis=0).astype(int).tolist()
    sizes = pd.DataFrame({"items": 1, "votes": votes_per_item, "tied_items": is_tied})
    split_sizes = sizes.groupby(items["split"].to_numpy()).sum().reindex(SPLITS, fill_value=0)
    annotators = _summarize_annotators(indexed_votes, get_pseudonyms(votes, pseudonyms))
    exclusion_counts = set_aside.groupby(["kind", "reason"]).size().rename("count").reset_index()
    return {
        **sizes.sum().to_dict(),
        "unlabelled_items": int((~is_labelled).sum()),
        "annotators": len(annotators),
        "votes_read": len(votes) + int((set_aside["kind"] == "vote").sum()),
        "set_aside": exclusion_counts.to_dict("records"),
        "splits": split_sizes.to_dict("index"),
        "votes_by_class": dict(zip(task.class_names, class_totals, strict=True)),
        "votes_per_item": _summarize_counts(votes_per_item[is_labelled]),
        "votes_per_annotator": _summarize_counts(annotators["votes"]) if len(annotators) else None,
        "items_with_several_votes": int((votes_per_item > 1).sum()),
        "votes_on_those_items": int(votes_per_item[votes_per_item > 1].sum()),
        "items_not_unanimous": int((minority_counts > 0).sum()),
        "votes_off_majority": int(minority_counts.sum()),
        "alpha": asdict(compute_corpus_alpha(indexed_votes)) | {"level": ALPHA_LEVELS[task.kind]},
        "kappa": asdict(compute_fleiss_kappa(counts)),
        "repeated_texts": _count_repeated_texts(items),
        "each_annotator": annotators.replace({np.nan: None}).to_dict("records"),
    }


def _summarize_counts(counts: np.ndarray) -> dict[str, float]:
    minimum, median, maximum = np.quantile(counts, [0, 0.5, 1]).tolist()
    return {"least": minimum, "median": median, "mean": float(counts.mean()), "most": maximum}


def _summarize_annotators(votes: IndexedVotes, pseudonyms: pd.Series) -> pd.DataFrame:
    columns = {
        "votes": votes.vote_counts,
        "votes_beside_others": votes.compared_counts,
        "agreement": compute_annotator_agreement(votes),
    }
    return votes.build_annotator_frame(columns, pseudonyms)


def _count_repeated_texts(items: pd.DataFrame) -> list[dict[str, Any]]:
    """Count, for each pair of splits, the later one's items that also occur in the earlier one.

    `same_text` compares the text, and `same_input` also the prefix and the context.
    `near_duplicates` compares the text and the context as the assignment of splits does.
    """
    texts = items["text"].map(normalize_key)
    inputs = texts + "\0" + (items["prefix"] + "\0" + items["context"]).map(normalize_key)
    codes_by_key = {"same_text": pd.factorize(texts)[0], "same_input": pd.factorize(inputs)[0]}
    codes_by_key["near_duplicates"] = find_duplicate_clusters(items)
    masks = {split: (items["split"] == split).to_numpy() for split in SPLITS}
    records = []
    for earlier_split, later_split in combinations(SPLITS, 2):
        counts = {
            key: int(np.isin(codes[masks[later_split]], codes[masks[earlier_split]]).sum())
            for key, codes in codes_by_key.items()
        }
        records.append({"split": later_split, "also_in": earlier_split, **counts})
    return records
