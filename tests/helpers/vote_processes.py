"""Processes that generate each item's true distribution of votes, for each kind of task."""

import numpy as np
from scipy.special import expit, ndtr, softmax


def sample_confused_classes(rng, item_count, accuracy, class_shares):
    """Each item has one true class, and a wrong vote is for any other."""
    class_count = len(class_shares)
    is_true = np.eye(class_count, dtype=bool)[rng.choice(class_count, item_count, p=class_shares)]
    return np.where(is_true, accuracy, (1 - accuracy) / (class_count - 1))


def sample_ambiguous_pairs(rng, item_count):
    """Each item is ambiguous between the first two classes, or between the last two."""
    shares, pairs = rng.dirichlet([1, 1], item_count), rng.multinomial(1, [0.5, 0.5], item_count)
    return (pairs[:, :, None] * shares[:, None]).reshape(item_count, 4)


def sample_mostly_clear_items(rng, shape):
    """Return probabilities of which 60% are 0 or 1, and the others near one half."""
    return np.where(rng.random(shape) < 0.6, rng.random(shape) < 0.3, rng.beta(4, 4, shape))


def discretize_normal(means, deviations):
    """Return the distribution of a normal rating that is rounded to a scale from 0 to 5."""
    cdf = ndtr((np.arange(0.5, 5) - means[:, None]) / np.reshape(deviations, (-1, 1)))
    return np.diff(cdf, prepend=0, append=1)


def sample_polarized_ratings(rng, item_count):
    """On 30% of the items, 40% of the annotators reverse the scale."""
    means, weights = rng.uniform(0, 5, item_count), 0.4 * (rng.random((item_count, 1)) < 0.3)
    probabilities = discretize_normal(means, 0.7)
    return (1 - weights) * probabilities + weights * probabilities[:, ::-1]


def stack_binary(probabilities):
    return np.stack([1 - probabilities, probabilities], axis=-1)


# (generator, item count) -> (items, classes) probabilities, by task kind and name.
PROCESSES = {
    "categorical": {
        "beta": lambda rng, n: rng.dirichlet([1, 0.3], n),
        "binary_lapses": lambda rng, n: sample_confused_classes(rng, n, 0.93, [0.7, 0.3]),
        "mostly_clear": lambda rng, n: stack_binary(sample_mostly_clear_items(rng, n)),
        "logit_normal": lambda rng, n: softmax(rng.normal([1, 0, 0, -1], 2, (n, 4)), axis=1),
        "lapses": lambda rng, n: sample_confused_classes(rng, n, 0.8, [0.4, 0.3, 0.2, 0.1]),
        "pairs": sample_ambiguous_pairs,
    },
    "ordinal": {
        "normal": lambda rng, n: discretize_normal(rng.normal(2, 1.5, n), 1),
        "narrow": lambda rng, n: discretize_normal(rng.uniform(0, 5, n), 0.5),
        "uneven": lambda rng, n: discretize_normal(rng.normal(2, 1.5, n), rng.lognormal(0, 0.6, n)),
        "polarized": sample_polarized_ratings,
        "dirichlet": lambda rng, n: rng.dirichlet([0.5] * 6, n),
    },
    "multi_label": {
        "beta": lambda rng, n: rng.beta([0.2, 0.5, 1], 1, (n, 3)),
        "correlated": lambda rng, n: expit(
            rng.normal(0, 2, (n, 1)) + rng.normal([-3, -1, 0], 1, (n, 3))
        ),
        "lapses": lambda rng, n: np.where(rng.random((n, 3)) < [0.1, 0.3, 0.5], 0.8, 0.04),
        "mostly_clear": lambda rng, n: sample_mostly_clear_items(rng, (n, 3)),
    },
}


def sample_counts(rng, task, probabilities, vote_counts):
    """Return the counts of `vote_counts` votes, which is one number or one for each item."""
    view = rng.multinomial(np.reshape(vote_counts, (-1, 1)), task.view_probabilities(probabilities))
    return (view[:, 0] if task.question_task is task else view).astype(float)
