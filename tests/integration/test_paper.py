"""The paper's study, on generated files in its corpora's formats, served over loopback."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pandas as pd
import pytest

from dissensus.config import SPLITS
from dissensus.config.loading import read_yaml
from helpers import CHECKOUT, EXAMPLE
from helpers.server import serve_http
from helpers.summarizer import save_tiny_summarizer
from helpers.workflow import plan_jobs, run_snakemake

PAPER_CONFIG = CHECKOUT / "resources/studies/paper.yaml"
DATASETS = ["gabhate", "convabuse", "epic", "stance"]
MODES = ["majority_vote", "ensemble", "multi_perspective"]
EPIC_REPOSITORY = "Multilingual-Perspectivist-NLU/EPIC"
COMMIT_HASH = "0" * 40
VOTES = pd.read_csv(EXAMPLE / "synthetic_votes.csv").query("id <= 'synthetic-120'")
VOTES["rude"] = (VOTES["label"] == "rude").astype(int)


def build_gabhate_tsv():
    columns = {"id": "ID", "annotator": "Annotator", "message": "Text", "rude": "Hate"}
    table = VOTES.rename(columns=columns)[list(columns.values())].assign(HD=0, CV=0)
    return table.assign(Text='"So"\t' + table["Text"]).to_csv(sep="\t", index=False).encode()


def build_epic_csv():
    table = VOTES.rename(columns={"annotator": "user", "id": "id_original", "message": "text"})
    table["label"] = table["rude"].map({1: "iro", 0: "not"})
    metadata = {"source": "reddit", "Language_variety": "ie", "Age": 30.0, "Sex": "DATA_EXPIRED"}
    return table.assign(parent_text="NA", Nationality="Ireland", **metadata).to_csv().encode()


def build_convabuse_json(split):
    items = list(VOTES.groupby("message"))
    split_items = {"train": items[:90], "dev": items[90:105], "test": items[105:]}[split]
    context = dict.fromkeys(("agent", "prev_user", "prev_agent"), "_")
    entries = {
        item_id: {
            "text": json.dumps(context | {"user": text}),
            "annotators": ",".join(votes["annotator"]),
            "annotations": ",".join("-2" if is_rude else "1" for is_rude in votes["rude"]),
        }
        for item_id, (text, votes) in enumerate(split_items, 1)
    }
    return json.dumps(entries).encode()


def build_stance_csv():
    classes = ["Pro", "Against", "Neutral", "Not-about"]
    third_answers = ["Link-broken", "", "Pro"]
    rows = []
    for index, text in enumerate(VOTES["message"].unique()):
        repeat_count = 8 if index % 20 == 0 else 1  # long enough to be summarized
        answers = [classes[index % 4], classes[index % 4], third_answers[index % 3]]
        rows.append([index, "the plan", "notes", f"{text} " * repeat_count, *answers])
    columns = ["docID", "Query", "docTitle", "docCont", "answer1", "answer2", "answer3"]
    return pd.DataFrame(rows, columns=columns).to_csv(index=False)


def test_missing_stance_file_fails_before_any_job(tmp_path):
    output = run_snakemake(tmp_path, PAPER_CONFIG.read_text(), fails=True)
    assert f"there is no file {tmp_path / 'stance.csv'}" in output
    assert "Ask its authors" in output
    assert not (tmp_path / "results-paper").exists()


def test_all_24_runs_are_planned(tmp_path):
    (tmp_path / "stance.csv").write_text(build_stance_csv())
    jobs = plan_jobs(tmp_path, PAPER_CONFIG.read_text())
    approaches = product(DATASETS, ["bert-large", "roberta-large"], MODES)
    expected = {"/".join(["fine_tune", *approach, "0"]) for approach in approaches}
    assert {job for job in jobs if job.startswith("fine_tune/")} == expected


@dataclass
class CorpusServer:
    """A mock of the corpora's hosts and of the Hugging Face Hub."""

    files: dict[str, bytes]  # by URL path
    cache_directory: Path
    url: str = ""
    fault: str | None = None  # "corrupt" or "truncated"

    def handle_request(self, path, _):
        if path.startswith(f"/api/datasets/{EPIC_REPOSITORY}"):
            return 200, json.dumps({"id": EPIC_REPOSITORY, "sha": COMMIT_HASH}).encode()
        body = self.files.get(path.replace(COMMIT_HASH, "main"))
        if body is None:
            return 404, b""
        headers = {"X-Repo-Commit": COMMIT_HASH, "ETag": hashlib.sha1(body).hexdigest()}
        if self.fault == "corrupt":
            body = b"<html>Sign in</html>"
        headers["Content-Length"] = len(body)
        if self.fault == "truncated":
            body = body[:500]
        return 200, body, headers


