"""Explanations of ordinal and multi-label runs, against the stock model's outputs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from dissensus.config import ExplanationConfig, RunConfig, TrainingConfig
from dissensus.explain.context import ExplanationContext
from dissensus.explain.lime import compute_lime
from dissensus.explain.run import explain_runs
from dissensus.explain.tables import read_explanations, write_explanations
from dissensus.explain.words import tokenize_by_word
from dissensus.models.transformer import TransformerClassifier
from dissensus.report.figures import draw_figures
from dissensus.report.page.explanations import _iter_item_sections
from dissensus.report.trust import list_warnings, write_trust_report
from dissensus.tasks import build_task
from dissensus.training.run import fine_tune

CPU = torch.device("cpu")
CLASS_NAMES = {"ordinal": ["2", "4", "10"], "multi_label": ["late", "rude"]}
# The votes on the texts that start with each word.
VOTES = {
    "ordinal": {"report": ["2", "2", "2"], "budget": ["4", "10", "10"]},
    "multi_label": {"report": ["", "", ""], "budget": ["late|rude", "rude", "rude"]},
}


def build_items(kind):
    """Return 48 items. The last is a test item without votes."""
    task, words = build_task(CLASS_NAMES[kind], kind), ["report", "budget"] * 24
    labels = [label for word in words[:-1] for label in VOTES[kind][word]]
    counts = task.tally_votes(labels, np.arange(len(labels)) // 3, len(words))
    items = pd.DataFrame({"item_id": [f"i{index}" for index in range(len(words))]})
    items["split"] = ["train"] * 40 + ["dev"] * 4 + ["test"] * 4
    items["text"] = [f"{word} the {'abcde'[index % 5]}" for index, word in enumerate(words)]
    return items.assign(context="", prefix="", **task.build_count_columns(counts))


@pytest.fixture(scope="module")
def run_directories(fetched_checkpoint, tmp_path_factory):
    directories = {kind: tmp_path_factory.mktemp(kind) for kind in CLASS_NAMES}
    training = TrainingConfig(epochs=8, learning_rate=0.003, precision="fp32", patience=8)
    for kind, directory in directories.items():
        run_key = {"dataset": "votes", "model": "tiny", "mode": "multi_perspective", "seed": 0}
        run = RunConfig(**run_key, training=training, task_kind=kind)
        fine_tune(run, build_items(kind), None, fetched_checkpoint(), CPU, directory)
    return directories


def compute_stock_logits(run_directory, text):
    model = AutoModelForSequenceClassification.from_pretrained(run_directory / "model")
    batch = AutoTokenizer.from_pretrained(run_directory / "model")(text, return_tensors="pt")
    return model(**batch).logits[0].detach()


@pytest.mark.parametrize(
    ("kind", "target", "item_title", "mode_title"),
    [
        ("ordinal", "expected rating", "1 × 4, 2 × 10", "expected rating = "),
        ("multi_label", "rude", "1 late, 3 rude in 3 votes", "P(rude) = "),
    ],
)
def test_all_methods_explain_the_tasks_target(
    run_directories, tmp_path, kind, target, item_title, mode_title
):
    items = build_items(kind)
    config = ExplanationConfig(items=1, select="people_split", precision="fp32")
    write_explanations(tmp_path, explain_runs([run_directories[kind]], items, config, [], CPU))
    explanations = read_explanations(tmp_path)
    assert explanations.cases[["item_id", "label"]].to_numpy().tolist() == [["i45", target]]

    logits = compute_stock_logits(run_directories[kind], items["text"][45])
    if kind == "ordinal":
        expected = logits.softmax(0) @ torch.tensor([2.0, 4, 10])
        entropy = torch.distributions.Categorical(logits=logits).entropy() / np.log(3)
    else:
        expected = logits.sigmoid()[1]
        entropy = torch.distributions.Bernoulli(logits=logits).entropy().mean() / np.log(2)
    values = explanations.checks.groupby("target")["value"]
    assert values.get_group(target).tolist() == pytest.approx([expected.item()] * 6, abs=1e-4)
    np.testing.assert_allclose(values.get_group("entropy"), entropy, atol=1e-4)
    assert list_warnings(explanations) == [], "lig and shap sum to the change in the target"
    scores = explanations.attributions.query("target == @target & method in ['lime', 'shap']")
    assert set(scores.loc[scores.groupby("method")["score"].idxmax(), "word"]) == {"budget"}

    (section,) = _iter_item_sections(explanations)
    assert section.title == f"Item i45: {item_title}"
    assert section.blocks[0].title.endswith(f"{mode_title}{expected:.2f}")
    write_trust_report("votes", explanations, tmp_path)
    assert ("## The expected rating" in (tmp_path / "trust.md").read_text()) == (kind == "ordinal")


@pytest.mark.parametrize("kind", CLASS_NAMES)
def test_item_without_votes_is_explained_and_drawn(run_directories, tmp_path, kind):
    config = ExplanationConfig(methods=["shap"], entropy=False)
    explanations = explain_runs([run_directories[kind]], build_items(kind), config, ["i47"], CPU)
    with np.errstate(invalid="raise"):
        draw_figures("votes", explanations, tmp_path / "figures", 1)
    assert (tmp_path / "figures/1_i47/sheet.png").exists()
    assert next(_iter_item_sections(explanations)).title == "Item i47: no votes"


def test_sampled_lime_of_a_rating_approaches_the_exact_one(run_directories):
    task = build_task(CLASS_NAMES["ordinal"], "ordinal")
    classifier = TransformerClassifier.load_frozen(run_directories["ordinal"] / "model", task, CPU)
    item = pd.DataFrame({"prefix": "", "text": ["budget the a b report c d e"], "context": ""})
    (text,) = tokenize_by_word(classifier.tokenizer, item, 64)
    context = ExplanationContext([classifier], text, 0, False, 0)
    exact, sampled = (compute_lime(replace(context), count).scores for count in (256, 200))
    assert np.abs(exact).max() > 0.3, "the model depends on the words"
    np.testing.assert_allclose(sampled, exact, atol=0.05 * np.abs(exact).max())
