"""Reference scores for a dataset: two priors, a TF-IDF baseline, and the annotation noise."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import hstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from dissensus.scoring.metrics import METRICS, VotePredictions, compute_scores
from dissensus.scoring.noise import estimate_noise_scores
from dissensus.scoring.runs import HeldOutSplits
from dissensus.tasks import TaskSpec
from dissensus.tasks.votes import has_votes

L2_PENALTIES = (1, 1 / 3, 1 / 10, 1 / 30, 1 / 100)  # logistic regression's alpha, chosen on dev
MAX_TRAIN_ITEMS = 50_000
PRIOR_VOTE_COUNT = 4  # the weight of the class prior in each annotator's, in votes


def compute_reference_scores(items: pd.DataFrame, held_out: HeldOutSplits) -> pd.DataFrame:
    """Return the test scores, in the columns `reference`, `metric` and `value`."""
    held_out = held_out.select_labeled_items()
    has_test_items = len(held_out.splits["test"]) > 0
    references = _score_references(items[has_votes(items)], held_out) if has_test_items else {}
    rows = [(name, *score) for name, values in references.items() for score in values.items()]
    return pd.DataFrame(rows, columns=["reference", "metric", "value"])


def _score_references(items: pd.DataFrame, held_out: HeldOutSplits) -> dict[str, dict[str, float]]:
    task, requested_metrics = held_out.task, held_out.requested_metrics
    train_items, counts = items[items["split"] == "train"], held_out.get_counts("test")

    def compute_values(
        probabilities: np.ndarray, votes: VotePredictions | None = None
    ) -> dict[str, float]:
        labels = task.decode_labels(probabilities)
        scores = compute_scores(counts, probabilities, labels, task, requested_metrics, votes)
        return {
            name: score.compute_value()
            for name, score in scores.items()
            if votes is None or METRICS[name].is_per_annotator
        }

    shares = task.view_probabilities(task.compute_soft_labels(task.get_counts(train_items)))
    prior = task.select_classes(_fill_unseen_options(shares.mean(axis=0), len(train_items)))
    priors = np.tile(prior, (len(counts), 1))
    references = {"prior": compute_values(priors)}
    if held_out.votes is not None and held_out.votes["annotator"].notna().any():
        probabilities = _predict_annotator_priors(held_out, prior)
        votes = held_out.build_vote_predictions("test", probabilities)
        references["annotator_prior"] = compute_values(priors, votes)
    references["tfidf"] = compute_values(_predict_with_tfidf(train_items, held_out))
    noise = estimate_noise_scores(task, task.get_counts(items), counts, requested_metrics)
    return references | {"noise": noise}


def _fill_unseen_options(probabilities: np.ndarray, item_count: int) -> np.ndarray:
    """Give each option of probability 0 the share of half an item, so that its loss is moderate."""
    filled = np.where(probabilities > 0, probabilities, 0.5 / item_count)
    return np.asarray(filled / filled.sum(axis=-1, keepdims=True))


def _predict_annotator_priors(held_out: HeldOutSplits, prior: np.ndarray) -> np.ndarray:
    """Return for each test vote the (classes,) shares of its annotator's training votes."""
    train_votes, test_votes = held_out.get_votes("train"), held_out.get_votes("test")
    encoded_votes = pd.DataFrame(held_out.task.encode_votes(train_votes["label"]))
    groups = encoded_votes.groupby(train_votes["annotator"].to_numpy())
    class_counts, vote_counts = (
        totals.reindex(test_votes["annotator"], fill_value=0).to_numpy()
        for totals in (groups.sum(), groups.count())
    )
    return np.asarray((class_counts + PRIOR_VOTE_COUNT * prior) / (vote_counts + PRIOR_VOTE_COUNT))


def _predict_with_tfidf(train_items: pd.DataFrame, held_out: HeldOutSplits) -> np.ndarray:
    """Return the test probabilities of a logistic regression for each question."""
    task = held_out.task
    train_items = train_items.sample(min(len(train_items), MAX_TRAIN_ITEMS), random_state=0)
    splits = [train_items, held_out.splits["dev"], held_out.splits["test"]]
    features = _extract_tfidf_features(splits)
    train_targets, dev_targets = (
        task.view_probabilities(task.compute_soft_labels(task.get_counts(items))).swapaxes(0, 1)
        for items in splits[:2]
    )
    probabilities = [
        _predict_with_regression(task.question_task, features, *targets)
        for targets in zip(train_targets, dev_targets, strict=True)
    ]
    return task.select_classes(np.stack(probabilities, axis=1))


def _predict_with_regression(
    task: TaskSpec, features: list[Any], train_targets: np.ndarray, dev_targets: np.ndarray
) -> np.ndarray:
    """Fit one question's soft labels, and return its test probabilities. `features` is by split."""
    train_features, dev_features, test_features = features
    # A soft label becomes one weighted example for each option that has votes.
    item_indices, labels = np.nonzero(train_targets)
    weights, seen_options = train_targets[item_indices, labels], np.unique(labels)
    model, has_choice = LogisticRegression(max_iter=500, warm_start=True), len(seen_options) > 1

    def predict_probabilities(features: Any) -> np.ndarray:
        probabilities = np.zeros((features.shape[0], len(task.class_names)))
        probabilities[:, seen_options] = model.predict_proba(features) if has_choice else 1
        return _fill_unseen_options(probabilities, len(train_targets))

    if not has_choice:
        return predict_probabilities(test_features)
    best_loss, test_probabilities = np.inf, np.empty(0)
    for penalty in L2_PENALTIES:
        model.set_params(alpha=penalty)
        model.fit(train_features[item_indices], labels, sample_weight=weights)
        loss = task.compute_cross_entropy(dev_targets, predict_probabilities(dev_features)).mean()
        if loss > best_loss:
            break
        best_loss, test_probabilities = loss, predict_probabilities(test_features)
    return test_probabilities


def _extract_tfidf_features(splits: list[pd.DataFrame]) -> list[Any]:
    """Return each split's sparse character n-grams of text and context, fitted on the first."""
    texts = [items["prefix"] + " " + items["text"] for items in splits]
    contexts = [items["context"] for items in splits]
    features_by_field = []
    for train_texts, *held_out_texts in (texts, contexts):
        if (train_texts != "").any():
            vectorizer = TfidfVectorizer(
                analyzer="char_wb", ngram_range=(2, 5), max_features=100_000, sublinear_tf=True
            )
            train_features = vectorizer.fit_transform(train_texts)
            features_by_field.append([train_features, *map(vectorizer.transform, held_out_texts)])
    return [hstack(blocks, format="csr") for blocks in zip(*features_by_field, strict=True)]
