"""The annotators' offsets, against simulated annotators."""

import pytest
import torch

from dissensus.tasks import build_task
from dissensus.training.random_effects import AnnotatorSample, fit_random_effects

TASKS = [build_task("abcd", kind) for kind in ("categorical", "multi_label")]


def simulate_samples(task, weights, vote_count):
    """Draw `vote_count` votes from each annotator's (classes, 2) `weights`."""
    samples = []
    for weight in weights:
        logits = torch.randn(vote_count, len(weight)).double()
        features = torch.stack([torch.randn(vote_count), torch.ones(vote_count)], dim=1).double()
        probabilities = task.compute_probabilities(logits + features @ weight.T)
        view = torch.tensor(task.view_probabilities(probabilities.numpy()))
        votes = torch.distributions.OneHotCategorical(view).sample()
        samples.append(AnnotatorSample(logits, features, task.select_classes(votes)))
    return samples


def center_classes(weights):
    """Remove the constant over classes, which a softmax ignores."""
    return weights - weights.mean(dim=1, keepdim=True)


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.kind)
def test_many_votes_recover_each_annotators_weights(task):
    torch.manual_seed(0)
    expected = torch.randn(3, 4, 2).double()
    weights = fit_random_effects(task, simulate_samples(task, expected, 5000))
    torch.testing.assert_close(center_classes(weights), center_classes(expected), atol=0.25, rtol=0)


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.kind)
def test_prior_shrinks_the_directions_in_which_annotators_do_not_differ(task):
    torch.manual_seed(0)
    direction = torch.tensor([[0, -0.75], [0, -0.25], [0, 0.25], [0, 0.75]]).double()
    expected = 1.5 * torch.randn(150, 1, 1) * direction
    weights = center_classes(fit_random_effects(task, simulate_samples(task, expected, 20)))
    assert weights[..., 0].std() < 0.12, "no annotator has a slope"
    assert (weights - expected).square().sum() < 0.3 * expected.square().sum()


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.kind)
def test_annotator_who_always_gives_an_improbable_label_gets_finite_weights(task):
    logits = torch.tensor([[-9.0, 0, 0, 0]]).double().expand(200, -1)
    features, targets = torch.ones(200, 1).double(), torch.tensor(task.encode_votes(["a"] * 200))
    (weight,) = fit_random_effects(task, [AnnotatorSample(logits, features, targets)])
    assert weight.isfinite().all()
    assert task.compute_probabilities(logits[0] + weight[:, 0])[0] > 0.9
