"""`dissensus init` on files as crowd platforms and spreadsheets give them, and `dissensus run`."""

import json
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml
from snakemake.cli import parse_args

from dissensus.cli import main
from dissensus.cli.detection.draft import write_study_config
from dissensus.cli.detection.inputs import read_inputs
from dissensus.cli.detection.proposal import propose_dataset_config
from dissensus.cli.terminal.command import build_snakemake_command
from dissensus.config.loading import load_config
from dissensus.errors import UserError
from dissensus.registries.layouts import LAYOUTS, LayoutSpec
from helpers import CHECKOUT, EXAMPLE
from helpers.workflow import run_command

VOTES = pd.read_csv(EXAMPLE / "synthetic_votes.csv")
LONG = VOTES.drop(columns="style")
WIDE = VOTES.pivot(index="message", columns="annotator", values="label").reset_index()
WIDE.columns = ["message", *(f"panel {letter}" for letter in "ABCDEF")]
NUMBERED = (
    VOTES.assign(slot=VOTES.groupby("id").cumcount() + 1, rating=VOTES["label"].eq("rude") * 1)
    .pivot(index=["id", "message"], columns="slot", values="rating")
    .add_prefix("Rater ")
    .reset_index()
)
COUNTS = pd.crosstab(VOTES["message"], VOTES["label"]).reset_index()
COUNTS["total"] = COUNTS["fine"] + COUNTS["rude"]
MTURK = pd.DataFrame(
    {
        "HITId": VOTES["id"],
        "Title": "Is this message rude?",
        "AssignmentId": [f"A{index}" for index in VOTES.index],
        "WorkerId": VOTES["annotator"],
        "SubmitTime": [
            f"Mon Jan 04 10:{index // 60:02}:{index % 60:02} PST 2021" for index in VOTES.index
        ],
        "WorkTimeInSeconds": VOTES.index % 47,
        "Input.message": VOTES["message"],
        "Answer.tone": VOTES["label"],
    }
)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_init(table, *flags, **csv_options):
    table.to_csv("votes.csv", index=False, **csv_options)
    return run_init_on_file("votes.csv", *flags)


def run_init_on_file(path, *flags):
    """Run `dissensus init`, and return the dataset entry as the workflow reads it."""
    main(["init", path, "--force", *flags])
    config = load_config([Path("study.yaml")])
    return config.datasets[config.study.datasets[0]].model_dump(exclude_defaults=True)


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (VOTES, {"layout": "long", "id": "id", "annotator": "annotator", "label": "label"}),
        (MTURK, {"id": "HITId", "annotator": "WorkerId", "label": "Answer.tone"}),
        (LONG.set_axis(["nr", "bericht", "wer", "urteil"], axis=1), {"annotator": "wer"}),
        (LONG.assign(id=LONG.index), {"id": None, "label": "label"}),
        (WIDE, {"layout": "wide", "votes": list(WIDE)[1:]}),
        (NUMBERED, {"layout": "wide", "votes": list(NUMBERED)[2:]}),
        (LONG.assign(rating_confidence=LONG.index % 7), {"label": "label"}),
        (COUNTS, {"layout": "counts", "votes": ["fine", "rude"]}),
    ],
    ids=["long", "mturk", "other-names", "vote-ids", "wide", "numbered", "confidence", "counts"],
)
def test_layout_and_columns_are_detected(table, expected, delimiter, capsys):
    entry = run_init(table, sep=delimiter)
    assert {key: entry.get(key) for key in expected} == expected
    output = capsys.readouterr().out
    assert "Items: 600 " in output
    assert "Votes: 2,242 read = 2,242 kept" in output
    assert "English only" in output


def test_title_row_is_ignored():
    expected = run_init(WIDE, sep=";")
    Path("votes.csv").write_text("Round 1, final;;\n\n" + Path("votes.csv").read_text())
    assert run_init_on_file("votes.csv") == expected


def test_special_column_names_round_trip_through_yaml():
    names = ["yes", "a: #b, [c]", "007", "line\nbreak"]
    flags = zip(["--id", "--text", "--annotator", "--label"], names, strict=True)
    entry = run_init(LONG.set_axis(names, axis=1), *(word for flag in flags for word in flag))
    assert [entry[key] for key in ("id", "text", "annotator", "label")] == names


