"""Each variant of a file gives the same corpus as a plain CSV, or an error with the cause."""

import csv
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissensus.corpus.formats import read_header, read_table
from dissensus.corpus.formats.file import SourceFile
from dissensus.errors import UserError
from helpers.corpora import (
    HEADER,
    LONG,
    assert_same_corpus,
    build_vote_rows,
    read_corpus,
    write_csv,
)

ROWS = [*build_vote_rows(), ["x", 'Café, "quoted";\tand\nbroken', "worker 0", "yes"]]
TABLE = pd.DataFrame(ROWS, columns=HEADER)


@pytest.fixture
def expected_corpus(tmp_path):
    return read_corpus(
        write_csv(tmp_path / "plain.csv", [HEADER, *ROWS], lineterminator="\n"), **LONG
    )


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([HEADER, *ROWS], {"encoding": "utf-8-sig"}),
        ([HEADER, *ROWS], {"encoding": "utf-16", "delimiter": "\t"}),
        ([HEADER, *ROWS], {"delimiter": ";"}),
        ([HEADER, *ROWS], {"delimiter": "\t"}),
        ([["sep=;"], HEADER, *ROWS], {"delimiter": ";"}),
        ([["Votes, exported; final"], [], ["text", ""], HEADER, *ROWS], {}),
        ([[], HEADER, [], *ROWS[:5], ["", "", "", ""], *ROWS[5:], []], {}),
        (
            [
                [" ID", "Text ", "WHO", " Label "],
                *([*row[:3], f" {row[3].upper()} "] for row in ROWS),
            ],
            {},
        ),
        ([[*HEADER, "comment"], *ROWS], {}),
        ([HEADER, *ROWS[:9], ["\ufeffID", *HEADER[1:]], *ROWS[9:]], {}),
        (
            [HEADER, *([row[0], row[1] if row[2] == "worker 0" else "", *row[2:]] for row in ROWS)],
            {},
        ),
    ],
    ids="bom utf-16 semicolons tabs sep title blanks case short joined text-once".split(),  # noqa: SIM905
)
def test_delimited_variants_give_the_same_corpus(tmp_path, expected_corpus, rows, options):
    assert_same_corpus(
        read_corpus(write_csv(tmp_path / "saved.csv", rows, **options), **LONG), expected_corpus
    )


@pytest.mark.parametrize(
    ("name", "write_table"),
    [
        ("votes.parquet", TABLE.to_parquet),
        ("votes.xlsx", lambda path: TABLE.to_excel(path, startrow=2, startcol=1)),
        ("votes.json", lambda path: TABLE.to_json(path, orient="records")),
        ("votes.JSONL", lambda path: TABLE.to_json(path, orient="records", lines=True)),
        ("lines.json", lambda path: TABLE.to_json(path, orient="records", lines=True)),
    ],
)
def test_other_formats_give_the_same_corpus(tmp_path, expected_corpus, name, write_table):
    write_table(tmp_path / name)
    assert_same_corpus(read_corpus(tmp_path / name, **LONG), expected_corpus)


def test_decoding_error_names_the_encoding_key(tmp_path, expected_corpus):
    path = write_csv(tmp_path / "saved.csv", [HEADER, *ROWS], "cp1252")
    with pytest.raises(UserError, match=r"saved.csv is not utf-8 text.*`encoding`.*cp1252"):
        read_corpus(path, **LONG)
    assert_same_corpus(read_corpus(path, **LONG, encoding="cp1252"), expected_corpus)


def test_explicit_utf_8_accepts_a_byte_order_mark(tmp_path, expected_corpus):
    path = write_csv(tmp_path / "saved.csv", [HEADER, *ROWS], "utf-8-sig")
    assert_same_corpus(read_corpus(path, **LONG, encoding="UTF-8"), expected_corpus)


def test_workbook_with_several_sheets_requires_the_sheet_key(tmp_path, expected_corpus):
    path = tmp_path / "votes.xlsx"
    with pd.ExcelWriter(path) as writer:
        TABLE[:9].to_excel(writer, sheet_name="Pilot")
        TABLE.to_excel(writer, sheet_name="Main")
        writer.book.create_sheet("Left empty")
    with pytest.raises(UserError, match=r"has the sheets 'Pilot', 'Main'\. Set `sheet`") as raised:
        read_corpus(path, **LONG)
    assert raised.value.config_keys == ("sheet",)
    with pytest.raises(UserError, match="Did you mean 'Main'"):
        read_corpus(path, **LONG, sheet="Mian")
    assert_same_corpus(read_corpus(path, **LONG, sheet="main"), expected_corpus)


def test_typed_cells_are_converted_to_text(tmp_path):
    cells = {"id": [7.0], "text": [pd.Timestamp("2024-02-01")], "who": [True], "label": [None]}
    pd.DataFrame(cells).to_excel(tmp_path / "t.xlsx")
    pd.DataFrame(cells).to_parquet(tmp_path / "t.parquet")
    for name in ("t.xlsx", "t.parquet"):
        table = read_table(SourceFile(tmp_path / name, name), HEADER)
        assert table.to_numpy().tolist() == [["7", "2024-02-01", "true", ""]]


