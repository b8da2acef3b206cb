"""The documentation defines every config key and flag, and its relative links resolve."""

import argparse
import re
from urllib.parse import urlsplit

import pytest

from dissensus import config
from dissensus.cli import build_parser
from helpers import CHECKOUT

DOCS = CHECKOUT / "docs"
PAGES = sorted([*CHECKOUT.glob("*.md"), *DOCS.glob("*.md"), *CHECKOUT.glob("resources/*/*.md")])


def read_prose(path):
    """Return the Markdown of `path` without its fenced code blocks."""
    return re.sub(r"^```.*?^```", "", path.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def read_section(page, title):
    """Return the text under the level-2 heading `title`, including its subsections."""
    _, heading, remainder = read_prose(DOCS / page).partition(f"\n## {title}\n")
    assert heading, f"{page} has no section {title!r}"
    return remainder.partition("\n## ")[0]


def list_defined_names(markdown):
    """Return the code spans in the first column of the tables in `markdown`."""
    first_cells = re.findall(r"^\| (.*?) \|", markdown, re.MULTILINE)
    return {name for cell in first_cells for name in re.findall(r"`([^`]+)`", cell)}


def list_anchors(path):
    """Return the explicit anchors of `path`, and those that GitHub derives from its headings."""
    markdown = read_prose(path)
    titles = re.findall(r"^#+ (.+)$", markdown, re.MULTILINE)
    slugs = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
    return slugs | set(re.findall(r'<a id="([^"]+)">', markdown))


SECTIONS_BY_SCHEMA = {
    config.Config: [("config.md", "Top-level keys")],
    config.StudyConfig: [("config.md", "`study`")],
    config.TrainingConfig: [("config.md", "`training`")],
    config.ModelConfig: [("config.md", "`models`"), ("config.md", "`training`")],
    config.EnsembleConfig: [("config.md", "`ensemble`")],
    config.WeightRetentionConfig: [("config.md", "`keep_weights`")],
    config.ReportConfig: [("config.md", "`report`")],
    config.DatasetConfig: [("data.md", "Dataset keys")],
    config.SummarizationConfig: [("summaries.md", "Config keys")],
    config.ExplanationConfig: [("explanations.md", "Config keys")],
}


@pytest.mark.parametrize("schema", SECTIONS_BY_SCHEMA)
def test_every_config_key_has_a_table_row(schema):
    markdown = "\n".join(read_section(*section) for section in SECTIONS_BY_SCHEMA[schema])
    assert schema.model_fields.keys() - list_defined_names(markdown) == set()


def test_every_config_section_is_checked():
    nested_schemas = config.Config.model_json_schema()["$defs"]
    section_names = {name for name, schema in nested_schemas.items() if "properties" in schema}
    assert section_names <= {schema.__name__ for schema in SECTIONS_BY_SCHEMA}


@pytest.mark.parametrize(("command", "page"), [("init", "init.md"), ("predict", "predict.md")])
def test_every_flag_has_a_table_row(command, page):
    actions = build_parser()._actions
    [subparsers] = [action for action in actions if isinstance(action, argparse._SubParsersAction)]
    flags = subparsers.choices[command]._option_string_actions.keys() - {"-h", "--help"}
    assert flags - list_defined_names(read_section(page, f"`dissensus {command}`")) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_relative_links_and_anchors_resolve(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", read_prose(page)):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / url.path if url.path else page
        assert target.exists(), link
        if url.fragment:
            assert url.fragment in list_anchors(target), link
