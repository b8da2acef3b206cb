"""Every stage that runs a model, on a GPU against the CPU. These need no Snakemake."""

import numpy as np
import pandas as pd
import pytest
import torch

from dissensus.config import ExplanationConfig, SummarizationConfig
from dissensus.explain.run import explain_runs
from dissensus.io.storage import read_json
from dissensus.models.devices import lease_device
from dissensus.models.pretrained import fetch_pretrained
from dissensus.predict.predictor import Predictor
from dissensus.summaries.bertscore import compute_bert_scores
from dissensus.summaries.run import RuntimeOptions, summarize_items
from helpers.summarizer import generate_document, save_tiny_summarizer
from unit.training.fixtures import (
    CPU,
    read_example_truth,
    read_rude_probabilities,
    train_example_run,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
GPU = torch.device("cuda")


def train_on_gpu(pretrained_directory, mode, results_directory):
    with lease_device("cuda", 1) as device:
        return train_example_run(pretrained_directory, mode, results_directory, device)


@pytest.mark.parametrize(
    ("family", "mode"),
    [
        ("bert", "ensemble"),
        ("bert", "annotator_heads"),
        ("roberta", "majority_vote"),
        ("distilbert", "multi_perspective"),
    ],
)
def test_gpu_run_learns_the_example_and_predicts_as_on_a_cpu(
    fetched_checkpoint, tmp_path, family, mode
):
    items, paths = train_on_gpu(fetched_checkpoint(family), mode, tmp_path)
    assert read_json(paths.record)["peak_gpu_memory_bytes"] > 0
    assert read_rude_probabilities(paths).corr(read_example_truth()["p_rude"]) > 0.85
    actual, expected = (
        Predictor(paths.directory, device).predict_table(items) for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(actual["p_rude"], expected["p_rude"], atol=1e-4)


def test_attributions_equal_those_on_a_cpu(fetched_checkpoint, tmp_path):
    items, paths = train_on_gpu(fetched_checkpoint(), "multi_perspective", tmp_path)

    def compute_attributions(device, precision):
        config = ExplanationConfig(items=2, precision=precision)
        return explain_runs([paths.directory], items, config, [], device).attributions["score"]

    expected = compute_attributions(CPU, "fp32")
    np.testing.assert_allclose(compute_attributions(GPU, "fp32"), expected, atol=2e-3)
    assert compute_attributions(GPU, "auto").corr(expected) > 0.99


def test_summaries_and_bert_scores_equal_those_on_a_cpu(fetched_checkpoint, tmp_path):
    encoder, summarizer = fetched_checkpoint(), tmp_path / "summarizer"
    save_tiny_summarizer(tmp_path / "bart")
    fetch_pretrained(str(tmp_path / "bart"), None, summarizer, "summarizer")
    items = pd.DataFrame({"item_id": ["a"], "text": generate_document(12), "prefix": ""})

    def generate_summary(device, precision):
        options = RuntimeOptions(tmp_path / device / precision, encoder, summarizer, device)
        config = SummarizationConfig(backend="seq2seq", budget=40, precision=precision)
        return summarize_items(items, config, options)["summary"].item()

    assert generate_summary("cuda", "fp32") == generate_summary("cpu", "fp32")
    pairs = [(generate_document(2), generate_summary("cuda", "auto"))]
    actual, expected = (
        pd.DataFrame(list(compute_bert_scores(pairs, encoder, None, device)))
        for device in (GPU, CPU)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)
