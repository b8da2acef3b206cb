"""The page's sections in order, with their titles and introductions."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from dissensus.report.audit import build_corpus_table
from dissensus.report.markup import Table
from dissensus.report.page import (
    audit,
    automation,
    diagnostics,
    explanations,
    items,
    overruled,
    scores,
    settings,
)
from dissensus.report.page.blocks import Block, Section
from dissensus.report.page.rendering import render_sections
from dissensus.report.page.study import DatasetResults
from dissensus.report.tables import PAPER_TABLES, build_score_table
from dissensus.report.verdict import PRIMARY_METRIC_TITLE, UNLABELED_TEST_SENTENCE
from dissensus.scoring.automation import MIN_PRECISION

MAX_ITEM_LIST_BYTES = 6_000_000  # for the test items of all datasets together

type DatasetBlockBuilder = Callable[[DatasetResults], list[Block]]
type ModelBlockBuilder = Callable[[DatasetResults, str], list[Block]]


def render_page(
    datasets: Sequence[DatasetResults],
    extra_tables: Sequence[Table],
    study_config: Mapping[str, Any],
    include_text: bool,
) -> str:
    """Return the HTML. `extra_tables` follow the paper's, and `include_text` means corpus text."""
    sections = _build_sections(datasets, extra_tables, study_config, include_text)
    return render_sections(", ".join(dataset.title for dataset in datasets), sections, include_text)


def _build_sections(
    datasets: Sequence[DatasetResults],
    extra_tables: Sequence[Table],
    study_config: Mapping[str, Any],
    include_text: bool,
) -> list[Section]:
    def build_section(title: str, build_blocks: DatasetBlockBuilder, intro: str = "") -> Section:
        blocks: list[Block] = [intro] if intro else []
        if len(datasets) == 1:  # the page's title already names it
            blocks += build_blocks(datasets[0])
        else:
            blocks += [Section(dataset.title, build_blocks(dataset)) for dataset in datasets]
        return Section(title, blocks)

    def bind_test_blocks(build_blocks: ModelBlockBuilder) -> DatasetBlockBuilder:
        return partial(_build_test_blocks, partial(build_model_blocks, build_blocks))

    metrics = pd.concat([dataset.tables["metrics"] for dataset in datasets])
    paper_tables = [build_corpus_table({dataset.name: dataset.audit for dataset in datasets})]
    paper_tables += [build_score_table(metrics, *spec) for spec in PAPER_TABLES.values()]
    max_bytes = MAX_ITEM_LIST_BYTES // len(datasets)
    return [
        build_section(
            "Verdict",
            scores.build_verdict_blocks,
            f"One score decides, and it was fixed in advance: calibrated {PRIMARY_METRIC_TITLE} "
            "against the test votes, where lower is better.",
        ),
        Section("Tables", [*paper_tables, *extra_tables]),
        build_section(
            "Differences",
            partial(_build_test_blocks, scores.build_difference_blocks),
            "Calibrated test scores minus the baseline's, with 95% intervals over items and seeds. "
            f"Only {PRIMARY_METRIC_TITLE} decides; the others describe.",
        ),
        build_section(
            "Individual votes",
            scores.build_annotator_vote_blocks,
            "How well each approach predicts each annotator, where lower is better. A mode without "
            "a model of the annotator predicts the same vote for everyone. An annotator without a "
            "member or head gets the population's prediction. An annotator's prior is their "
            "usual training vote, whatever the text.",
        ),
        build_section("Scores in detail", bind_test_blocks(scores.build_detail_blocks)),
        build_section(
            "Calibration",
            bind_test_blocks(diagnostics.build_calibration_blocks),
            "Test predictions in ten bins, with the seeds pooled. On the dotted line, the model "
            "expects what people do. A split is two people giving an item different labels.",
        ),
        build_section(
            "Human review",
            bind_test_blocks(diagnostics.build_review_blocks),
            "What it would catch to send people a share of the test items: those of lowest "
            "confidence to find errors, and those of highest predicted split to find disagreement. "
            "The dotted line is a random share. An error is a label other than the item's.",
        ),
        build_section(
            "Automatic labels",
            bind_test_blocks(automation.build_acceptance_blocks),
            f"What dissensus predict --min-precision {MIN_PRECISION} accepts without a person. The "
            "confidence threshold is chosen on dev for all classes together, so a single class can "
            "fall below that precision.",
        ),
        build_section(
            "Replacing an annotator",
            bind_test_blocks(automation.build_run_replacement_blocks),
            "Whether a run's labels match the other annotators' test votes as well as an "
            "annotator's own do.",
        ),
        build_section(
            "Learning curves",
            partial(build_model_blocks, diagnostics.build_learning_curve_blocks),
            "A line for each seed. An ensemble's is its members' mean, each on its own votes.",
        ),
        build_section(
            "Audit", lambda dataset: audit.build_audit_blocks(dataset.vote_audit, include_text)
        ),
        build_section(
            "Who is overruled",
            overruled.build_overruled_blocks,
            "A vote is overruled where it differs from its item's label. The counts are of votes "
            "on items that have two or more and are not tied. “Own” is the annotator's "
            "member or head, where there is one. The names are pseudonyms.",
        ),
        build_section(
            "Explanations",
            partial(explanations.build_explanation_blocks, include_text=include_text),
            explanations.format_color_key(datasets) if include_text else "",
        ),
        build_section(
            "Test items",
            partial(items.build_item_list_blocks, include_text=include_text, max_bytes=max_bytes),
            "The most contested first. tables/test_items.csv has every item and model.",
        ),
        Section("Settings", settings.build_settings_blocks(datasets, study_config)),
    ]


def _build_test_blocks(build_blocks: DatasetBlockBuilder, dataset: DatasetResults) -> list[Block]:
    return build_blocks(dataset) if dataset.has_test_scores else [UNLABELED_TEST_SENTENCE]


def build_model_blocks(build_blocks: ModelBlockBuilder, dataset: DatasetResults) -> list[Block]:
    """Return the blocks of the best model on dev, then a folded section for each other model."""
    blocks_by_model = {
        model: [*build_blocks(dataset, model), *dataset.list_collapse_footnotes(model)]
        for model in dataset.ranked_models
    }
    (best_model, best_blocks), *other_models = blocks_by_model.items()
    if not other_models:
        return best_blocks
    return [
        Section(f"{best_model}, the best on dev", best_blocks),
        *(Section(model, blocks, is_folded=True) for model, blocks in other_models),
    ]