@pytest.fixture(scope="module")
def module_server(tmp_path_factory):
    """One URL and cache path for the module, so that its tests share their fork servers."""
    files = {f"/ConvAbuse_{split}.json": build_convabuse_json(split) for split in SPLITS}
    files["/download/"] = build_gabhate_tsv()
    files[f"/datasets/{EPIC_REPOSITORY}/resolve/main/EPICorpus.csv"] = build_epic_csv()
    server = CorpusServer(files, tmp_path_factory.mktemp("hub"))
    with serve_http(server.handle_request) as server.url:
        yield server


@pytest.fixture
def server(module_server, monkeypatch):
    """The server as the Hub's endpoint, without a fault and with an empty cache."""
    module_server.fault = None
    shutil.rmtree(module_server.cache_directory)
    module_server.cache_directory.mkdir()
    monkeypatch.setenv("HF_ENDPOINT", module_server.url)
    monkeypatch.setenv("HF_HOME", str(module_server.cache_directory))
    return module_server


@pytest.mark.parametrize("dataset", ["gabhate", "epic"])
@pytest.mark.parametrize(
    ("fault", "message"), [("truncated", "Cannot download"), ("corrupt", "fetches it again")]
)
def test_invalid_download_is_deleted_and_fetched_again(tmp_path, server, dataset, fault, message):
    config = {"study": {"datasets": [dataset]}}
    config["datasets"] = {"gabhate": {"source": f"{server.url}/download/"}}
    server.fault = fault
    output = run_snakemake(tmp_path, config, "data", fails=True)
    assert message in output
    assert "Traceback" not in output
    assert not list(tmp_path.glob("results/data/*/source/[!.]*"))
    server.fault = None
    output = run_snakemake(tmp_path, config, "data")
    assert f"Votes: {len(VOTES)} read = {len(VOTES)} kept" in output


def test_paper_study_runs_end_to_end(tmp_path, server, tiny_checkpoint):
    (tmp_path / "stance.csv").write_text(build_stance_csv())
    save_tiny_summarizer(tmp_path / "summarizer")
    config = read_yaml(PAPER_CONFIG)
    config["study"]["models"] = ["bert-large"]
    config["models"] = {"bert-large": {"checkpoint": str(tiny_checkpoint()), "epochs": 2}}
    config["explain"] |= {"items": 1, "lime_samples": 50}
    config["ensemble"]["min_votes"] = 20
    datasets = config["datasets"]
    datasets["gabhate"]["source"] = f"{server.url}/download/"
    datasets["convabuse"]["source"] = {
        split: f"{server.url}/ConvAbuse_{split}.json" for split in SPLITS
    }
    datasets["stance"]["summarize"] |= {"threshold": 40, "budget": 20, "checkpoint": "./summarizer"}
    datasets["stance"]["summarize"] |= {
        "tokenizer": str(tiny_checkpoint()),
        "scorer": str(tiny_checkpoint()),
    }
    run_snakemake(tmp_path, config)

    results = tmp_path / "results-paper"
    metrics = pd.read_csv(results / "tables/metrics.csv").query("metric == 'jsd_softmax'")
    assert set(zip(metrics["dataset"], metrics["mode"], strict=True)) == {*product(DATASETS, MODES)}
    assert metrics["ended_in_warmup"].all()
    items = {name: pd.read_parquet(results / "data" / name / "items.parquet") for name in DATASETS}
    assert all(table["majority"].notna().all() for table in items.values())
    assert set(items["epic"]["context"]) == {"NA"}
    assert items["gabhate"]["text"].str.startswith('"So"\t').all()
    assert len(pd.read_parquet(results / "data/stance/summaries.parquet")) == 6
    attributions = pd.read_parquet(results / "explanations/stance/attributions.parquet")
    assert len(attributions.drop_duplicates(["mode", "item_id", "target"])) == 1
    audit = (results / "tables/audit.md").read_text()
    assert f"Its authors report 86,529 votes, but this copy has {len(VOTES)}" in audit
    assert hashlib.sha256(server.files["/download/"]).hexdigest() in audit
    assert "Set aside, not a vote: 40 votes" in audit
