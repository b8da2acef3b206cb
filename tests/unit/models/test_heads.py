"""Models with a head per annotator."""

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from dissensus.config import RunConfig, TrainingConfig
from dissensus.corpus.members import select_head_votes
from dissensus.errors import UserError
from dissensus.io.storage import read_parquet
from dissensus.models.heads import AnnotatorHeads
from dissensus.models.pretrained import fetch_pretrained
from dissensus.training.run import fine_tune
from helpers.corpora import build_vote_rows, read_example, read_rows
from unit.training.fixtures import CPU, load_classifier


@pytest.mark.parametrize("bias", [True, False])
def test_merging_the_layers_changes_no_logit(bias):
    heads, hidden = AnnotatorHeads(torch.nn.Linear(4, 3, bias), 5), torch.randn(6, 4)
    torch.nn.init.normal_(heads.offsets.weight)
    expected = heads(hidden)
    torch.testing.assert_close(heads.merge_layers()(hidden), expected)


def test_votes_without_annotator_ids_are_rejected(tmp_path):
    corpus = read_rows(tmp_path, build_vote_rows(), annotator=None)
    with pytest.raises(UserError, match="who cast the votes"):
        select_head_votes(corpus.items, corpus.votes)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
def test_hundreds_of_heads_train_and_load_in_plain_transformers(
    fetched_checkpoint, family, tmp_path
):
    corpus = read_example()
    annotator_ids = np.random.default_rng(0).integers(600, size=len(corpus.votes)).astype(str)
    votes = select_head_votes(corpus.items, corpus.votes.assign(annotator_id=annotator_ids))
    assert votes["member"].nunique() > 400
    config = TrainingConfig(epochs=8, learning_rate=0.003, precision="fp32")
    run = RunConfig(dataset="d", model="m", mode="annotator_heads", seed=0, training=config)
    fine_tune(run, corpus.items, votes, fetched_checkpoint(family), CPU, tmp_path)

    stored = read_parquet(tmp_path / "predictions.parquet").merge(corpus.items)
    with_majority = stored.dropna(subset="majority")
    assert (with_majority["predicted"] == with_majority["majority"]).mean() > 0.8

    model = AutoModelForSequenceClassification.from_pretrained(tmp_path / "model")
    batch = AutoTokenizer.from_pretrained(tmp_path / "model")(
        stored["text"].tolist(), padding=True, return_tensors="pt"
    )
    probabilities = (
        model(**batch).logits.detach().view(len(stored), -1, 2).softmax(dim=2).flatten(1)
    )
    stock_table = pd.DataFrame(
        probabilities.numpy(), stored["item_id"], list(model.config.id2label.values())
    )
    np.testing.assert_allclose(
        stock_table.filter(like=": rude").mean(axis=1), stored["p_rude"], atol=1e-5
    )
    member_predictions = read_parquet(tmp_path / "member_predictions.parquet")
    assert len(member_predictions) == votes["item_id"].isin(stored["item_id"]).sum()
    expected = [
        stock_table.at[row.item_id, f"{row.member}: rude"]
        for row in member_predictions.itertuples()
    ]
    np.testing.assert_allclose(member_predictions["p_rude"], expected, atol=1e-5)

    fetch_pretrained(str(tmp_path / "model"), None, tmp_path / "fetched")
    assert load_classifier(tmp_path / "fetched").module.config.num_labels == 2
