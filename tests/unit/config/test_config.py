import subprocess
import sys

import pytest

from dissensus.cli.terminal.command import build_snakemake_command
from dissensus.config.loading import load_config
from dissensus.errors import UserError
from helpers import CHECKOUT
from helpers.workflow import plan_jobs

DATASET_TEMPLATE = "datasets: {mine: {source: v.csv, layout: long, text: t, label: l, %s}}"


@pytest.fixture
def load_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load_text(text):
        (tmp_path / "study.yaml").write_text(text)
        return load_config([tmp_path / "study.yaml"])

    return load_text


def test_the_recipe_ranks_below_training_which_ranks_below_the_models_entry(load_text):
    assert load_text("").models["roberta-large"].learning_rate == 1e-5
    config = load_text(
        "training: {learning_rate: 3e-4}\nmodels: {bert-large: {learning_rate: 7e-5}}"
    )
    assert config.models["roberta-large"].learning_rate == 3e-4
    assert config.models["bert-large"].learning_rate == 7e-5
    assert config.models["bert-large"].checkpoint == "google-bert/bert-large-uncased"


def test_a_default_written_under_training_still_outranks_the_recipe(load_text):
    assert (
        load_text("training: {learning_rate: 1e-4}").models["roberta-large"].learning_rate == 1e-4
    )


def test_an_ablation_gets_its_checkpoints_recipe(load_text):
    config = load_text("models: {short: {checkpoint: FacebookAI/roberta-large, epochs: 1}}")
    assert (config.models["short"].learning_rate, config.models["short"].epochs) == (1e-5, 1)


def test_values_mean_what_was_typed(load_text):
    config = load_text(DATASET_TEMPLATE % "labels: {yes: [yes, on, 007], no: [no, 1.0, 1:30]}")
    assert config.datasets["mine"].labels == {"yes": ["7", "on", "yes"], "no": ["1", "1:30", "no"]}


def test_a_dataset_with_its_own_layout_inherits_nothing(load_text):
    replaced = load_text("datasets: {convabuse: {source: v.csv, layout: long, text: t, label: l}}")
    assert (replaced.datasets["convabuse"].labels, replaced.datasets["convabuse"].context) == (
        {},
        [],
    )
    changed = load_text("datasets: {convabuse: {ties: drop}}").datasets["convabuse"]
    assert (changed.ties, changed.text) == ("drop", "user")


def test_empty_sections_leave_the_defaults(load_text):
    assert load_text("training:\nstudy:\ndatasets:\n") == load_config()


def test_a_config_as_windows_saves_it_and_settings_on_the_command_line(tmp_path):
    text = "\ufeffstudy:\r\n  seeds: 4  # café\r\n"
    jobs = plan_jobs(tmp_path, text, "--config", "study={modes: [ensemble]}")
    assert {job for job in jobs if "fine_tune" in job} == {"fine_tune/example/minilm/ensemble/4"}


@pytest.mark.parametrize(
    ("name", "message"), [("study.yaml", "as UTF-8"), ("sutdy.yaml", "No such")]
)
def test_dissensus_run_names_a_config_that_it_cannot_read(tmp_path, name, message):
    (tmp_path / "study.yaml").write_text("device: cpu", encoding="utf-16")
    with pytest.raises(UserError, match=f"Cannot read .*{name}.*{message}"):
        build_snakemake_command(["--configfile", str(tmp_path / name), "data"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trainig: {}", "trainig: unknown key. Did you mean 'training'?"),
        ("study: {modes: [ensembel]}", "study.modes: unknown value 'ensembel'. Did you mean 'ens"),
        ("study: {models: [minilim]}", "study.models: 'minilim' is not defined.*'minilm'"),
        ("study: {seeds: []}", "study.seeds: list at least one"),
        ("study: {seeds: [1, 1]}", "study.seeds: '1' is listed twice"),
        ("training: {epochs: 0}", "training.epochs: should be greater than or equal to 1"),
        ("training: {learning_rate: nan}", "training.learning_rate: should be a finite number"),
        ("training: {head_rate: Auto}", "training.head_rate: .* or 'auto', not 'Auto'"),
        ("training: 3", "training: expected keys and values"),
        (
            "ensemble: {max_members: 1}",
            "errors:\n  ensemble.max_members: should be .* 2, not '1'.$",
        ),
        ("compare: [[minilm/ensemble, minilm/majority]]", "Did you mean 'minilm/majority_vote'"),
        ("compare: [[minilm/ensemble]]", "compare: give two different approaches"),
        ("device: gpu", "device: unknown value 'gpu'"),
        ("models: {mine: {epochs: 1}}", "models.mine.checkpoint: this key is required"),
        ("models: {a/b: {checkpoint: c}}", "is used as a directory name"),
        ("models: {minilm: {checkpoint: ./absent}}", "checkpoint: there is no directory"),
        ("mirror: absent", "mirror: there is no directory"),
        (
            DATASET_TEMPLATE % "contxt: c",
            "datasets.mine.contxt: unknown key. Did you mean 'context'?",
        ),
        (DATASET_TEMPLATE % "labels: {a: [1], b: [1.0]}", "'1' has two meanings"),
        (DATASET_TEMPLATE % "encoding: klingon", "'klingon' is no encoding"),
        (
            DATASET_TEMPLATE % "" + "\nstudy: {datasets: mine}",
            "datasets.mine.source: there is no file",
        ),
        (
            "datasets: {mine: {source: v.csv, layout: long}}",
            "`layout: long` requires 'label', 'text'",
        ),
        (DATASET_TEMPLATE % "votes: [a]", "'votes' is not valid with `layout: long`"),
        (
            "explain: {methods: [lyme]}",
            "explain.methods: unknown value 'lyme'. Did you mean 'lime'",
        ),
        ("device: cpu\ndevice: auto", "'device' is set twice"),
        ("- a list", "must hold keys and values"),
    ],
)
def test_an_error_names_the_key_and_the_remedy(load_text, text, message):
    with pytest.raises(UserError, match=message):
        load_text(text)


def test_the_convabuse_study_keeps_its_results_apart():
    config = load_config([CHECKOUT / "resources/studies/convabuse.yaml"])
    assert (config.study.datasets, config.results) == (["convabuse"], "results-convabuse")


def test_parsing_the_snakefile_imports_neither_torch_nor_pandas(tmp_path):
    # Snakemake loads every plugin that is installed, and Slurm's imports pandas. So it is hidden.
    start = """
import pkgutil
iter_modules = pkgutil.iter_modules
pkgutil.iter_modules = lambda *a: (m for m in iter_modules(*a) if "slurm" not in m.name)
from snakemake.cli import main
main()
"""
    command = [sys.executable, "-X", "importtime", "-c", start, "-n"]
    process = subprocess.run(
        [*command, "-s", CHECKOUT / "Snakefile"], cwd=tmp_path, capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0
    assert "dissensus.workflow.params" in imported
    assert not imported & {"torch", "pandas"}


@pytest.mark.parametrize("column", ["Annotator", "age"])
def test_a_slice_that_would_show_single_persons_is_refused(column):
    with pytest.raises(UserError, match="describes annotators"):
        load_config(overrides={"datasets": {"example": {"traits": "age", "slices": column}}})
