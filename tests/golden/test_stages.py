"""One workflow run of study.yaml, whose documented output files are compared with expected/."""

import json
import shutil
from itertools import product
from pathlib import Path
from string import Template
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from transformers import AutoTokenizer

from golden.comparison import TOLERANCE, check_golden_file
from golden.inputs import draw_uniform, write_inputs
from golden.versions import get_declared_versions
from helpers.server import serve_http
from helpers.workflow import run_snakemake

DIRECTORY = Path(__file__).parent
MODELS = ["encoder", "decoder"]
# Each mode, and the versions that only it follows.
MODES = {
    "majority_vote": [],
    "ensemble": ["choose_members"],
    "multi_perspective": [],
    "annotator_heads": ["choose_heads", "annotator_heads"],
}
TABLE_DATASETS = ["votes", "long", "wide", "counts", "lewidi", "label_studio"]
MEMBER_DATASETS = ["votes", "wide", "counts"]  # annotators, given slots and drawn slots
BACKENDS = ["seq2seq", "extractive", "endpoint", "column"]
FINE_TUNE_STAGES = ["fine_tune", "disaggregate", "fetch_model"]
ATTRIBUTE_STAGES = ["attribute", *FINE_TUNE_STAGES, "choose_members"]
TARGETS = [
    *(f"data/{dataset}/items.parquet" for dataset in TABLE_DATASETS),
    *(f"data/{dataset}/member_votes.parquet" for dataset in MEMBER_DATASETS),
    *(f"data/{dataset}/summaries.parquet" for dataset in BACKENDS),
    "data/column/summary_scores.parquet",
    *(f"runs/votes/{model}/{mode}/1/predictions.parquet" for model, mode in product(MODELS, MODES)),
    "explanations/votes/attributions.parquet",
]
# The mock's replies, in order. The first is cut off, which causes a request for fewer words.
ENDPOINT_REPLIES = [
    ("The market", "length"),
    ("The market opened late.", "stop"),
    ("  The school closed.\n\nThe bridge is fine. ", "stop"),
    ("The harbour drew many visitors.", "stop"),
]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The study's `config` text, its `results` directory and the endpoint's `requests`."""
    write_inputs(directory := tmp_path_factory.mktemp("golden"))
    requests = []

    def answer_request(path, body):
        content, finish_reason = ENDPOINT_REPLIES[len(requests) % len(ENDPOINT_REPLIES)]
        requests.append({"path": path, "body": json.loads(body)})
        choice = {"finish_reason": finish_reason, "message": {"content": content}}
        return 200, json.dumps({"choices": [choice]}).encode(), {"Content-Type": "application/json"}

    with serve_http(answer_request) as address:
        template = Template((DIRECTORY / "study.yaml").read_text())
        config = template.substitute(ENDPOINT_URL=f"{address}/v1")
        run_snakemake(directory, config, *(f"results/{target}" for target in TARGETS))
    return SimpleNamespace(config=config, results=directory / "results", requests=requests)


@pytest.fixture
def assert_golden(request):
    """Compare `values` with expected/`name`.json. `stages` starts with the one that wrote them."""

    def compare(name, stages, values, tolerance=TOLERANCE):
        path = DIRECTORY / "expected" / f"{name}.json"
        regenerate = request.config.getoption("--regenerate-golden")
        versions = get_declared_versions(stages)
        check_golden_file(path, versions, values, regenerate=regenerate, tolerance=tolerance)

    return compare


def convert_table(table):
    return json.loads(table.to_json(orient="split", index=False, double_precision=12))


def read_table(path):
    return convert_table(pd.read_parquet(path))


def read_scores_by_position(path):
    """Read a table with a row per `position` as one list of scores per explanation."""
    table = pd.read_parquet(path).drop(columns=["word", "part"], errors="ignore")
    key_columns = [column for column in table if column not in ("position", "score")]
    groups = table.sort_values("position", kind="stable").groupby(key_columns, dropna=False)
    scores = {" ".join(map(str, key)): rows["score"].tolist() for key, rows in groups}
    return {"key_columns": key_columns, "scores": scores}


def read_explanations(results_directory):
    directory = results_directory / "explanations/votes"
    word_columns = ["item_id", "position", "word", "part"]
    words = pd.read_parquet(directory / "attributions.parquet")[word_columns].drop_duplicates()
    return {
        "cases": read_table(directory / "cases.parquet"),
        "words": convert_table(words),
        "attributions": read_scores_by_position(directory / "attributions.parquet"),
        "checks": read_table(directory / "checks.parquet"),
        "layers": read_scores_by_position(directory / "layers.parquet"),
    }


def compute_projections(weights_path):
    """Return each tensor's dtype, shape and mean product with a fixed pseudo-random tensor."""
    return {
        name: [
            f"{tensor.dtype}{list(tensor.shape)}",
            float(np.mean(tensor.ravel() * (2 * draw_uniform(name, tensor.size) - 1))),
        ]
        for name, tensor in sorted(load_file(weights_path).items())
    }


