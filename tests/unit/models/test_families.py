"""Each model family trains, predicts and explains, from a tiny config."""

import numpy as np
import pytest
from transformers import pipeline

from dissensus.config import ExplanationConfig
from dissensus.explain.run import explain_runs
from dissensus.io.storage import read_parquet
from dissensus.predict.predictor import Predictor
from helpers.models import FAMILIES, PADDED_FAMILY
from unit.training.fixtures import (
    CPU,
    read_example_truth,
    read_rude_probabilities,
    train_example_run,
)


@pytest.mark.parametrize("family", [*FAMILIES, PADDED_FAMILY, "opt"])
def test_family_trains_predicts_and_explains(fetched_checkpoint, family, tmp_path):
    items, paths = train_example_run(fetched_checkpoint(family), "multi_perspective", tmp_path)
    stored = read_rude_probabilities(paths)
    assert stored.corr(read_example_truth()["p_rude"]) > 0.85

    held_out = items.set_index("item_id").loc[stored.index]
    classify_texts = pipeline("text-classification", str(paths.weights), top_k=None, device="cpu")
    expected = [
        next(entry["score"] for entry in entries if entry["label"] == "rude")
        for entries in classify_texts(held_out["text"].tolist(), batch_size=8)
    ]
    np.testing.assert_allclose(stored, expected, atol=1e-5)
    assert Predictor(paths.directory, "cpu").predict_table(held_out)["p_rude"].corr(stored) > 0.98

    config = ExplanationConfig(items=1, lime_samples=50, shap_evaluations=50)
    attributions = explain_runs([paths.directory], items, config, [], CPU).attributions
    nonzero_methods = set(attributions["method"][attributions["score"].abs() > 0])
    assert nonzero_methods == {"lig", "lime", "shap", "conductance", "attention"}


@pytest.mark.parametrize("family", ["modernbert", "llama"])
def test_annotator_heads_separate_the_two_annotator_groups(fetched_checkpoint, family, tmp_path):
    _, paths = train_example_run(fetched_checkpoint(family), "annotator_heads", tmp_path)
    predictions = read_parquet(paths.member_predictions)
    curt_ids = read_example_truth().query("kind == 'curt'").index
    means = predictions[predictions["item_id"].isin(curt_ids)].groupby("member")["p_rude"].mean()
    assert means.nlargest(3).mean() - means.nsmallest(3).mean() > 0.25
