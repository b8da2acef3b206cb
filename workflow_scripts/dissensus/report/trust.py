"""`trust.md`: the faithfulness and the agreement of a dataset's explanations."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from dissensus.explain.agreement import (
    AGREEMENT_METRICS,
    compare_explanations,
    compute_chance_agreement,
    correlate_with_disagreement,
    is_class_target,
)
from dissensus.explain.tables import RANDOM_METHOD, Explanations, satisfies_completeness
from dissensus.io.paths import ExplanationPaths
from dissensus.io.storage import write_parquet, write_text
from dissensus.registries.explainers import EXPLAINERS, list_caveats
from dissensus.report.markup import Table, escape_markdown, format_number, render_markdown

AGREEMENT_HEADERS = [metric.replace("_", " ") for metric in AGREEMENT_METRICS]


def write_trust_report(dataset: str, explanations: Explanations, output_directory: Path) -> None:
    """Write `agreement.parquet` and `trust.md`."""
    paths = ExplanationPaths(output_directory)
    agreement = compare_explanations(explanations)
    write_parquet(paths.agreement, agreement)
    blocks = [
        f"# Explanations on {escape_markdown(dataset)}\n",
        escape_markdown(format_scope(explanations)) + "\n",
    ]
    blocks += [f"**{escape_markdown(warning)}**\n" for warning in list_warnings(explanations)]
    for title, tables in build_trust_tables(explanations, agreement).items():
        blocks += [f"## {title}\n", *map(render_markdown, tables)]
    blocks.append("## Methods and people\n")
    blocks.append(format_disagreement_correlation(explanations, agreement) + "\n")
    write_text(paths.trust, "\n".join(blocks))


def format_scope(explanations: Explanations) -> str:
    """Describe the explained items and runs, followed by each method's caveat."""
    cases = explanations.cases
    runs = cases.drop_duplicates(["mode", "seed"])
    run_names = ", ".join(runs["mode"] + " " + runs["seed"].astype(str))
    scope = (
        f"{cases['item_id'].nunique()} items, under {cases['model'].iloc[0]} ({run_names}). These "
        "figures are means over the selected items, which are not a random sample of the dataset."
    )
    return " ".join([scope, *list_caveats(explanations.methods)])


def list_warnings(explanations: Explanations) -> list[str]:
    """Return a warning for each collapsed run, and for each method that violates completeness."""
    collapsed_runs = explanations.cases.query("collapsed").drop_duplicates(["mode", "seed"])
    warnings = [
        f"{run.mode} {run.seed} has collapsed: it predicts one label for every dev item, so "
        "its explanations say little about the task."
        for run in collapsed_runs.itertuples()
    ]
    # Only a method with a baseline has a `start`, and is expected to satisfy completeness.
    for method, checks in explanations.checks.dropna(subset="start").groupby("method", sort=False):
        is_complete = satisfies_completeness(checks["total"], checks["value"] - checks["start"])
        if not is_complete.all():
            warnings.append(
                f"{(~is_complete).sum()} of {len(checks)} {EXPLAINERS[method].display_name} "
                "explanations do not sum to the change in their target; see checks.parquet."
            )
    return warnings


def build_trust_tables(
    explanations: Explanations, agreement: pd.DataFrame
) -> dict[str, list[Table]]:
    """Return the non-empty tables of each explained target, by section title."""
    sections = {}
    target = explanations.cases["label"].iloc[0]
    first_title = "The predicted class" if explanations.is_class_name(target) else f"The {target}"
    for title, is_class in ((first_title, True), ("The predicted entropy", False)):
        checks, pairs = (
            table[is_class_target(table, explanations) == is_class]
            for table in (explanations.checks, agreement)
        )
        if (checks["method"] != RANDOM_METHOD).any():
            tables = [
                _build_faithfulness_table(checks),
                _build_method_agreement_table(pairs, explanations.top_k),
                _build_run_agreement_table(pairs),
                _build_mode_effect_table(pairs),
            ]
            sections[title] = [table for table in tables if table.rows]
    return sections