def test_disaggregate(study, assert_golden):
    tables = {
        f"{dataset}/{name}": read_table(study.results / "data" / dataset / f"{name}.parquet")
        for dataset, name in product(TABLE_DATASETS, ["items", "votes", "set_aside"])
    }
    assert_golden("disaggregate", ["disaggregate"], tables)


def test_choose_members(study, assert_golden):
    tables = {
        dataset: read_table(study.results / "data" / dataset / "member_votes.parquet")
        for dataset in MEMBER_DATASETS
    }
    assert_golden("choose_members", ["choose_members", "disaggregate"], tables)


def test_choose_heads(study, assert_golden):
    table = read_table(study.results / "data/votes/head_votes.parquet")
    assert_golden("choose_heads", ["choose_heads", "disaggregate"], table)


def test_fetch_model(study, assert_golden):
    models = {}
    for tokenizer_path in study.results.glob("pretrained/*/tokenizer.json"):
        directory = tokenizer_path.parent
        tokenizer = AutoTokenizer.from_pretrained(directory)
        batch = tokenizer(["the plan [SEP] </s>", "fine"], padding=True)
        name, values = "tokenizer only", {"input_ids": batch["input_ids"]}
        if (directory / "config.json").exists():
            config = json.loads((directory / "config.json").read_text())
            name = config["model_type"]
            values["pad_token_id"] = config["pad_token_id"]
            values["weights"] = compute_projections(directory / "model.safetensors")
        models[name] = values
    assert_golden("fetch_model", ["fetch_model"], dict(sorted(models.items())))


@pytest.mark.parametrize("mode", MODES)
def test_fine_tune_losses(study, assert_golden, mode):
    fit_keys = ["member", "train_items", "dev_items", "steps", "best_epoch"]
    fits = {}
    for model in MODELS:
        record = json.loads((study.results / f"runs/votes/{model}/{mode}/1/run.json").read_text())
        fits[model] = [
            {key: fit[key] for key in fit_keys} | convert_table(pd.DataFrame(fit["curve"]))
            for fit in record["fits"]
        ]
    assert_golden(f"fine_tune_{mode}_losses", [*FINE_TUNE_STAGES, *MODES[mode]], fits)


@pytest.mark.parametrize("mode", MODES)
def test_fine_tune_predictions(study, assert_golden, mode):
    tables = {
        f"{model}/{path.stem}": read_table(path)
        for model in MODELS
        for path in sorted(study.results.glob(f"runs/votes/{model}/{mode}/1/*predictions.parquet"))
    }
    # The annotators' offsets amplify the rounding of the encoder, which varies with the CPU.
    tolerance = 1e-3 if mode == "annotator_heads" else TOLERANCE
    stages = [*FINE_TUNE_STAGES, *MODES[mode]]
    assert_golden(f"fine_tune_{mode}_predictions", stages, tables, tolerance)


def test_summarize(study, assert_golden):
    """Summaries from a column depend on no back end, only on selection, counting and trimming."""
    table = read_table(study.results / "data/column/summaries.parquet")
    assert_golden("summarize", ["summarize", "disaggregate", "fetch_model"], table)


@pytest.mark.parametrize("backend", ["seq2seq", "extractive", "endpoint"])
def test_summary_backend(study, assert_golden, backend):
    """A cached summary is keyed by its back end's version, so raising `summarize` is not enough."""
    table = pd.read_parquet(study.results / "data" / backend / "summaries.parquet")
    values = {"summaries": dict(zip(table["item_id"], table["summary"], strict=True))}
    if backend == "endpoint":
        values["requests"] = study.requests
    assert_golden(f"summarize_{backend}", [backend, "disaggregate", "fetch_model"], values)


def test_score_summaries(study, assert_golden):
    table = read_table(study.results / "data/column/summary_scores.parquet")
    stages = ["score_summaries", "summarize", "disaggregate", "fetch_model"]
    assert_golden("score_summaries", stages, table)


def test_attribute_with_the_best_model(study, assert_golden):
    assert_golden("attribute", ATTRIBUTE_STAGES, read_explanations(study.results))


def test_attribute_with_the_encoder(study, assert_golden, tmp_path):
    """The best model on dev is the decoder, so only a study without it explains the encoder."""
    shutil.copytree(study.results.parent, tmp_path, dirs_exist_ok=True)
    config = study.config.replace("models: [encoder, decoder]", "models: [encoder]")
    run_snakemake(tmp_path, config, "results/explanations/votes/attributions.parquet")
    assert_golden("attribute_encoder", ATTRIBUTE_STAGES, read_explanations(tmp_path / "results"))