@pytest.mark.parametrize(
    ("table", "message", "flags"),
    [
        (
            LONG.rename(columns={"label": "rude"}).assign(ironic=LONG.index % 7 % 2),
            "which of 'rude', 'ironic' hold the votes. Pass --label",
            ["--label", "RUDE"],
        ),
        (
            LONG.assign(reply="Thanks for " + LONG["message"]),
            "Pass --text with one of 'message', 'reply'",
            ["--text", "reply", "--context", "message"],
        ),
        (
            NUMBERED.set_axis(["id", "message", *"abcde"], axis=1),
            "--votes with --layout",
            ["--votes", *"abcde", "--layout", "wide"],
        ),
        (
            LONG.assign(label=LONG["label"].mask(LONG.index == 5, "n/a")),
            "(?s)row 7 has the label 'n/a'.*--not-votes",
            ["--not-votes", "N/A"],
        ),
        (WIDE.assign(label="rude"), "--votes", ["--votes", *list(WIDE)[1:]]),
        (
            WIDE.assign(guest=WIDE["panel A"].str[0]),
            "'panel F', 'guest' hold the votes",
            ["--votes", *list(WIDE)[1:]],
        ),
        (
            COUNTS.set_axis(["message", "n_1", "n_2", "total"], axis=1),
            "--layout wide or counts",
            ["--layout", "counts"],
        ),
    ],
    ids=["label", "text", "votes", "not-votes", "aggregate", "odd-annotator", "counts-or-wide"],
)
def test_ambiguity_error_names_the_flag_that_resolves_it(table, message, flags):
    with pytest.raises(SystemExit, match=message):
        run_init(table)
    assert not Path("study.yaml").exists()
    assert flags[0][2:].replace("-", "_") in run_init(table, *flags)


def test_text_with_two_ids_is_two_items_and_unused_columns_are_listed(capsys):
    table = pd.concat(LONG.assign(id=LONG["id"] + side, side=side) for side in ("us", "them"))
    with pytest.raises(SystemExit, match=r"differ in 'side'.*--prefix"):
        run_init(table)
    assert run_init(table, "--prefix", "")["id"] == "id"
    output = capsys.readouterr().out
    assert "Items: 1,200" in output
    assert "Columns not used: 'side'" in output


