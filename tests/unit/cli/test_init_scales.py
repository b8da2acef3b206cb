"""The recognition of rating scales from class names."""

import pytest

from dissensus.cli.detection.scales import find_scale


@pytest.mark.parametrize(
    "scale",
    [
        "1, 2, 3, 4, 5",
        "-3, -2, -1, 0, 1",
        "0, 0.5, 1",
        "0, 25, 50, 75, 100",
        "strongly disagree, disagree, neither agree nor disagree, agree, strongly agree",
        "disagree strongly, disagree, somewhat disagree, neutral, somewhat agree, agree",
        "very unlikely, unlikely, likely, very likely",
        "very negative, negative, neutral, positive, very positive",
        "not at all offensive, slightly offensive, moderately offensive, extremely offensive",
        "not_toxic, toxic, very_toxic",
        "not at all, slightly, moderately, very, extremely",
        "never, rarely, sometimes, often, always",
        "low, medium, high",
        "very poor, poor, fair, good, excellent",
        "1 - calm, 2, 3, 4, 5 - furious",
        "scale_1, scale_2, scale_3",
    ],
)
def test_points_are_sorted(scale):
    points = scale.split(", ")
    assert find_scale(sorted(points, reverse=True)).points == points


def test_unused_points_of_a_numeric_scale_are_included():
    assert find_scale(["5", "1", "2"]).points == ["1", "2", "3", "4", "5"]


@pytest.mark.parametrize(
    "names",
    [
        "hate, offensive, neither",
        "entailment, neutral, contradiction",
        "agree, disagree, discuss, unrelated",
        "yes, no, unsure",
        "toxic, not toxic, spam",
        "1, 2, 3, 99",
        "-1, 1, 2, 3, 4, 5",
        "0, 1",
    ],
)
def test_unordered_classes_are_no_scale(names):
    assert find_scale(names.split(", ")) is None


@pytest.mark.parametrize("names", ["0, 1, 2", "negative, neutral, positive", "c_1, c_2, c_3"])
def test_possible_class_codes_are_uncertain(names):
    assert not find_scale(names.split(", ")).is_certain
