"""report.html of a trained study, in Chromium."""

import base64
import csv
import io
import re
import shutil
import zipfile
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from dissensus.explain.agreement import compare_explanations
from dissensus.io.paths import ResultPaths
from dissensus.io.spreadsheet import read_csv, write_csv
from dissensus.io.storage import read_parquet
from dissensus.registries.explainers import DEFAULT_EXPLAINERS, EXPLAINERS
from dissensus.registries.modes import MODES, ModeStyle
from dissensus.report.page.diagnostics import build_calibration_blocks, build_review_blocks
from dissensus.report.page.items import build_item_list_blocks, build_test_items_table
from dissensus.report.page.overruled import build_overruled_blocks
from dissensus.report.page.plots import render_line_plot
from dissensus.report.page.scores import build_detail_blocks
from dissensus.report.page.sections import build_model_blocks, render_page
from dissensus.report.page.settings import build_settings_blocks
from dissensus.report.page.study import load_dataset_results
from helpers.special_characters import CLASSES, MARKER, SPECIAL_STRINGS, read_study_config
from helpers.workflow import plan_jobs, run_snakemake

OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_FLAGS)


@pytest.fixture
def results(special_character_study):
    return ResultPaths(special_character_study / "results")


@pytest.fixture
def dataset(results):
    table_paths = [path for path in results.tables.glob("*.csv") if "dataset" in read_csv(path)]
    record_paths = sorted(results.directory.glob("runs/*/*/*/*/run.json"))
    audit_path, agreement_path = (
        results.get_dataset("007").audit,
        results.get_explanations("007").agreement,
    )
    return load_dataset_results([audit_path], table_paths, record_paths, [agreement_path])[0]


@contextmanager
def open_report(browser, results, **page_options):
    """Yield the unfolded page, then assert that it logged nothing and made no request."""
    url, messages, requested_urls = results.report.as_uri(), [], []
    with browser.new_page(**page_options) as page:
        page.on("console", lambda message: messages.append(message.text))
        page.on("pageerror", lambda error: messages.append(error.message))
        page.on("request", lambda request: requested_urls.append(request.url))
        page.goto(url)
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        yield page
    assert (messages, requested_urls) == ([], [url])


def read_test_items(results):
    return read_parquet(results.get_dataset("007").items).query("split == 'test'")


def get_red_channel(page, selector, css_property):
    color = page.eval_on_selector(selector, f"e => getComputedStyle(e).{css_property}")
    return int(re.search(r"\d+", color)[0])


def parse_csv(text):
    return list(csv.reader(io.StringIO(text)))


def test_page_starts_with_notice_and_verdict(browser, results):
    comparisons = read_csv(results.tables / "comparisons.csv")
    row = comparisons.query("calibrated and metric == 'cross_entropy'").iloc[0]
    with open_report(browser, results) as page:
        assert "holds text from the corpus" in page.inner_text("header")
        verdict = page.locator("main li").first.inner_text()
        assert verdict.startswith("With tiny, annotator_heads is ")
        assert f"{row.difference:+.3f} (95% interval {row.low:+.3f} to {row.high:+.3f})" in verdict
        for section in ("differences", "calibration", "human-review", "learning-curves"):
            assert page.locator(f"#{section} svg use").count() > 2, "the plots have markers"


def test_search_matches_all_terms_and_escapes_item_text(browser, results):
    items = read_test_items(results)
    searchable_texts = (items["text"] + " " + items["context"]).str.lower()
    with open_report(browser, results) as page:
        for query in [*SPECIAL_STRINGS, "NOTES  =sum(", "no such words"]:
            page.fill("input[type=search]", query)
            terms = query.lower().split()
            expected = items[[all(term in text for term in terms) for text in searchable_texts]]
            assert page.inner_text("[role=status]") == f"{len(expected)} of {len(items)} items"
            while page.is_visible(".items button"):
                page.click(".items button")
            displayed_texts = page.locator(".items li p:not(.note)").all_text_contents()
            assert sorted(displayed_texts) == sorted(expected["text"])
        assert page.evaluate("window.ran") is None
        assert page.locator("main b").count() == 0