def test_invalid_detected_column_is_reported_and_can_be_unset():
    table = LONG.assign(split=["train", "dev"] * (len(LONG) // 2))
    with pytest.raises(SystemExit, match=r"The proposal was .*split: split"):
        run_init(table)
    assert "split" not in run_init(table, "--split", "")


def test_labels_and_order_flags_define_the_classes(capsys):
    run_init(LONG, "--labels", "ok=fine,neutral", "bad=rude", "--order", "ok", "bad")
    assert "By class: ok 1,189; bad 1,053" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("table", "modes"),
    [
        (LONG, ["majority_vote", "ensemble", "multi_perspective"]),
        (LONG[~LONG.duplicated("id") | (LONG.index < 300)], ["majority_vote", "multi_perspective"]),
        (LONG.assign(annotator=LONG.index % 90), ["majority_vote", "multi_perspective"]),
        (LONG.drop_duplicates("id"), ["majority_vote"]),
    ],
    ids=["all", "mostly-one-vote", "few-votes-per-annotator", "one-vote"],
)
def test_unsupported_modes_are_omitted(table, modes):
    run_init(table)
    assert yaml.safe_load(Path("study.yaml").read_text())["study"]["modes"] == modes


def test_config_gives_the_reason_for_each_omitted_mode():
    run_init(LONG.drop_duplicates("id"))
    assert (
        "  # Without multi_perspective: with one vote an item, it is majority_vote again.\n"
        "  # Without ensemble: most items have one vote.\n"
    ) in Path("study.yaml").read_text()


def test_error_keeps_its_config_keys_when_the_proposal_is_appended():
    LONG.assign(label=LONG["label"].mask(LONG.index == 5, "n/a")).to_csv("votes.csv", index=False)
    with pytest.raises(UserError, match="The proposal was") as raised:
        write_study_config([Path("votes.csv")], {}, Path("study.yaml"))
    assert raised.value.config_keys == ("labels", "not_votes")


def test_registered_layout_uses_the_flags_without_detection(monkeypatch):
    monkeypatch.setitem(LAYOUTS, "binary", LayoutSpec("binary", "not a table", read="unused:read"))
    Path("votes.bin").write_bytes(b"\xff\x00")
    user_entry = {"layout": "binary", "text": "body"}
    proposal = propose_dataset_config(read_inputs([Path("votes.bin")], user_entry), user_entry)
    assert proposal.entry == {"source": "votes.bin"} | user_entry


def test_files_of_the_other_splits_are_found():
    LONG[LONG["id"] > LONG["id"][1500]].to_csv("tone_test.csv")
    LONG[LONG["id"] <= LONG["id"][1500]].to_csv("tone_train.csv")
    source = run_init_on_file("tone_train.csv")["source"]
    assert source == {"train": "tone_train.csv", "test": "tone_test.csv"}


def test_label_studio_export_is_detected(capsys):
    def build_annotation(vote):
        result = {"from_name": "tone", "type": "choices", "value": {"choices": [vote.label]}}
        return {"completed_by": vote.annotator, "result": [result]}

    tasks = [
        {
            "id": index,
            "data": {"body": text},
            "annotations": list(map(build_annotation, votes.itertuples())),
        }
        for index, (text, votes) in enumerate(VOTES.groupby("message"))
    ]
    Path("export.json").write_text(json.dumps(tasks))
    entry = run_init_on_file("export.json")
    assert (entry["layout"], entry["text"]) == ("label_studio", "body")
    assert "Annotators: 6;" in capsys.readouterr().out


def test_init_does_not_replace_an_existing_config():
    Path("study.yaml").write_text("# mine")
    with pytest.raises(SystemExit, match="--force"):
        main(["init", str(EXAMPLE / "synthetic_votes.csv")])
    assert Path("study.yaml").read_text() == "# mine"


def test_init_does_not_replace_a_directory():
    Path("notes").mkdir()
    Path("notes/draft.txt").write_text("mine")
    with pytest.raises(SystemExit, match="notes is a directory"):
        run_init(VOTES, "-o", "notes")
    assert Path("notes/draft.txt").read_text() == "mine"


def test_init_does_not_replace_a_named_pipe():
    os.mkfifo("pipe")
    with pytest.raises(SystemExit, match="regular file"):
        run_init(VOTES, "-o", "pipe")
    assert Path("pipe").is_fifo()


@pytest.mark.parametrize(
    "output",
    ["votes.csv", "{cwd}/votes.csv", "missing/../votes.csv", "symlink", "hard", "here/votes.csv"],
)
def test_init_does_not_replace_its_input(output):
    VOTES.to_csv("votes.csv", index=False)
    expected = Path("votes.csv").read_bytes()
    Path("symlink").symlink_to("votes.csv")
    Path("hard").hardlink_to("votes.csv")
    Path("here").symlink_to(".")
    with pytest.raises(SystemExit, match=r"it is the input votes\.csv"):
        main(["init", "votes.csv", "-o", output.format(cwd=Path.cwd()), "--force"])
    assert Path("votes.csv").read_bytes() == expected


@pytest.mark.parametrize("inputs", [["x_train.csv"], ["x_train.csv", "x_test.csv"]])
def test_init_does_not_replace_the_file_of_another_split(inputs):
    VOTES[:1500].to_csv("x_train.csv", index=False)
    VOTES[1500:].to_csv("x_test.csv", index=False)
    with pytest.raises(SystemExit, match=r"it is the input x_test\.csv"):
        main(["init", *inputs, "-o", "x_test.csv", "--force"])
    assert len(pd.read_csv("x_test.csv")) == len(VOTES) - 1500


@pytest.mark.parametrize(
    "text",
    [
        "study: {seeds: [0]}",
        "study: {seeds: [0], sedes: 1}",
        "study:\n  seeds: [0\n",
        "training: {epochs: 2}",
        "datasets: {mine: {source: missing.csv, layout: long}}",
    ],
)
def test_run_rejects_the_example_if_a_study_config_exists(text):
    Path("mine.yaml").write_text(text)
    with pytest.raises(SystemExit, match=r"`--configfile mine\.yaml`"):
        main(["run", "--dry-run"])
    assert list(Path().iterdir()) == [Path("mine.yaml")]
    assert (
        build_snakemake_command(["--configfile", str(CHECKOUT / "config.yaml"), "-n"])[-1] == "-n"
    )
    Path("study.yaml").write_text("")
    assert build_snakemake_command([])[-1] == "study.yaml"


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"name: mine\ndependencies: [python]",
        b"- a list",
        b"training: {optimizer: sgd}",
        b"models: [{name: orders}]",
        b"study: a phase-two trial",
        b"key: !tag {{ template }}",
        b"\xff\xfe",
    ],
)
def test_run_ignores_unrelated_yaml(content):
    Path("other.yml").write_bytes(content)
    Path("directory.yaml").mkdir()
    assert build_snakemake_command(["data"])[-1] == "data"


