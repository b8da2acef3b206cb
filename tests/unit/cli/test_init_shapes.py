"""`dissensus init` on one generated set of votes, in the shapes that tools and corpora have."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers.init import count_corpus, run_init_command

ITEM_COUNT, ANNOTATORS = 40, ["ann", "bo", "cy"]
SIZES = (ITEM_COUNT, len(ANNOTATORS), ITEM_COUNT * len(ANNOTATORS))
ITEMS = np.repeat(np.arange(ITEM_COUNT), len(ANNOTATORS))


def draw_values(values, seed):
    return np.random.default_rng(seed).choice(values, len(ITEMS))


VOTES = pd.DataFrame(
    {
        "id": ITEMS + 100,
        "text": [f"The parcel with {'very ' * item}heavy goods came late" for item in ITEMS],
        "annotator": ANNOTATORS * ITEM_COUNT,
        "label": draw_values(["calm", "cross"], 0),
    }
)
CLASS_COUNTS = VOTES["label"].value_counts().sort_index().to_dict()
LISTS = VOTES.groupby(["id", "text"], as_index=False).agg(list)
WIDE = VOTES.pivot(index="text", columns="annotator", values="label")
OTHER_LABELS = draw_values(["calm", "cross"], 1)
ROWS = list(VOTES.itertuples())


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(tables):
    """Write each table under its name, and return the names."""
    for name, table in tables.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(table, list):
            Path(name).write_text("".join(json.dumps(record) + "\n" for record in table))
        elif name.endswith(".jsonl"):
            table.to_json(name, orient="records", lines=True)
        elif name.endswith(".parquet"):
            table.to_parquet(name)
        else:
            table.to_csv(name, index=False)
    return list(dict.fromkeys(Path(name).parts[0] for name in tables))


def init_dataset(tables, *flags):
    (dataset,) = run_init_command(*write_files(tables), *flags).values()
    return dataset


def build_mturk_table(**answers):
    columns = {"id": "HITId", "text": "Input.tweet", "annotator": "WorkerId"}
    table = VOTES.drop(columns="label").rename(columns=columns)
    table["Title"] = [f"Batch {item // 2} of our study" for item in ITEMS]
    table["LifetimeApprovalRate"] = draw_values(["0% (0/0)", "100% (2/2)"], 2)
    return table.assign(**{f"Answer.{name}": values for name, values in answers.items()})


def build_qualtrics_table():
    table = WIDE.T.reset_index(names="ResponseId")
    table = pd.concat([table, table[:1].assign(ResponseId="preview")])
    table.insert(0, "StartDate", "2026-01-05 10:00:00")
    table.insert(1, "Status", [0, 0, 0, 1])
    table.insert(3, "Do you consent?", "calm")
    headers = [f"How does it sound? - {name}" if "parcel" in name else name for name in table]
    table.columns = [*list(table)[:3], *(f"Q{index}" for index in range(ITEM_COUNT + 1))]
    return pd.concat([pd.DataFrame([headers], columns=table.columns), table])


SHAPES = {
    "batches": {f"in/b{n}.csv": VOTES[n == ITEMS // 3] for n in range(14)},
    "batches-with-restarting-ids": {
        f"b{n}.csv": VOTES[n == ITEMS // 20].assign(id=ITEMS[:60]) for n in range(2)
    },
    "directory-per-annotator": {
        f"out/{name}/done.jsonl": votes.drop(columns="annotator")
        for name, votes in VOTES.groupby("annotator")
    },
    "instance-per-annotator": {
        f"{name}.csv": votes.assign(annotator=1) for name, votes in VOTES.groupby("annotator")
    },
    "doccano-with-an-idle-member": {
        **{
            f"out/{name}.jsonl": [
                {"id": row.id, "text": row.text, "label": [row.label]} for row in rows.itertuples()
            ]
            for name, rows in VOTES.groupby("annotator")
        },
        "out/admin.jsonl": [{"id": row.id, "text": row.text, "label": []} for row in ROWS[::3]],
    },
    "items-and-traits-files": {
        "in/texts.csv": LISTS[["id", "text"]],
        "in/votes.csv": VOTES.drop(columns="text").rename(columns={"id": "doc"}),
        "in/workers.csv": pd.DataFrame({"worker_id": ANNOTATORS, "age": [20, 30, 40]}),
    },
    "wide-with-an-items-file": {
        "texts.csv": LISTS[["id", "text"]],
        "votes.csv": VOTES.pivot(index="id", columns="annotator", values="label").reset_index(),
    },
    "parallel-lists": {"a.jsonl": LISTS.rename(columns={"annotator": "worker_ids"})},
    "lists-in-csv": {"a.csv": LISTS},
    "joined-lists": {"a.csv": VOTES.groupby(["id", "text"], as_index=False).agg(",".join)},
    "list-of-objects": {
        "a.jsonl": [
            {"text": text, "annotators": rows[["annotator", "label"]].to_dict("records")}
            for text, rows in VOTES.groupby("text")
        ]
    },
    "object-by-annotator": {
        "a.jsonl": [{"text": text, "votes": dict(row)} for text, row in WIDE.iterrows()]
    },
    "argilla-flattened": {
        "a.parquet": pd.DataFrame(
            {
                "text": WIDE.index,
                "status": "completed",
                "mood.responses": [[*row, "calm"] for row in WIDE.to_numpy()],
                "mood.responses.users": [[*ANNOTATORS, "di"]] * ITEM_COUNT,
                "mood.responses.status": [["submitted"] * 3 + ["discarded"]] * ITEM_COUNT,
                "mood.suggestion": OTHER_LABELS[::3],
            }
        )
    },
    "label-studio-csv": {
        "a.csv": VOTES.rename(columns={"label": "mood"}).assign(
            annotation_id=VOTES.index, lead_time=VOTES.index % 7, created_at="2026-01-05T10:00:00Z"
        )
    },
    "mturk-with-metadata": {
        "a.csv": build_mturk_table(mood=VOTES["label"], confidence=draw_values([1, 2, 3], 3))
    },
    "mturk-task-answers": {
        "a.csv": build_mturk_table(
            taskAnswers=[
                json.dumps([{"mood": {"label": row.label}, "comments": "none"}]) for row in ROWS
            ]
        )
    },
    "potato-jsonl": {
        "a.jsonl": [
            {
                "user_id": row.annotator,
                "id": row.id,
                "displayed_text": row.text,
                "label_annotations": {"mood": {row.label: "1"}},
                "span_annotations": [],
                "behavioral_data": {"time_string": f"Time spent: 0d 0h 0m {row.Index}s"},
            }
            for row in ROWS
        ]
    },
    "label-column-per-file": {f"{name}.csv": WIDE[[name]].reset_index() for name in ANNOTATORS},
    "lettered-columns": {
        "a.csv": WIDE.set_axis(["label_A", "label_B", "label_C"], axis=1).reset_index()
    },
    "survey-with-an-items-file": {
        "texts.csv": LISTS[["id", "text"]],
        "votes.csv": VOTES.pivot(index="annotator", columns="id", values="label").reset_index(),
    },
    "appen": {
        "a.csv": VOTES.set_axis(["_unit_id", "tweet", "_worker_id", "mood"], axis=1).assign(
            _id=VOTES.index, _trust=draw_values([0.5, 1], 9)
        )
    },
    "unnamed-columns-and-a-duration": {
        "a.csv": VOTES.set_axis(["nr", "satz", "wer", "urteil"], axis=1).assign(
            dauer=draw_values(range(30), 9)
        )
    },
    "row-numbers-beside-an-item-id": {
        "texts.csv": pd.DataFrame(
            {"id": range(100, 220), "text": VOTES["text"] + VOTES["annotator"]}
        ),
        "votes.csv": VOTES.drop(columns="text").assign(item_id=VOTES["id"], id=VOTES.index + 100),
    },
    "unnumbered-first-column": {
        "a.csv": WIDE.set_axis(["label", "label2", "label3"], axis=1).reset_index()
    },
    "varying-final-label": {
        "a.csv": VOTES.rename(columns={"label": "final_label"}).assign(hard=OTHER_LABELS)
    },
    "text-named-like-notes": {"a.csv": VOTES.rename(columns={"text": "feedback"})},
    "status-of-the-item": {"a.csv": VOTES.assign(order_status=np.where(ITEMS % 2, "rejected", ""))},
    "list-of-tags-beside-the-votes": {
        "a.jsonl": WIDE.add_prefix("rater ")
        .reset_index()
        .assign(tags=[["n", "v", "n"]] * ITEM_COUNT)
    },
    "marks": {
        "a.csv": VOTES.drop(columns="label").assign(
            **{name: np.where(VOTES["label"] == name, "x", "") for name in CLASS_COUNTS}
        )
    },
    "spaces-around-the-names": {
        "a.csv": pd.concat([VOTES, VOTES[:9].assign(annotator="di", status="Rejected")]).add_suffix(
            " "
        )
    },
    "one-hot": {"a.csv": pd.get_dummies(VOTES, columns=["label"], prefix="", prefix_sep="")},
    "skip-flag": {
        "a.csv": pd.concat([VOTES.assign(skipped=0), VOTES[::3].assign(annotator="di", skipped=1)])
    },
    "notes-and-author": {
        "a.csv": VOTES.assign(
            user=[f"user{item}" for item in ITEMS],
            explanation=[f"It reads like case {index}" for index in VOTES.index],
            text_clean=VOTES["text"].str.lower(),
        )
    },
    "qualtrics-numeric-status": {"a.csv": build_qualtrics_table()},
    "google-forms": {
        "a.csv": WIDE.T.reset_index(names="Email Address").assign(
            **{"What is your age?": [20, 30, 40], "Any other thoughts on it?": ["", "", "No more"]}
        )
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shape_gives_the_same_votes(shape):
    assert count_corpus(init_dataset(SHAPES[shape])) == (SIZES, CLASS_COUNTS)


def test_classes_that_differ_in_punctuation_are_reported(capsys):
    init_dataset({"a.csv": VOTES.assign(label=VOTES["label"].mask(VOTES.index == 7, "calm."))})
    assert "'calm', 'calm.' are read as different classes" in capsys.readouterr().out


def test_traits_file_is_recognized():
    dataset = init_dataset(SHAPES["items-and-traits-files"])
    assert (dataset.traits_id, dataset.traits) == ("worker_id", ["age"])


def test_files_by_split_may_be_in_a_directory():
    tables = {"in/x_train.csv": VOTES[:90], "in/x_test.csv": VOTES[90:]}
    assert list(init_dataset(tables).source) == ["train", "test"]


SECOND_ROUND = VOTES.assign(label=OTHER_LABELS)
SECOND_TEXTS = [f"A courier brought box {item}" for item in ITEMS]
AMBIGUOUS_SHAPES = {
    "second-text": (
        {"a.csv": VOTES.assign(other=SECOND_TEXTS)},
        "'other' is a second text.*--context",
        ["--context", "other"],
    ),
    "second-text-per-vote": (
        {"a.csv": VOTES.assign(other=[f"The clerk wrote {index}" for index in VOTES.index])},
        "'other' is a second text",
        ["--context", ""],
    ),
    "row-per-label": (
        {"a.csv": pd.concat([VOTES, VOTES[:12].assign(label="late")])},
        "a row for each of its labels",
        ["--not-votes", "late", "--conflicting-votes", "drop"],
    ),
    "two-series": (
        {
            "a.csv": WIDE.set_axis(["mood_1", "mood_2", "mood_3"], axis=1)
            .reset_index()
            .assign(cause_1=["a", "b"] * 20, cause_2=["b", "a"] * 20)
        },
        "'mood', 'cause'",
        ["--label", "mood"],
    ),
    "rounds-in-files": (
        {"round1.csv": VOTES, "round2.csv": SECOND_ROUND},
        "differ in 'the file'.*--conflicting-votes",
        ["--conflicting-votes", "first"],
    ),
    "unexplained-repeats": (
        {"a.csv": pd.concat([SECOND_ROUND, VOTES])},
        "120 of the 240 votes repeat",
        ["--conflicting-votes", "last"],
    ),
    "question-per-row": (
        {"a.csv": pd.concat([VOTES.assign(task="tone"), SECOND_ROUND.assign(task="style")])},
        "differ in 'task'.*--skip",
        ["--skip", "task=style"],
    ),
    "two-questions": (
        {"a.csv": build_mturk_table(mood=VOTES["label"], style=OTHER_LABELS)},
        "'mood', 'style'.*--label.*--questions",
        ["--label", "mood"],
    ),
    "text-of-urls": (
        {"a.csv": VOTES.assign(text=[f"https://example.org/{item}.png" for item in ITEMS])},
        "'text' holds values",
        ["--text", "text"],
    ),
}


@pytest.mark.parametrize("shape", AMBIGUOUS_SHAPES)
def test_ambiguous_shape_is_an_error_until_the_flag_is_passed(shape):
    tables, message, flags = AMBIGUOUS_SHAPES[shape]
    with pytest.raises(SystemExit, match=message):
        init_dataset(tables)
    assert count_corpus(init_dataset(tables, *flags)) == (SIZES, CLASS_COUNTS)


def test_numbered_votes_beside_annotator_ids_are_slots():
    table = WIDE.set_axis(["label_1", "label_2", "label_3"], axis=1).reset_index()
    table[["worker_1", "worker_2", "worker_3"]] = draw_values(list("uvwxyz"), 9).reshape(-1, 3)
    dataset = init_dataset({"a.csv": table})
    assert (dataset.votes, dataset.slots) == (["label_1", "label_2", "label_3"], True)


def test_several_items_in_a_row_are_an_error():
    table = build_mturk_table(mood1=VOTES["label"], mood2=OTHER_LABELS)
    table = table.rename(columns={"Input.tweet": "Input.tweet1"})
    with pytest.raises(SystemExit, match="several items in one row"):
        init_dataset({"a.csv": table.assign(**{"Input.tweet2": SECOND_TEXTS})}, "--label", "mood1")


PER_ANNOTATOR = SHAPES["instance-per-annotator"]
YES_NO = {name: draw_values(["yes", "no"], len(name))[::3] for name in ("ad", "rude", "funny")}
INVALID_SHAPES = {
    "'gold.csv' seems to aggregate": PER_ANNOTATOR | {"gold.csv": VOTES[::3]},
    "Every vote in ann.csv is also in copy.csv": PER_ANNOTATOR
    | {"copy.csv": PER_ANNOTATOR["ann.csv"]},
    "several files of each annotator": {
        f"{half}{name}": votes[20 * half :][:20]
        for name, votes in PER_ANNOTATOR.items()
        for half in range(2)
    },
    "'cy' uses the labels": {
        "a.csv": VOTES.assign(
            label=VOTES["label"].mask(VOTES["annotator"] == "cy", VOTES["label"].str[1])
        )
    },
    "row 122 seems to hold totals": {
        "a.csv": pd.concat([VOTES, pd.DataFrame({"text": ["Total"], "label": [120]})])
    },
    "'ad', 'rude', 'funny' hold the votes": {"a.csv": LISTS[["text"]].assign(**YES_NO)},
    "seems to be several votes": {
        "a.csv": VOTES.groupby("text", as_index=False)["label"].agg(" ".join)
    },
    "differ only in a number": {
        "a.csv": WIDE.T.set_axis([f"Rate comment {n}" for n in range(40)], axis=1)
    },
}


@pytest.mark.parametrize("message", INVALID_SHAPES)
def test_shape_that_would_be_misread_is_an_error(message):
    with pytest.raises(SystemExit, match=message):
        init_dataset(INVALID_SHAPES[message])


@pytest.mark.parametrize("has_ids", [True, False])
def test_target_that_distinguishes_items_becomes_the_prefix(has_ids):
    tables = [VOTES.assign(target="us"), SECOND_ROUND.assign(id=ITEMS, target="them")]
    dataset = init_dataset({"a.csv": pd.concat(tables).iloc[:, 0 if has_ids else 1 :]})
    assert dataset.prefix == ["target"]
    assert count_corpus(dataset)[0] == (80, 3, 240)


def test_single_votes_on_partly_repeated_texts_are_merged():
    votes = VOTES[(ITEMS < 5) | (VOTES["annotator"] == "ann")]
    assert count_corpus(init_dataset({"a.csv": votes.assign(id=votes.index)}))[0] == (40, 3, 50)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (("premise", "hypothesis"), "hypothesis"),
        (("sentence1", "sentence2"), "sentence2"),
        (("Input.prompt", "Input.response"), "Input.response"),
        (("post", "reply"), "reply"),
    ],
)
def test_known_pair_is_read_as_text_and_context(columns, expected):
    table = VOTES.rename(columns={"text": columns[0]}).assign(**{columns[1]: SECOND_TEXTS})
    dataset = init_dataset({"a.csv": table})
    assert (dataset.text, dataset.context) == (expected, [columns[0]])


NEIGHBOURS = np.clip(ITEMS % 4 + draw_values([-1, 0, 0, 1], 4), 0, 3)
CODES = np.where(draw_values([True, False], 5), ITEMS % 4, draw_values([0, 1, 2, 3], 6))


@pytest.mark.parametrize(
    ("labels", "flags", "expected"),
    [
        (NEIGHBOURS, [], ["0", "1", "2", "3"]),
        (NEIGHBOURS, ["--order", ""], []),
        (CODES, [], []),
        (draw_values([1, 2, 4, 5], 7), [], ["1", "2", "3", "4", "5"]),
        (
            draw_values(["Very likely", "Unlikely", "Likely"], 8),
            [],
            ["unlikely", "likely", "very likely"],
        ),
    ],
    ids=["neighbours", "unset", "codes", "likert", "words"],
)
def test_order_is_proposed_for_a_scale(labels, flags, expected, capsys):
    assert init_dataset({"a.csv": VOTES.assign(label=labels)}, *flags).order == expected
    assert ("ordinal" if expected else "nominal") in capsys.readouterr().out


SETS = [sorted({first, second}) for first, second in zip(VOTES["label"], OTHER_LABELS, strict=True)]
SET_COUNTS = {name: sum(name in labels for labels in SETS) for name in CLASS_COUNTS}
INDICATORS = {name: [int(name in labels) for labels in SETS] for name in CLASS_COUNTS}


@pytest.mark.parametrize(
    "tables",
    [
        {"a.jsonl": VOTES.assign(label=SETS)},
        {"a.csv": VOTES.assign(label=[", ".join(labels) for labels in SETS])},
        {"a.csv": VOTES.assign(label=list(map("/".join, SETS)))},
        {"a.csv": VOTES.assign(label=list(map(" ".join, SETS)))},
        {"a.csv": VOTES.assign(label=list(map(" and ".join, SETS)))},
        {"a.csv": VOTES.drop(columns="label").assign(**INDICATORS)},
        {
            "a.jsonl": VOTES.assign(label=list(map("|".join, SETS)))
            .groupby("text", as_index=False)[["annotator", "label"]]
            .agg(list)
        },
    ],
    ids=["lists", "joined", "slash", "space", "and", "indicators", "joined-in-a-list"],
)
def test_multi_label_is_proposed(tables):
    dataset = init_dataset(tables)
    assert dataset.multi_label
    assert count_corpus(dataset) == (SIZES, SET_COUNTS)


def test_space_in_a_class_and_between_classes_is_an_error_until_the_flags_are_passed():
    tables = {"a.csv": VOTES.assign(label=["not calm", *map(" ".join, SETS[1:])])}
    with pytest.raises(SystemExit, match="'not calm' may be one class"):
        init_dataset(tables)
    flags = ["--multi-label", "--label-separator", " ", "--labels", "calm", "cross", "not calm"]
    expected = {name: count - (name in SETS[0]) for name, count in SET_COUNTS.items()}
    assert count_corpus(init_dataset(tables, *flags)) == (SIZES, expected | {"not calm": 1})


COUNTS = np.array([np.roll([1 + item % 4, item % 2, 0], item) for item in range(ITEM_COUNT)])


@pytest.mark.parametrize(
    "columns",
    [
        {"votes": COUNTS.tolist()},
        {"votes": NEIGHBOURS.reshape(-1, 3).tolist(), "classes": [list("abc")] * ITEM_COUNT},
    ],
    ids=["no-agreement", "class-names"],
)
def test_list_of_counts_is_an_error_until_the_layout_is_passed(columns):
    tables = {"a.jsonl": LISTS[["text"]].assign(**columns)}
    with pytest.raises(SystemExit, match=r"a count for each class.*--layout lists"):
        init_dataset(tables)
    assert count_corpus(init_dataset(tables, "--layout", "lists"))[0] == (40, 0, 120)


def test_object_of_counts_is_an_error_until_the_layout_is_passed():
    objects = [dict(zip("abc", row, strict=True)) for row in COUNTS.tolist()]
    tables = {"a.jsonl": LISTS[["text"]].assign(votes=objects)}
    with pytest.raises(SystemExit, match="--layout counts"):
        init_dataset(tables)
    dataset = init_dataset(tables, "--layout", "counts", "--votes", "votes.a", "votes.b", "votes.c")
    assert list(count_corpus(dataset)[1].values()) == COUNTS.sum(axis=0).tolist()


def test_list_of_ratings_that_agree_needs_no_flag():
    tables = {"a.jsonl": LISTS[["text"]].assign(votes=NEIGHBOURS.reshape(-1, 3).tolist())}
    assert count_corpus(init_dataset(tables))[0] == (40, 0, 120)


TARGETS = np.where(ITEMS % 2, "taxes", "cars")
PAIRED_VOTES = VOTES.assign(text=VOTES["text"][ITEMS // 2 * 6].array)


@pytest.mark.parametrize(
    ("table", "vote_count"),
    [
        (VOTES, 120),
        (PAIRED_VOTES, 120),
        (PAIRED_VOTES.drop(columns="id"), 120),
        (PAIRED_VOTES[["text", "label"]], 120),
        (PAIRED_VOTES[["id", "text", "label"]][::3], 40),
        (PAIRED_VOTES[["text", "label"]][::3], 40),
    ],
    ids=["distinct-texts", "ids", "repeated-votes", "anonymous", "single-votes", "single-no-ids"],
)
def test_column_named_as_a_target_becomes_the_prefix(table, vote_count):
    dataset = init_dataset({"a.csv": table.assign(stance_towards=TARGETS[table.index])})
    assert dataset.prefix == ["stance_towards"]
    assert count_corpus(dataset)[0][::2] == (ITEM_COUNT, vote_count)


def test_column_that_partitions_items_is_an_error_until_the_prefix_is_passed():
    annotators = [f"w{index % 7}" for index in VOTES.index]
    tables = {"a.csv": PAIRED_VOTES.drop(columns="id").assign(annotator=annotators, issue=TARGETS)}
    with pytest.raises(SystemExit, match="3 votes for each of its values of 'issue'"):
        init_dataset(tables)
    assert count_corpus(init_dataset(tables, "--prefix", "issue"))[0] == (40, 7, 120)
    assert count_corpus(init_dataset(tables, "--prefix", ""))[0] == (20, 7, 120)


@pytest.mark.parametrize("spellings", [("cal", "cro"), ("0", "1")])
@pytest.mark.parametrize("names", [("ann", "bo"), ("r1", "r2")])
def test_distant_annotator_with_other_spellings_is_an_error_until_the_flags_are_passed(
    names, spellings
):
    labels = WIDE["ann"].to_numpy()
    table = pd.DataFrame({"cy": np.where(labels == "calm", *spellings), "text": WIDE.index})
    tables = {"a.csv": table.assign(**dict.fromkeys(names, labels))}
    with pytest.raises(SystemExit, match=r"which of 'cy', .* hold the votes"):
        init_dataset(tables)
    flags = ["--labels", f"calm=calm,{spellings[0]}", f"cross=cross,{spellings[1]}"]
    assert count_corpus(init_dataset(tables, "--votes", "cy", *names, *flags))[0] == SIZES


def test_aggregated_appen_report_has_one_vote_for_each_item():
    table = VOTES[::3].set_axis(["_unit_id", "tweet", "_trusted_judgments", "mood"], axis=1)
    dataset = init_dataset({"a.csv": table.assign(_trusted_judgments=[3, 4] * 20)})
    assert (dataset.label, count_corpus(dataset)[0]) == ("mood", (40, 0, 40))


def test_question_that_was_not_asked_is_no_vote():
    is_cross = VOTES["label"] == "cross"
    table = pd.get_dummies(VOTES, columns=["label"], prefix="mood", prefix_sep=".", dtype=int)
    for seed, cause in enumerate(["delay", "damage"], 10):
        table[f"cause.{cause}"] = draw_values([0, 1], seed) * is_cross
    datasets = run_init_command(*write_files({"a.csv": table}))
    assert count_corpus(datasets["a-mood"]) == (SIZES, CLASS_COUNTS)
    assert count_corpus(datasets["a-cause"])[0][2] == is_cross.sum()
