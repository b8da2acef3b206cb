"""From stored predictions to the CSV tables, the paper's tables and the verdict."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from dissensus.io.paths import ResultPaths, RunKey
from dissensus.io.spreadsheet import read_csv, write_csv
from dissensus.io.storage import write_json, write_parquet
from dissensus.report.markup import Table, render_latex, render_markdown
from dissensus.report.page.scores import _build_metric_table
from dissensus.report.tables import write_score_tables
from dissensus.report.verdict import render_verdict
from dissensus.scoring.breakdown import (
    iter_breakdown_rows,
    iter_class_rows,
    iter_confusion_rows,
    iter_metric_rows,
)
from dissensus.scoring.comparisons import compare_approaches
from dissensus.scoring.runs import load_predictions, select_held_out_splits
from dissensus.scoring.tables import build_run_table

ITEMS = pd.DataFrame(
    {
        "item_id": list("pqrstu"),
        "split": ["dev"] * 2 + ["test"] * 4,
        "group": "",
        "n_a": [3, 1, 2, 1, 1, 0],
        "n_b": [1, 3, 0, 2, 1, 1],
        "majority": ["a", "b", "a", "b", None, "b"],
        "slice_source": ["x", "x", "=SUM(A1)", "=SUM(A1)", "-1", None],
    }
)


def create_run(
    directory, p_b, seed=0, mode="majority_vote", model="007", train_item_count=90, items=ITEMS
):
    """Write a run that predicts `p_b` for `items`, in reverse row order, and load it."""
    key, p_b = RunKey("NA", model, mode, seed), np.array(p_b)
    paths = ResultPaths(directory).get_run(key)
    predictions = {"predicted": np.where(p_b > 0.5, "b", "a"), "p_a": 1 - p_b, "p_b": p_b}
    write_parquet(paths.predictions, items[["item_id"]].assign(**predictions)[::-1])
    fits = [{"ended_in_warmup": False, "train_items": train_item_count}]
    write_json(paths.record, {"settings": asdict(key) | {"training": {}}, "fits": fits})
    return load_predictions(paths.directory, select_held_out_splits(items))


def round_trip_csv(directory, table):
    write_csv(directory / "table.csv", table)
    return read_csv(directory / "table.csv")


def render_confidence_tables(directory, p_b_by_seed):
    """Return the paper's table 3 as Markdown and as LaTeX, without the padding of cells."""
    runs = [create_run(directory, p_b, seed) for seed, p_b in enumerate(p_b_by_seed)]
    metrics = build_run_table(runs, iter_metric_rows).assign(synthetic=True)
    write_score_tables(round_trip_csv(directory, metrics), directory)
    paths = (directory / f"table3_confidence.{suffix}" for suffix in ("md", "tex"))
    return [" ".join(path.read_text().split()) for path in paths]


def test_temperature_is_fitted_on_dev_only(tmp_path):
    run = create_run(tmp_path, [0.1, 0.9, 0.1, 0.1, 0.1, 0.1])
    # The predicted odds on dev are 9, and the votes' odds are 3.
    assert run.calibration.temperature == pytest.approx(2, rel=1e-3)
    confidence = run.compute_scores("test", calibrated=True)["confidence"]
    assert confidence.compute_value() == pytest.approx(0.75, abs=1e-4)


def test_calibrated_tables_use_the_calibrated_median_of_a_scale(tmp_path):
    items = pd.DataFrame({"item_id": list("pq"), "split": ["dev", "test"], "group": ""})
    items = items.assign(n_1=[4, 0], n_2=[3, 2], n_3=[3, 0])
    key = RunKey("scale", "tiny", "majority_vote", 0)
    paths = ResultPaths(tmp_path).get_run(key)
    predictions = items[["item_id"]].assign(predicted="1", p_1=0.8, p_2=0.1, p_3=0.1)
    write_parquet(paths.predictions, predictions)
    fits = [{"ended_in_warmup": False, "train_items": 90}]
    write_json(paths.record, {"settings": asdict(key) | {"training": {}}, "fits": fits})
    # Calibration reproduces the dev shares 0.4, 0.3 and 0.3, whose median is 2.
    run = load_predictions(paths.directory, select_held_out_splits(items, "ordinal"))
    metrics = build_run_table([run], iter_metric_rows)
    errors = metrics.query("split == 'test' and metric == 'mean_absolute_error'")
    assert errors.set_index("calibrated")["value"].to_dict() == {False: 1, True: 0}
    confusion = build_run_table([run], iter_confusion_rows).query("items > 0")
    assert confusion["predicted"].tolist() == ["2"]
    report_rows = {(name, kind): cell for name, kind, cell in _build_metric_table(metrics).rows}
    assert report_rows["accuracy", "calibrated"] == "1.000"
    assert ("annotator error rate", "calibrated") not in report_rows


def test_scores_by_agreement_slice_and_class(tmp_path):
    runs = [create_run(tmp_path, [0.1, 0.9, 0.2, 0.4, 0.5, 0.9])]
    breakdown = round_trip_csv(tmp_path, build_run_table(runs, iter_breakdown_rows))
    rows = breakdown.fillna({"group": ""}).query("metric == 'confidence' and not calibrated")
    by_agreement = {"unanimous": 0.8, "split": 0.6, "tied": 0.5, "single vote": 0.9}
    by_source = {"=SUM(A1)": 0.7, "-1": 0.5, "": 0.9}
    assert rows.set_index("group")["value"].to_dict() == pytest.approx(by_agreement | by_source)
    classes = build_run_table(runs, iter_class_rows)[["items", "precision", "recall", "pr_auc"]]
    assert classes.to_numpy().tolist() == [[1, 0.5, 1, 1], [2, 1, 0.5, 1]]
    assert build_run_table(runs, iter_confusion_rows)["items"].tolist() == [1, 0, 1, 1]