def test_formula_without_a_cached_value_is_rejected(tmp_path):
    TABLE.assign(label=TABLE["label"].mask(TABLE.index == 3, "=E2")).to_excel(tmp_path / "v.xlsx")
    with pytest.raises(UserError, match="row 5 has a formula that was never calculated"):
        read_corpus(tmp_path / "v.xlsx", **LONG)


@pytest.mark.parametrize("last_text", ["inches", '12"'])
def test_unbalanced_quote_is_rejected_unless_quoting_is_off(tmp_path, last_text):
    rows = [
        HEADER,
        ["x", '"so it begins', "w", "no"],
        *build_vote_rows(),
        ["y", last_text, "w", "no"],
    ]
    lines = ["\t".join(row) for row in rows]
    path = tmp_path / "votes.tsv"
    path.write_text("\n".join(lines))
    with pytest.raises(UserError, match=r"row 2.*quotes: false") as raised:
        read_corpus(path, **LONG)
    assert raised.value.config_keys == ("quotes",)
    assert len(read_corpus(path, **LONG, quotes=False).votes) == 182


@given(
    st.lists(st.text(st.sampled_from(list("ab ,;|\t\"'\n\\#é😀")), min_size=1), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_any_text_round_trips_with_any_delimiter(tmp_path_factory, texts, delimiter):
    rows = [
        ["id", "text", *"abcdefgh"],
        *([index, text, *"abcdefgh"] for index, text in enumerate(texts)),
    ]
    path = write_csv(tmp_path_factory.mktemp("any") / "t.csv", rows, delimiter=delimiter)
    table = read_table(SourceFile(path, path.name), ["id", "text"])
    assert table["text"].tolist() == [text.strip() for text in texts]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.csv", "", "is empty"),
        ("v.csv", "id,text,who,label\n", "no rows of data"),
        ("v.csv", "id,text,text,who,label\n1,a,b,c,d", "two columns named 'text'"),
        ("v.json", '[{"id" 1}]', "line 1, character 8: not valid JSON"),
        ("v.json", '{"train": [{"t": 1, "l": 1}], "test": [{"t": 2}]}', "must hold one list"),
        ("v.json", '[{"id": 1, "id": 2}]', "the key 'id' twice"),
        ("v.json", "[" * 100_000, "nested too deeply"),
        ("v.jsonl", json.dumps(dict.fromkeys(HEADER, [1, 2])), "line 1 has the list"),  # noqa: RUF024
        ("v.parquet", "not parquet", "not readable as parquet"),
        ("v.xlsx", "not a workbook", "not readable as a workbook"),
        ("v.xls", "", "Save it as"),
    ],
    ids=lambda value: value[:20],
)
def test_unreadable_file_error_gives_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read_corpus(tmp_path / name, **LONG)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_ROWS"])
def test_file_over_a_limit_is_rejected(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"dissensus.corpus.formats.file.{limit}", 100)
    with pytest.raises(UserError, match="the limit"):
        read_corpus(write_csv(tmp_path / "votes.csv", [HEADER, *ROWS]), **LONG)


# The next tests hold the cases for which the readers do not use a library's function. Their last
# assertion fails if the library starts to handle the case.


@pytest.mark.parametrize(
    ("header", "row"),
    [("Votes, round 1\nid;text\n", "1;no, really\n"), ("text\n", "no, really\n")],
    ids=["title-row", "one-column"],
)
def test_delimiter_is_detected_where_csv_sniffer_splits_the_text(tmp_path, header, row):
    path = tmp_path / "texts.csv"
    path.write_text(header + row * 200)
    table = read_table(SourceFile(path, path.name), ["text"])
    assert table["text"].tolist() == ["no, really"] * 200
    assert csv.Sniffer().sniff(path.read_text(), ",;\t|").delimiter == ","


def test_nested_fields_keep_their_order_unlike_json_normalize(tmp_path):
    records = [{"parent": {"text": "a"}, "context": "b"}]
    path = tmp_path / "texts.json"
    path.write_text(json.dumps(records))
    assert read_header(SourceFile(path, path.name)) == [("parent.text", True), ("context", True)]
    assert list(pd.json_normalize(records)) == ["context", "parent.text"]


def test_unpaired_surrogate_is_replaced_unlike_json_normalize(tmp_path):
    records = [{"text": "truncated \ud83d"}]
    path = tmp_path / "texts.json"
    path.write_text(json.dumps(records))
    table = read_table(SourceFile(path, path.name), ["text"])
    assert table["text"].tolist() == ["truncated \ufffd"]
    with pytest.raises(UnicodeEncodeError):
        pd.json_normalize(records)
