"""The figures of each explained item: one per run and method, and an overview per target."""

import pkgutil
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from dissensus.explain.tables import RUN_COLUMNS, TABLE_NAMES, Explanations
from dissensus.io.atomic import write_atomically
from dissensus.registries.explainers import EXPLAINERS, list_caveats
from dissensus.report.figures.canvas import Page
from dissensus.report.figures.data import MethodFigureData
from dissensus.report.figures.fonts import sanitize_label, use_figure_style
from dissensus.report.figures.overview import draw_aligned_scores, draw_distributions
from dissensus.report.figures.scales import format_score_axis_label
from dissensus.tasks.votes import get_class_names


def draw_figures(
    dataset: str, explanations: Explanations, output_directory: Path, worker_count: int
) -> None:
    """Write each item's figures, as PNG and PDF, to `{rank}_{item_id}/` in `output_directory`."""
    with write_atomically(output_directory) as temporary_directory:
        tasks = []
        for rank, item_id in enumerate(explanations.cases["item_id"].unique(), 1):
            # The rank keeps the names unique when two ids sanitize to the same string.
            sanitized_id = re.sub("[^A-Za-z0-9_-]", "-", item_id)[:60]
            item_directory = temporary_directory / f"{rank}_{sanitized_id}"
            item_directory.mkdir(parents=True)
            item = _filter_explanations(explanations, item_id=item_id)
            tasks.append(delayed(_draw_item)(dataset, item, item_directory))
        Parallel(worker_count)(tasks)


def _filter_rows(table: pd.DataFrame, **column_values: object) -> pd.DataFrame:
    for column, value in column_values.items():
        table = table[table[column] == value]
    return table


def _filter_explanations(explanations: Explanations, **column_values: object) -> Explanations:
    tables = {
        name: _filter_rows(getattr(explanations, name), **column_values) for name in TABLE_NAMES
    }
    return replace(explanations, **tables)


def _draw_item(dataset: str, item: Explanations, output_directory: Path) -> None:
    words, first_case = item.attributions["word"], item.cases.iloc[0]
    item_title = f"{dataset}, item {sanitize_label(first_case['item_id'], 40)}"
    with use_figure_style([*words.unique(), *get_class_names(item.cases), item_title]):
        item = replace(item, attributions=item.attributions.assign(word=words.map(sanitize_label)))
        for run_key in item.cases[RUN_COLUMNS].to_dict("records"):
            case = _filter_explanations(item, **run_key)
            for method in item.methods:
                stem = "{model}_{mode}_{seed}_{method}".format(**run_key, method=method)
                _build_method_page(case, method, item_title).save_files(output_directory / stem)
        for target in item.attributions["target"].unique():
            stem = "sheet" if target == first_case["label"] else "sheet_entropy"
            _build_overview_page(item, target, item_title).save_files(output_directory / stem)


def _format_target(item: Explanations) -> str:
    target: str = item.cases["label"].iloc[0]
    return f"P({sanitize_label(target)})" if item.is_class_name(target) else target


def _build_method_page(explanations: Explanations, method: str, item_title: str) -> Page:
    """Draw one method's scores for the first target. `explanations` has one item and one run."""
    case, explainer = explanations.cases.iloc[0], EXPLAINERS[method]
    attributions, checks, layers = (
        _filter_rows(table, method=method, target=case["label"])
        for table in (explanations.attributions, explanations.checks, explanations.layers)
    )
    baseline_value, value = checks[["start", "value"]].iloc[0]
    target_label = _format_target(explanations)
    subtitle = f"{item_title}; {case['model']}, {case['mode']}, seed {case['seed']}"
    if case["collapsed"]:
        subtitle += "; collapsed: it predicts one label for every dev item"
    title = f"{explainer.display_name}: {target_label} = {value:.2f}"
    page = Page(title, subtitle, list_caveats([method]))
    data = MethodFigureData(
        attributions,
        layers,
        target_label,
        value,
        baseline_value,
        explanations.top_k,
        explainer.is_signed,
    )
    pkgutil.resolve_name(explainer.draw)(page, data)
    return page


def _build_overview_page(item: Explanations, target: str, item_title: str) -> Page:
    """Draw the distributions of all runs, and every method's scores for the first seed."""
    case = item.cases.iloc[0]
    attributions = _filter_rows(item.attributions, target=target, seed=case["seed"])
    if target == case["label"]:
        title = f"All methods: {_format_target(item)}"
        signed_label = format_score_axis_label(_format_target(item))
    else:
        title = "All methods: the predicted entropy"
        signed_label = "toward agreement ← → toward a split"
    subtitle = (
        f"{item_title}; {case['model']}. The methods are for seed {case['seed']}, and each row is "
        "scaled to its largest score."
    )
    page = Page(title, subtitle, list_caveats(attributions["method"].unique()))
    draw_distributions(page, item.cases, item.task)
    draw_aligned_scores(page, attributions, signed_label)
    return page
