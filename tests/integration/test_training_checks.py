"""The checks before training, and what they do to the runs' fingerprints."""

import pandas as pd
import pytest

from dissensus.corpus.split_check import check_splits
from dissensus.errors import UserError
from dissensus.provenance.records import read_record
from helpers import EXAMPLE
from helpers.study import RUN
from helpers.workflow import run_snakemake


def build_config(directory, checkpoint, votes, modes):
    votes.to_csv(directory / "votes.csv", index=False)
    columns = {"id": "id", "text": "message", "annotator": "annotator", "label": "label"}
    return {
        "study": {"datasets": ["votes"], "models": ["tiny"], "seeds": [0], "modes": modes},
        "datasets": {"votes": columns | {"source": "votes.csv", "layout": "long"}},
        "models": {"tiny": {"checkpoint": str(checkpoint), "epochs": 1}},
    }


def test_class_without_a_training_vote_is_refused_unless_it_is_ordinal():
    items = pd.DataFrame({"split": ["train", "dev", "test"], "n_1": [2, 1, 0], "n_2": [0, 1, 0]})
    check_splits(items, "votes", is_ordinal=True)
    with pytest.raises(UserError, match="no training item has a vote for the class '2'"):
        check_splits(items, "votes", is_ordinal=False)


@pytest.mark.slow
def test_pilot_is_audited_and_training_is_refused_with_one_message(tiny_checkpoint, tmp_path):
    votes = pd.read_csv(EXAMPLE / "synthetic_votes.csv")
    votes = votes[votes["id"].isin(votes.drop_duplicates("label")["id"])]
    config = build_config(tmp_path, tiny_checkpoint(), votes, ["ensemble", "annotator_heads"])
    output = run_snakemake(tmp_path, config, fails=True)
    closing_message = output.partition("The study is not complete.")[2]
    assert closing_message.count("Error: ") == 1
    assert "can be audited, but not trained on: none of its" in closing_message
    assert (tmp_path / "results/tables/audit.md").exists()


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["é", "🙄"])
def test_run_depends_on_the_token_check_only_if_emoji_are_named(tiny_checkpoint, tmp_path, suffix):
    votes = pd.read_csv(EXAMPLE / "synthetic_votes.csv")[:400]
    votes["message"] += suffix
    config = build_config(tmp_path, tiny_checkpoint(), votes, ["multi_perspective"])
    run_snakemake(tmp_path, config, "train")
    recipe = read_record(tmp_path / "results" / RUN / "run.json").recipe
    added_inputs = recipe.inputs.keys() - {"items_table", "pretrained"}
    assert added_inputs == ({"token_check"} if suffix == "🙄" else set())