def test_item_shows_votes_and_predictions(browser, results):
    row = pd.read_csv(results.tables / "test_items.csv").iloc[-1]
    majority = max(CLASSES.values(), key=lambda name: row[f"n_{name}"])
    with open_report(browser, results) as page:
        page.fill("input[type=search]", row["item_id"])
        votes, _, prediction = page.locator(".items li").first.locator("dd").all_inner_texts()
    assert votes.startswith(f"{row[f'n_{majority}']} {majority}")
    assert f"{100 * row[f'tiny/annotator_heads/p_{majority}']:.0f}% {majority}" in prediction


def test_every_table_has_csv_download_without_formulas(browser, results):
    with open_report(browser, results) as page:
        tables = page.evaluate(
            """[...document.querySelectorAll('table')].map(table => [
                table.closest('figure').querySelector('a').href,
                [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))])"""
        )
    csv_texts = [base64.b64decode(url.split(",")[1]).decode("utf-8-sig") for url, _ in tables]
    for text, (_, rows) in zip(csv_texts, tables, strict=True):
        assert [[cell.removeprefix("'") for cell in row] for row in parse_csv(text)] == rows
    displayed_cells = {cell for _, rows in tables for row in rows for cell in row}
    assert {*SPECIAL_STRINGS, *CLASSES.values(), "@many"} <= displayed_cells
    csv_texts += [path.read_text() for path in results.tables.glob("*.csv")]
    csv_cells = {cell for text in csv_texts for row in parse_csv(text) for cell in row}
    assert "'=SUM(A1)" in csv_cells
    assert not [cell for cell in csv_cells if cell.startswith(("=", "@"))]


def test_names_survive_csv_round_trip(tmp_path):
    names = pd.DataFrame({"group": ["=a", "'=a", "'", "''@", "-1", "'-1", "- x", "NA", "007"]})
    write_csv(tmp_path / "names.csv", names)
    assert read_csv(tmp_path / "names.csv")["group"].tolist() == names["group"].tolist()


@pytest.mark.parametrize(("scheme", "sign"), [("light", 1), ("dark", -1)])
def test_page_fits_phone_viewport_and_plots_follow_color_scheme(browser, results, scheme, sign):
    viewport = {"width": 360, "height": 740}
    with open_report(browser, results, viewport=viewport, color_scheme=scheme) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        background = get_red_channel(page, "body", "backgroundColor")
        foreground = get_red_channel(page, "svg text", "fill")
        line_color = get_red_channel(page, "svg path[style*=mode-majority_vote]", "stroke")
    assert (background - foreground) * sign > 150
    assert line_color == int(getattr(MODES["majority_vote"].style, f"{scheme}_color")[1:3], 16)


def test_annotator_ids_and_small_groups_stay_in_data_directory(results):
    paths = [
        path
        for path in results.directory.rglob("*")
        if path.is_file() and "data" not in path.relative_to(results.directory).parts
    ]
    contents = b"".join(path.read_bytes() for path in paths)
    for path in paths:
        if path.suffix == ".parquet":
            contents += pd.read_parquet(path).to_csv().encode()
    assert b"annotator-6" in contents
    assert b"realname" not in contents
    assert b"lonely" not in contents
    assert b"all but one" not in contents, "the total minus this group is one annotator"


def test_report_text_false_omits_corpus_text(browser, special_character_study, results, tmp_path):
    assert MARKER in results.report.read_text()
    shutil.copytree(special_character_study, tmp_path, dirs_exist_ok=True)
    copied_results = ResultPaths(tmp_path / "results")
    config = read_study_config(tmp_path) | {"report": {"text": False}}
    assert plan_jobs(tmp_path, config, "report") == {"analyze_votes", "build_report"}
    run_snakemake(tmp_path, config, "report")
    run_snakemake(tmp_path, config, "report", "--report", str(tmp_path / "snakemake.zip"))
    with zipfile.ZipFile(tmp_path / "snakemake.zip") as archive:
        archived_files = {name: archive.read(name) for name in archive.namelist()}
    assert copied_results.report.read_bytes() in archived_files.values()
    assert (copied_results.tables / "test_items.csv").read_bytes() in archived_files.values()
    assert not [name for name, content in archived_files.items() if MARKER.encode() in content]
    with open_report(browser, copied_results) as page:
        assert page.locator(".highlights").count() == 0
        assert page.inner_text("[role=status]").startswith(f"{len(read_test_items(results))} of")