def _build_faithfulness_table(checks: pd.DataFrame) -> Table:
    metrics = ["comprehensiveness", "sufficiency"]
    item_means = checks.groupby(["method", "item_id"], sort=False)[metrics].mean()
    rows = []
    for method in checks["method"].unique():
        method_means = item_means.loc[method]
        gains = (method_means - item_means.loc[RANDOM_METHOD])["comprehensiveness"]
        gain_cell = "" if method == RANDOM_METHOD else _format_mean_with_interval(gains)
        rows.append([method, *map(format_number, method_means.mean()), gain_cell])
    note = (
        "Comprehensiveness is how far the target falls without a method's top words: higher is "
        "better. Sufficiency is how far it falls with only those: lower is better. The lead is in "
        "comprehensiveness, with a 95% interval over items; "
        "trust a method whose interval is above 0."
    )
    header = ["method", *metrics, "lead over random"]
    return Table("Faithfulness, beside a random ranking.", header, rows, 1, [note])


def _build_method_agreement_table(agreement: pd.DataFrame, top_k: int) -> Table:
    pairs = agreement[agreement["between"] == "methods"]
    rows = _format_mean_rows(pairs, ["method", "other_method"], sort=False)
    if rows:
        chance_agreement = compute_chance_agreement(pairs["words"], top_k)
        rows.append(["chance", "", *map(format_number, chance_agreement)])
    caption = f"Agreement between methods, on the top {top_k} words and, last, on all."
    return Table(caption, ["method", "and", *AGREEMENT_HEADERS], rows, 2)


def _build_run_agreement_table(agreement: pd.DataFrame) -> Table:
    pairs = agreement[agreement["between"] != "methods"]
    rows = _format_mean_rows(pairs, ["method", "between"], sort=True)
    note = "Modes explain differently only as far as they agree less than two seeds of one mode do."
    if "seeds" not in set(pairs["between"]):
        note = "With one seed, seed noise is not measured, and may explain the modes' difference."
    header = ["method", "between", *AGREEMENT_HEADERS]
    return Table("Agreement of each method between runs.", header, rows, 2, [note])


def _format_mean_rows(pairs: pd.DataFrame, key_columns: list[str], sort: bool) -> list[list[str]]:
    """Return a row per group of `key_columns`: its key, and the mean of each agreement metric."""
    means = pairs.groupby(key_columns, sort=sort)[AGREEMENT_METRICS].mean()
    return [[*key, *map(format_number, values)] for key, values in means.iterrows()]


def _build_mode_effect_table(agreement: pd.DataFrame) -> Table:
    rows = []
    if {"modes", "seeds"} <= set(agreement["between"]):
        groups = agreement.groupby(["method", "item_id", "between"])
        correlations = groups["rank_correlation"].mean().unstack()
        gaps = (correlations["seeds"] - correlations["modes"]).dropna().groupby("method")
        rows = [[method, _format_mean_with_interval(item_gaps)] for method, item_gaps in gaps]
    caption = "Rank correlation between seeds minus that between modes, with a 95% interval."
    note = "An interval that contains 0 shows no mode effect. It is over items, for these seeds."
    return Table(caption, ["method", "gap"], rows, 1, [note])


def format_disagreement_correlation(explanations: Explanations, agreement: pd.DataFrame) -> str:
    """Describe the correlation between the methods' and the annotators' disagreement."""
    subject = (
        "Spearman's correlation between the methods' disagreement and the entropy of the votes"
    )
    if len(explanations.methods) < 2:
        return f"{subject} is undefined: it needs two or more methods in explain.methods."
    estimate = correlate_with_disagreement(explanations, agreement)
    subject += f", over the {estimate.item_count} items with two or more votes,"
    if np.isnan(estimate.correlation):
        return f"{subject} is undefined: it needs four items, and both measures must vary."
    text = f"{subject} is {estimate.correlation:.2f}"
    if np.isnan(estimate.low):
        return f"{text}, for which there is no interval."
    text += f" (95% interval {estimate.low:.2f} to {estimate.high:.2f})."
    if estimate.low < 0 < estimate.high:
        text += " The interval contains 0; raise explain.items in the config for a larger sample."
    return text


def _format_mean_with_interval(values: pd.Series) -> str:
    """Format the mean ± the half-width of its 95% t interval, or the mean of a single value."""
    if len(values) < 2:
        return format_number(values.mean())
    return f"{values.mean():.3f} ± {stats.t.ppf(0.975, len(values) - 1) * values.sem():.3f}"
