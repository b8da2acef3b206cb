import pandas as pd
import pytest

from helpers import EXAMPLE
from helpers.workflow import plan_jobs, run_snakemake


@pytest.mark.slow
def test_audit_needs_no_model_and_follows_exclusions(tmp_path):
    columns = {"id": "id", "text": "message", "annotator": "annotator", "label": "label"}
    dataset = columns | {"source": str(EXAMPLE / "synthetic_votes.csv"), "layout": "long"}
    config = {
        "study": {"datasets": ["all_votes", "fewer"], "models": ["absent"]},
        "models": {"absent": {"checkpoint": "nobody/nothing"}},
        "datasets": {
            "all_votes": dict(dataset),
            "fewer": dataset | {"exclude_annotators": ["annotator-1"]},
        },
    }
    output = run_snakemake(tmp_path, config, "audit")
    assert "Excluding annotator-1 removed" in output
    assert "Excluding annotator-1 removed" in (tmp_path / "results/audit.html").read_text()
    tables = tmp_path / "results/tables"
    everyone, fewer = (pd.read_csv(tables / name / "annotators.csv") for name in config["datasets"])
    assert everyone["annotator"].tolist() == ["annotator-1", *fewer["annotator"]]
    assert list(pd.read_csv(tables / "fewer/review_queue.csv")) == ["item_id", "priority", "reason"]
    assert list(pd.read_csv(tables / "fewer/group_differences.csv")) == [
        *("trait", "group", "class", "difference", "low", "high", "p_value", "q_value")
    ]

    config["datasets"]["fewer"]["replacement_epsilon"] = 0.2
    assert plan_jobs(tmp_path, config, "audit") == {"analyze_votes"}