def test_run_ignores_the_config_of_a_checkout_and_make_run_names_it():
    shutil.copy(CHECKOUT / "config.yaml", ".")
    with pytest.raises(UserError, match=r"`--configfile config\.yaml`"):
        build_snakemake_command([])
    Path("workflow_scripts/dissensus").mkdir(parents=True)
    assert build_snakemake_command(["data"])[-1] == "data"

    Path("mine.yaml").write_text("study: {seeds: [0]}")
    recipe = run_command(["make", "--dry-run", "--silent", "--old-file=install", "run"], CHECKOUT)
    _, subcommand, *arguments = recipe.split()
    assert (subcommand, build_snakemake_command(arguments)[-1]) == ("run", "config.yaml")


def test_run_uses_the_init_config_and_new_traits_do_not_rerun_disaggregate(tmp_path):
    def run_dissensus(*arguments):
        return run_command([Path(sys.executable).with_name("dissensus"), *arguments], tmp_path)

    run_init(VOTES)
    assert "Votes: 2,242 read" in run_dissensus("run", "data")
    with Path("study.yaml").open("a") as study:
        study.write("    traits: [style]\n")
    output = run_dissensus("run", "--configfile", "study.yaml", "data", "--cores", "1", "--verbose")
    assert "rule describe" in output
    assert "rule disaggregate" not in output
    annotators = pd.read_parquet("results/data/votes/annotators.parquet")
    assert annotators["trait_style"].value_counts().to_dict() == {"formal": 3, "casual": 3}


def test_run_parses_a_path_as_a_target_and_not_as_a_config(tmp_path):
    (tmp_path / "study.yaml").write_text("")
    command = build_snakemake_command(["results/report.html"])
    assert command[-3:] == ["results/report.html", "--configfile", "study.yaml"]


@pytest.mark.parametrize(
    "option", ["--set-threads fine_tune=1", "--set-resources score:mem_mb=9", "--sdm conda"]
)
def test_run_finds_a_target_after_an_option_with_several_values(tmp_path, capsys, option):
    (tmp_path / "study.yaml").write_text("")
    _, parsed = parse_args(build_snakemake_command([*option.split(), "metrics"])[3:])
    assert parsed.targets == ["metrics"]
    assert capsys.readouterr().out == "", "stdout is reserved for output such as --rulegraph"


def test_run_looks_for_configs_in_the_directory_option():
    Path("other").mkdir()
    Path("other/mine.yaml").write_text("study: {seeds: [0]}")
    with pytest.raises(UserError, match=r"--configfile other/mine\.yaml"):
        build_snakemake_command(["-d", "other", "--dry-run"])
    Path("other/mine.yaml").rename("other/study.yaml")
    assert build_snakemake_command(["--directory=other"])[-1] == "other/study.yaml"


def test_conflicting_flags_are_named():
    with pytest.raises(SystemExit, match="--labels or --not-votes"):
        run_init(LONG, "--labels", "yes", "no", "--not-votes", "no")
