"""The section Explanations. It holds corpus text only with `include_text`."""

from collections.abc import Iterator, Sequence

import pandas as pd

from dissensus.explain.tables import NEGLIGIBLE_SCORE, Explanations
from dissensus.registries.explainers import EXPLAINERS
from dissensus.report.page.blocks import Block, HighlightedText, Section
from dissensus.report.page.study import DatasetResults
from dissensus.report.trust import (
    build_trust_tables,
    format_disagreement_correlation,
    format_scope,
    list_warnings,
)
from dissensus.tasks import TaskSpec

MAX_HIGHLIGHTED_WORDS = 10_000  # per dataset, summed over explainers; about 0.5 MB
PART_SEPARATOR = "│"  # between the prefix, the text and the context


def format_color_key(datasets: Sequence[DatasetResults]) -> str:
    """Return the key to the highlighted text of the explainers that were run, if any."""
    methods = dict.fromkeys(
        method
        for dataset in datasets
        if dataset.explanations is not None
        for method in dataset.explanations.attributions["method"].unique()
    )
    if not methods:
        return ""
    explainers = [EXPLAINERS[method] for method in methods]
    sentences = []
    if any(explainer.is_signed for explainer in explainers):
        sentences.append(
            "Orange words raise the explained value, and blue, underlined ones lower it."
        )
    for explainer in explainers:
        if not explainer.is_signed:
            sentences.append(f"{explainer.display_name} has no sign.")
    return " ".join([*sentences, "Each row is scaled to its largest score."])


def build_explanation_blocks(dataset: DatasetResults, include_text: bool) -> list[Block]:
    explanations, agreement = dataset.explanations, dataset.explanation_agreement
    if explanations is None or agreement is None:
        return ["Nothing was explained."]
    blocks: list[Block] = [format_scope(explanations), *list_warnings(explanations)]
    if include_text:
        blocks += _iter_item_sections(explanations)
    for target, tables in build_trust_tables(explanations, agreement).items():
        blocks.append(Section(f"Trust: {target.lower()}", tables, is_folded=True))
    return [*blocks, format_disagreement_correlation(explanations, agreement)]


def _iter_item_sections(explanations: Explanations) -> Iterator[Block]:
    """Yield a section for each item, with the highlighted text of each mode's lowest seed."""
    cases, attributions = explanations.cases, explanations.attributions
    seed = cases["seed"].min()
    cases_by_item = cases[cases["seed"] == seed].groupby("item_id", sort=False)
    attributions_by_item = attributions[attributions["seed"] == seed].groupby("item_id")
    word_count = 0
    for index, (item_id, item_cases) in enumerate(cases_by_item):
        if word_count > MAX_HIGHLIGHTED_WORDS:
            yield "The other items are in the directory of figures."
            return
        first_case = item_cases.iloc[0]
        label = first_case["label"]
        scores = attributions_by_item.get_group(item_id)
        scores = scores[scores["target"] == label]
        word_count += len(scores)
        target_label = f"P({label})" if explanations.is_class_name(label) else label
        checks = explanations.checks.query("item_id == @item_id & seed == @seed & target == @label")
        mode_sections = [
            Section(
                f"{mode}, seed {seed}: {target_label} = {value:.2f}",
                [_build_highlighted_text(scores[scores["mode"] == mode])],
            )
            for mode, value in checks.groupby("mode", sort=False)["value"].first().items()
        ]
        votes = _format_votes(item_cases, explanations.task)
        yield Section(f"Item {item_id}: {votes}", mode_sections, is_folded=index > 0)


def _format_votes(item_cases: pd.DataFrame, task: TaskSpec) -> str:
    """Return the counts by class, and the number of votes unless that is their sum."""
    class_counts = {name: item_cases[f"n_{name}"].iloc[0] for name in task.class_names}
    parts = [
        f"{count} × {name}" if name[0].isdigit() else f"{count} {name}"
        for name, count in class_counts.items()
        if count
    ]
    vote_count = task.count_votes(task.get_counts(item_cases))[0]
    if vote_count != sum(class_counts.values()):
        return f"{', '.join(parts) or 'no class'} in {vote_count:.0f} votes"
    return ", ".join(parts) or "no votes"


def _build_highlighted_text(attributions: pd.DataFrame) -> HighlightedText:
    rows = []
    for method, words in attributions.groupby("method", sort=False):
        scores = (words["score"] / max(words["score"].abs().max(), NEGLIGIBLE_SCORE)).round(2)
        part_starts = (words["part"] != words["part"].shift()) & (words["position"] > 0)
        spans = []
        for word, score, starts_part in zip(words["word"], scores, part_starts, strict=True):
            if starts_part:
                spans.append((PART_SEPARATOR, 0.0))
            spans.append((word, score))
        rows.append((EXPLAINERS[str(method)], spans))
    return HighlightedText(rows)
