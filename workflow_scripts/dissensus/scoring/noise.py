"""The noise reference: the expected score of the true distributions against a finite panel.

Each question's true distributions have a prior that is a mixture of Dirichlets. Few votes per item
cannot tell a smooth prior from a few clusters, which expect different scores. Several priors are
therefore fitted, and a score is reported only if all those that fit the votes agree on it.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import digamma, gammaln, log_softmax, logsumexp, softmax
from sklearn.cluster import KMeans

from dissensus.scoring.metrics import METRICS, compute_scores
from dissensus.tasks import TaskSpec

SAMPLE_COUNT = 100_000  # of posterior draws, for all items and questions together
MIN_ITEM_COUNT = 100  # with two or more votes
COMPONENT_COUNTS = (1, 2, 3, 5, 8)  # of the smooth priors
MAX_CLUSTER_COUNT = 30
MAX_AIC_DIFFERENCE = 4  # a prior that is further from the best one does not fit the votes
MAX_RELATIVE_DIFFERENCE = 0.12  # leaves room for sampling error within a target of 15%
# In simulations, all priors can agree on a wrong value of the first two. On a scale, the same holds
# for the other two unless the median item has `MIN_SCALE_VOTE_COUNT` votes.
UNRELIABLE_METRICS = {"entropy_correlation", "mean_absolute_error"}
UNRELIABLE_SCALE_METRICS = {"accuracy", "macro_f1"}
MIN_SCALE_VOTE_COUNT = 4


class DirichletMixture(NamedTuple):
    log_weights: np.ndarray  # (components,)
    alpha: np.ndarray  # (components, options)
    aic: float


def estimate_noise_scores(
    task: TaskSpec,
    all_counts: np.ndarray,
    test_counts: np.ndarray,
    requested_metrics: Collection[str] = (),
) -> dict[str, float]:
    """Return the value on `test_counts` of each metric that `all_counts` determines."""
    vote_counts = task.count_votes(all_counts)
    if (vote_counts > 1).sum() < MIN_ITEM_COUNT:
        return {}
    # An annotator's own prediction can beat the true distribution of the population.
    omitted_metrics = {name for name, metric in METRICS.items() if metric.is_per_annotator}
    omitted_metrics |= UNRELIABLE_METRICS
    if task.kind == "ordinal" and np.median(vote_counts) < MIN_SCALE_VOTE_COUNT:
        omitted_metrics |= UNRELIABLE_SCALE_METRICS
    priors = [_fit_priors(counts) for counts in task.view_counts(all_counts).swapaxes(0, 1)]
    repeat_count = SAMPLE_COUNT // (len(test_counts) * len(priors)) + 1
    counts = np.concatenate([test_counts] * repeat_count)

    def compute_values(prior_index: int) -> dict[str, float]:
        rng = np.random.default_rng(0)
        samples = [
            _sample_posterior(mixtures[-min(prior_index, len(mixtures))], question_counts, rng)
            for mixtures, question_counts in zip(
                priors, task.view_counts(counts).swapaxes(0, 1), strict=True
            )
        ]
        probabilities = task.select_classes(np.stack(samples, axis=1))
        labels = task.decode_labels(probabilities)
        scores = compute_scores(counts, probabilities, labels, task, requested_metrics)
        return {name: score.compute_value() for name, score in scores.items()}

    # Index 0 selects each question's simplest prior, and the others count from its last.
    estimates, *alternatives = map(compute_values, range(max(map(len, priors))))
    return {
        name: value
        for name, value in estimates.items()
        if name not in omitted_metrics
        and all(np.isclose(value, other[name], MAX_RELATIVE_DIFFERENCE) for other in alternatives)
    }


def _fit_priors(counts: np.ndarray) -> list[DirichletMixture]:
    """Return the priors that fit the (items, options) `counts`, the simplest first."""
    mixtures = [fit_dirichlet_mixture(counts, count, 5) for count in COMPONENT_COUNTS]
    # Tight clusters: one for each option, and then one more for the ambiguous items.
    cluster_count = min(counts.shape[1], MAX_CLUSTER_COUNT)
    mixtures += [fit_dirichlet_mixture(counts, cluster_count + extra, 1000) for extra in (0, 1)]
    max_aic = min(mixture.aic for mixture in mixtures) + MAX_AIC_DIFFERENCE
    return [mixture for mixture in mixtures if mixture.aic <= max_aic]


def fit_dirichlet_mixture(
    counts: np.ndarray, component_count: int, initial_concentration: float
) -> DirichletMixture:
    """Fit a mixture of Dirichlet-multinomials by maximum likelihood, starting from k-means."""
    rows, frequencies = np.unique(counts, axis=0, return_counts=True)
    shares = (rows + 0.1) / (rows + 0.1).sum(axis=1, keepdims=True)
    component_count = min(component_count, len(np.unique(shares.round(6), axis=0)))
    clusters = KMeans(component_count, random_state=0).fit(shares, sample_weight=frequencies)
    likelihood = _Likelihood(rows)

    def unpack_parameters(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        table = parameters.reshape(component_count, -1)
        return log_softmax(table[:, 0]), np.exp(table[:, 1:])

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_weights, alpha = unpack_parameters(parameters)
        log_joint = likelihood.compute_log_likelihoods(alpha) + log_weights
        log_marginal = logsumexp(log_joint, axis=1)
        row_weights = np.exp(log_joint - log_marginal[:, None]) * frequencies[:, None]
        weight_gradient = row_weights.sum(axis=0) - len(counts) * np.exp(log_weights)
        alpha_gradient = likelihood.compute_gradient(alpha, row_weights) * alpha
        gradient = np.column_stack([weight_gradient, alpha_gradient]).ravel()
        return -log_marginal @ frequencies / len(counts), -gradient / len(counts)

    cluster_shares = np.bincount(clusters.labels_, frequencies) / len(counts)
    initial_alpha = initial_concentration * clusters.cluster_centers_
    initial_guess = np.log(np.column_stack([cluster_shares, initial_alpha])).ravel()
    result = minimize(
        compute_loss_and_gradient,
        initial_guess,
        jac=True,
        bounds=[(-10, 10)] * len(initial_guess),
        options={"maxiter": 200, "ftol": 1e-8},
    )
    # At a high concentration the likelihood is flat in it, so it is not a fitted parameter.
    log_weights, alpha = unpack_parameters(result.x)
    parameter_count = len(result.x) - 1 - (alpha.sum(axis=1) > 100).sum()
    # Parameters beyond the degrees of freedom of the counts cannot improve the fit.
    parameter_count = min(parameter_count, len(rows) - len(np.unique(rows.sum(axis=1))))
    return DirichletMixture(log_weights, alpha, 2 * (result.fun * len(counts) + parameter_count))


class _Likelihood:
    """The Dirichlet-multinomial likelihood of (rows, options) counts, up to a constant.

    It is a sum of terms ln Γ(a + n) - ln Γ(a), and each distinct term is evaluated once.
    """

    def __init__(self, counts: np.ndarray) -> None:
        counts = np.column_stack([counts, counts.sum(axis=1)])
        rows, columns = np.nonzero(counts)
        keys, term_indices = np.unique(
            counts[rows, columns].astype(np.int64) * counts.shape[1] + columns, return_inverse=True
        )
        self.term_counts, columns_by_term = np.divmod(keys, counts.shape[1])
        # The last column is the total, whose parameter is the sum of alpha.
        option_count = counts.shape[1] - 1
        self.term_options = np.vstack([np.eye(option_count), np.ones(option_count)])[
            columns_by_term
        ]
        self.signs = csr_array((np.where(columns < option_count, 1.0, -1.0), (rows, term_indices)))

    def compute_log_likelihoods(self, alpha: np.ndarray) -> np.ndarray:
        """Return (rows, components) values for (components, options) `alpha`."""
        a = self.term_options @ alpha.T
        return np.asarray(self.signs @ (gammaln(a + self.term_counts[:, None]) - gammaln(a)))

    def compute_gradient(self, alpha: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
        """Return the gradient in `alpha` of the sum with (rows, components) `row_weights`."""
        a = self.term_options @ alpha.T
        derivatives = digamma(a + self.term_counts[:, None]) - digamma(a)
        return np.asarray(((self.signs.T @ row_weights) * derivatives).T @ self.term_options)


def _sample_posterior(
    prior: DirichletMixture, counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a draw of the true distribution for each row of `counts`."""
    log_joint = _Likelihood(counts).compute_log_likelihoods(prior.alpha) + prior.log_weights
    components = rng.multinomial(1, softmax(log_joint, axis=1)).argmax(axis=1)
    samples = rng.gamma(prior.alpha[components] + counts)
    return np.asarray(samples / samples.sum(axis=1, keepdims=True))