@pytest.mark.parametrize(
    ("n_a", "expected"),
    [(2, [[1, 1], [np.nan, np.nan]]), (1, [[np.nan, np.nan]] * 2)],
    ids=["absent-class", "all-tied"],
)
def test_undefined_precision_and_recall_are_nan(tmp_path, n_a, expected):
    run = create_run(tmp_path, [0.1] * 6, items=ITEMS.assign(n_a=n_a, n_b=1))
    classes = build_run_table([run], iter_class_rows)
    np.testing.assert_equal(classes[["precision", "recall"]].to_numpy(), expected)


def test_class_outside_macro_f1_is_named(tmp_path):
    items = ITEMS.assign(n_a=[3, 1, 2, 2, 2, 2], n_b=[1, 3, 0, 0, 0, 0])
    runs = [create_run(tmp_path, [0.1, 0.9, 0.1, 0.1, 0.1, 0.1], items=items)]
    metrics = round_trip_csv(tmp_path, build_run_table(runs, iter_metric_rows))
    rows = metrics.query("metric == 'macro_f1' and calibrated").fillna({"omitted_classes": ""})
    assert rows[["value", "omitted_classes"]].to_numpy().tolist() == [[1, ""], [1, '["b"]']]
    write_score_tables(metrics.assign(synthetic=False), tmp_path)
    assert "macro-F1 leaves out “b”" in (tmp_path / "table2_accuracy_f1.md").read_text()
    assert "leaves out" not in (tmp_path / "table4_jsd.md").read_text()


def test_verdict_sentences(tmp_path):
    accurate_p_b = [0.25, 0.75, 0.01, 0.7, 0.5, 0.99]
    runs = [
        create_run(tmp_path, [0.25, 0.75, 0.9, 0.015, 0.001, 0.1]),
        create_run(tmp_path, accurate_p_b, mode="multi_perspective", train_item_count=97),
        create_run(tmp_path, [0.25, 0.26, *accurate_p_b[2:]], model="other"),
    ]
    extra_pairs = [["other/majority_vote", "007/multi_perspective"]]
    comparisons = round_trip_csv(tmp_path, compare_approaches(runs, extra_pairs))
    metrics = round_trip_csv(tmp_path, build_run_table(runs, iter_metric_rows))
    metrics["synthetic"] = False
    references = pd.DataFrame(columns=["dataset", "reference", "metric"])
    lines = render_verdict(metrics, comparisons, references).splitlines()
    default_pair, extra_pair, warning = (line for line in lines if line.startswith("- "))
    assert "With 007, multi_perspective is better than majority_vote" in default_pair
    assert default_pair.endswith("It trained on 7 more items, the tied ones.")
    assert "A collapsed run is among these" in extra_pair
    assert "majority_vote is not distinguishable from 007/multi_perspective" in extra_pair
    assert "seed variance is not measured" in warning
    no_comparisons = round_trip_csv(tmp_path, compare_approaches(runs[:1], []))
    assert "Nothing is compared" in render_verdict(metrics, no_comparisons, references)


def test_tables_show_mean_and_standard_deviation_over_seeds(tmp_path):
    markdown, latex = render_confidence_tables(tmp_path, [[0.1, 0.9] * 3, [0.3, 0.7] * 3])
    assert "| NA (synthetic) | 007 | majority_vote | 0.800 ± 0.141 |" in markdown
    assert r"NA (synthetic) & 007 & majority\_vote & 0.800 $\pm$ 0.141 \\" in latex
    assert "collapsed" not in markdown


def test_tables_mark_run_that_collapsed_on_dev(tmp_path):
    p_b_by_seed = [[0.1, 0.9] * 3, [0.1, 0.2] + [0.1, 0.9] * 2]
    markdown, latex = render_confidence_tables(tmp_path, p_b_by_seed)
    assert "majority_vote †" in markdown
    assert "Includes a collapsed run" in markdown
    assert r"majority\_vote \dag{}" in latex


def test_special_characters_are_escaped_in_cells_and_notes():
    text = "50% & _ $x$ a|b <i>\n[\\a]"
    table = Table("Caption", ["name"], [[text]], label_column_count=1, notes=[text])
    assert render_markdown(table).count(r"50% \& \_ \$x\$ a\|b \<i\> \[\\a\]") == 2
    expected = r"50\% \& \_ \$x\$ a\textbar{}b \ensuremath{<}i\ensuremath{>} {[}\textbackslash{}a]"
    assert render_latex(table).count(expected) == 2


def test_cells_are_padded_and_aligned_but_not_parsed_as_numbers():
    table = Table("Caption", ["name", "n"], [["007", "0.500"], ["1e3", "1,000"]], 1)
    assert render_markdown(table).splitlines()[2:] == [
        "| name   |     n |",
        "|:-------|------:|",
        "| 007    | 0.500 |",
        "| 1e3    | 1,000 |",
    ]
    assert "\\begin{tabular}{lr}\n\\toprule" in render_latex(table)