def test_collapsed_mode_is_marked_in_every_section(dataset):
    for table in dataset.tables.values():
        if "collapsed" in table:
            table["collapsed"] = table["mode"] == "majority_vote"
    builders = (build_detail_blocks, build_review_blocks, build_calibration_blocks)
    sections = [build_model_blocks(build_blocks, dataset) for build_blocks in builders]
    for blocks in [*sections, build_overruled_blocks(dataset)]:
        text = re.sub(r"<svg.*?</svg>", "", repr(blocks))
        assert text.count("majority_vote") == text.count("majority_vote †") > 0
        assert "annotator_heads †" not in text
        assert "† Includes a collapsed run" in text


def test_item_table_and_list_flag_collapsed_mode(dataset):
    for run in dataset.runs:
        run.flags["collapsed"] = (run.key.mode, run.key.seed) == ("majority_vote", 1)
    flags = build_test_items_table([dataset], include_text=True).filter(like="collapsed")
    assert flags.columns[flags.any()].tolist() == ["tiny/majority_vote/collapsed"]
    caption, _ = build_item_list_blocks(dataset, include_text=True, max_bytes=9999)
    assert "Those of majority_vote include a collapsed" in caption


def test_item_id_that_contains_text_is_masked(dataset):
    items = dataset.runs[0].held_out.splits["test"]
    items["item_id"] = "test-" + items["text"]
    assert MARKER not in build_test_items_table([dataset], include_text=False).to_csv()


def test_item_list_is_truncated_to_most_contested_items(results, dataset):
    caption, item_list = build_item_list_blocks(dataset, include_text=True, max_bytes=1000)
    items = item_list.content["items"]
    assert f"the {len(items)} most contested of {len(read_test_items(results))}" in caption
    assert items and all(min(vote_counts) > 0 for *_, vote_counts, _ in items)


@pytest.mark.parametrize("methods", [["attention"], ["lime"], ["lig", "shap"]], ids="+".join)
def test_page_describes_only_explainers_that_ran(dataset, methods):
    omitted_methods = set(DEFAULT_EXPLAINERS) - set(methods)
    tables = {name: getattr(dataset.explanations, name) for name in ("attributions", "checks")}
    explanations = replace(
        dataset.explanations,
        **{name: table[~table["method"].isin(omitted_methods)] for name, table in tables.items()},
    )
    agreement = compare_explanations(explanations)
    dataset = replace(dataset, explanations=explanations, explanation_agreement=agreement)
    html = render_page([dataset], [], {}, include_text=True)
    expected_names = {EXPLAINERS[method].display_name for method in methods}
    assert set(re.findall("<dt>(.*?)</dt>", html)) == expected_names
    assert (
        ("Attention has no sign" in html)
        == ("<dd class=unsigned" in html)
        == ("attention" in methods)
    )
    assert ("Orange words" in html) == (methods != ["attention"])
    assert ("differently from the lime package" in html) == ("lime" in methods)


def test_registered_mode_is_styled(dataset, monkeypatch):
    style = ModeStyle("#123456", "#abcdef", "v", "▼")
    monkeypatch.setitem(MODES, "toy", replace(MODES["majority_vote"], name="toy", style=style))
    html = render_page([dataset], [], {}, include_text=False)
    assert re.findall(r"--mode-toy: (#\w+)", html) == ["#123456", "#abcdef"]
    assert '.mode-toy::before { content: "▼ "' in html
    assert "var(--mode-toy)" in render_line_plot([("toy", pd.Series([1, 2]))], "x", "y")


def test_config_is_flattened_in_order(dataset):
    config = {"study": {"seeds": [0, 1], "empty": []}, "compare": ["a"], "x": {"y": None, "z": 2}}
    table, *_ = build_settings_blocks([dataset], config)
    assert table.rows == [["study.seeds", "0, 1"], ["compare", "a"], ["x.y", "None"], ["x.z", "2"]]
