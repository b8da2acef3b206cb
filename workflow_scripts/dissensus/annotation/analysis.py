"""The tables under tables/{dataset}/, and analysis.json, which holds what a page shows of them."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from dissensus.annotation.agreement import (
    build_class_agreement_table,
    build_co_vote_table,
    compute_corpus_alpha,
)
from dissensus.annotation.annotators import build_annotator_table
from dissensus.annotation.flags import MIN_COMPARED_VOTES
from dissensus.annotation.groups import build_group_table
from dissensus.annotation.indexed_votes import IndexedVotes, index_votes
from dissensus.annotation.labels import build_label_tables
from dissensus.annotation.replacement import build_replacement_table
from dissensus.corpus import exclusions
from dissensus.corpus.pseudonyms import get_pseudonyms
from dissensus.registries.task_kinds import CLASS_SEPARATOR
from dissensus.tasks import TaskSpec, build_task

VOTE_COLUMNS = ["item_id", "annotator_id", "label"]
TEXT_COLUMNS = ["prefix", "text", "context"]
PROBABILITY_BIN_EDGES = np.arange(11) / 10
MAX_QUEUE_ROWS = 20  # in analysis.json


def analyze_votes(
    task: TaskSpec, data: Mapping[str, pd.DataFrame], epsilon: float
) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Return the tables by file stem, and analysis.json.

    `data` has the tables items, votes, set_aside, pseudonyms and annotators of a dataset.
    """
    votes, set_aside = data["votes"][VOTE_COLUMNS], data["set_aside"]
    indexed_votes = index_votes(task, votes)

    def select_votes(*reasons: str) -> pd.DataFrame:
        return set_aside.loc[set_aside["reason"].isin(reasons), VOTE_COLUMNS].dropna()

    repeats = select_votes(exclusions.REPEATED_VOTE, exclusions.CONTRADICTED_VOTE)
    kept_repeats = votes.merge(repeats[["item_id", "annotator_id"]].drop_duplicates())
    pseudonyms = get_pseudonyms(votes, data["pseudonyms"])
    traits = data["annotators"].set_index("annotator_id").filter(regex="^trait_")
    candidate_votes = select_votes(exclusions.CANDIDATE_ANNOTATOR)
    labels, queue = build_label_tables(indexed_votes)
    tables = {
        "annotators": build_annotator_table(
            indexed_votes, pd.concat([kept_repeats, repeats]), pseudonyms
        ),
        "group_differences": build_group_table(indexed_votes, traits),
        "class_agreement": build_class_agreement_table(indexed_votes),
        "co_votes": build_co_vote_table(indexed_votes),
        "replacement_test": build_replacement_table(
            task, votes, candidate_votes.rename(columns={"annotator_id": "candidate"}), epsilon
        ),
    }
    queue_head = queue[:MAX_QUEUE_ROWS].merge(data["items"][["item_id", *TEXT_COLUMNS]])
    excluded_votes = select_votes(exclusions.EXCLUDED_ANNOTATOR)
    analysis = {
        "kind": task.kind,
        "features": indexed_votes.informative_feature_names,
        "traits": [name.removeprefix("trait_") for name in traits],
        "tested_annotators": int((indexed_votes.compared_counts >= MIN_COMPARED_VOTES).sum()),
        "probability_histogram": np.histogram(
            labels["probability"].dropna().clip(0, 1), PROBABILITY_BIN_EDGES
        )[0].tolist(),
        "exclusion": _measure_exclusion(indexed_votes, votes, excluded_votes, data["pseudonyms"]),
        "tables": {
            stem: json.loads(table.to_json(orient="split", index=False))
            for stem, table in (tables | {"review_queue": queue_head}).items()
        },
    }
    return tables | {"labels": labels, "review_queue": queue}, analysis


def _measure_exclusion(
    kept: IndexedVotes, votes: pd.DataFrame, excluded_votes: pd.DataFrame, pseudonyms: pd.DataFrame
) -> dict[str, Any] | None:
    """Compare the corpus with the one that has `excluded_votes` too, if there are any."""
    if excluded_votes.empty:
        return None
    # A class that only excluded annotators chose is no class of `kept.task`.
    class_names = excluded_votes["label"].drop_duplicates()
    if kept.task.kind == "multi_label":
        class_names = class_names.str.split(CLASS_SEPARATOR).explode()
    all_names = dict.fromkeys([*kept.task.class_names, *filter(None, class_names)])
    task = build_task(all_names, kept.task.kind)
    complete = index_votes(task, pd.concat([votes, excluded_votes]))
    # `kept.item_ids` is a prefix of `complete.item_ids`.
    previous_labels = _format_hard_labels(complete)[: len(kept.item_ids)]
    return {
        "annotators": get_pseudonyms(excluded_votes, pseudonyms).tolist(),
        "votes": len(excluded_votes),
        "lost_items": len(set(excluded_votes["item_id"]).difference(kept.item_ids)),
        "changed_labels": int((previous_labels != _format_hard_labels(kept)).sum()),
        "previous_alpha": asdict(compute_corpus_alpha(complete)),
    }


def _format_hard_labels(votes: IndexedVotes) -> np.ndarray:
    """Return each item's label name, or None if it is tied."""
    labels, has_label = votes.task.compute_hard_labels(votes.counts)
    return np.where(has_label, votes.task.format_labels(labels), np.array(None))
