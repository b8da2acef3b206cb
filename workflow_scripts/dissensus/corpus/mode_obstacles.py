"""Implements `ModeSpec.find_obstacle`: the reason why a corpus does not suit a mode, or None."""

from dissensus.config import EnsembleConfig
from dissensus.corpus.disaggregate import Corpus
from dissensus.corpus.members import select_member_votes
from dissensus.errors import UserError


def find_majority_vote_obstacle(corpus: Corpus) -> str | None:
    if corpus.items["majority"][corpus.items["split"] == "train"].isna().all():
        return "every training item is tied"
    return None


def find_multi_perspective_obstacle(corpus: Corpus) -> str | None:
    if _compute_single_vote_fraction(corpus) == 1:
        return "with one vote an item, it is majority_vote again"
    return None


def find_ensemble_obstacle(corpus: Corpus) -> str | None:
    if _compute_single_vote_fraction(corpus) > 0.5:
        return "most items have one vote"
    config = EnsembleConfig()
    try:
        select_member_votes(corpus.items, corpus.votes, config)
    except UserError:
        return f"under two annotators have {config.min_votes} training votes"
    return None


def _compute_single_vote_fraction(corpus: Corpus) -> float:
    return float((corpus.votes["item_id"].value_counts() == 1).mean())
