"""Selection, attribution, agreement, trust.md and figures, for runs on the bundled example."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from matplotlib.text import Text
from safetensors.torch import load_file, save_file
from scipy.spatial.distance import jensenshannon
from scipy.stats import spearmanr, ttest_rel

from dissensus.config import EnsembleConfig, ExplanationConfig, RunConfig, TrainingConfig
from dissensus.corpus.members import select_member_votes
from dissensus.errors import UserError
from dissensus.explain.agreement import (
    AGREEMENT_METRICS,
    compare_explanations,
    compute_agreement,
    compute_chance_agreement,
    correlate_with_disagreement,
)
from dissensus.explain.context import Attribution
from dissensus.explain.run import explain_runs
from dissensus.explain.selection import select_items, select_runs
from dissensus.explain.tables import TABLE_NAMES, read_explanations, write_explanations
from dissensus.io.paths import RunKey
from dissensus.io.storage import read_parquet, write_parquet
from dissensus.registries.explainers import EXPLAINERS, ExplainerSpec
from dissensus.report.figures import draw_figures
from dissensus.report.trust import list_warnings, write_trust_report
from dissensus.scoring.calibration import fit_calibration
from dissensus.scoring.runs import RunPredictions, load_predictions, select_held_out_splits
from dissensus.tasks import build_task
from dissensus.training.run import fine_tune
from helpers import EXAMPLE
from helpers.corpora import read_example

CPU = torch.device("cpu")
DEFAULT_METHODS = ["lig", "shap", "lime", "conductance", "attention"]
LIME_CAVEAT = "samples differently from the lime package"
CORPUS = read_example()
ITEMS = CORPUS.items.set_index("item_id")
TEST_ITEMS = ITEMS[ITEMS["split"] == "test"]
CUE_WORDS = pd.read_csv(EXAMPLE / "synthetic_truth.csv", index_col="id")["cue"].dropna()


@pytest.fixture(scope="module")
def get_run_directory(fetched_checkpoint, tmp_path_factory):
    """Return a function that trains a run on first use, and returns its directory."""
    root = tmp_path_factory.mktemp("runs")
    member_votes = select_member_votes(CORPUS.items, CORPUS.votes, EnsembleConfig(max_members=2))

    def train_once(mode="multi_perspective", seed=0):
        run_directory = root / mode / str(seed)
        if not run_directory.exists():
            training = TrainingConfig(epochs=8, learning_rate=0.003, precision="fp32")
            run_key = {"dataset": "example", "model": "tiny", "mode": mode, "seed": seed}
            config = RunConfig(**run_key, training=training, keep_members=True)
            votes = member_votes if mode == "ensemble" else None
            fine_tune(config, CORPUS.items, votes, fetched_checkpoint(), CPU, run_directory)
        return run_directory

    return train_once


@pytest.fixture(scope="module")
def four_run_directories(get_run_directory):
    modes = ("majority_vote", "multi_perspective")
    return [get_run_directory(mode, seed) for mode in modes for seed in (0, 1)]


@pytest.fixture(scope="module")
def four_run_explanations(four_run_directories):
    return explain_example(four_run_directories, select="people_split")


@pytest.fixture
def figure_texts(monkeypatch):
    """The strings in each saved figure, by the stem of its file."""
    texts_by_stem, savefig = {}, Figure.savefig

    def record_texts(figure, path, **options):
        stem = path.rpartition("/")[2].rpartition(".")[0]
        texts_by_stem[stem] = {artist.get_text() for artist in figure.findobj(Text)}
        savefig(figure, path, **options)

    monkeypatch.setattr(Figure, "savefig", record_texts)
    return texts_by_stem


def explain_example(run_directories, item_ids=(), items_table=CORPUS.items, **settings):
    config = ExplanationConfig(**{"lime_samples": 300} | settings)
    return explain_runs(run_directories, items_table, config, list(item_ids), CPU)


def write_all_outputs(explanations, directory):
    """Write the tables, then from the stored tables the figures and trust.md, which is returned."""
    write_explanations(directory, explanations)
    stored = read_explanations(directory)
    draw_figures("example", stored, directory / "figures", worker_count=1)
    write_trust_report("example", stored, directory)
    return (directory / "trust.md").read_text()


def join_texts(texts):
    return " ".join(" ".join(texts).split())


def test_planted_cue_is_a_top_word_and_methods_beat_random_rankings(get_run_directory):
    item_ids = CUE_WORDS.index.intersection(TEST_ITEMS.index)
    explanations = explain_example([get_run_directory()], item_ids, entropy=False)
    ranked = explanations.attributions.sort_values("score", key=abs)
    top_words = ranked.groupby(["method", "item_id"]).tail(3)
    hits = top_words[top_words["word"] == top_words["item_id"].map(CUE_WORDS)]
    hit_rates = hits.groupby("method").size() / len(explanations.cases)
    means = explanations.checks.groupby("method")[["comprehensiveness", "sufficiency"]].mean()
    for method in ("lig", "lime", "shap"):
        assert hit_rates[method] >= 0.8
        assert means["comprehensiveness"][method] > means["comprehensiveness"]["random"]
        assert means["sufficiency"][method] < means["sufficiency"]["random"]


def test_entropy_is_attributed_to_the_word_that_annotators_disagree_on(get_run_directory):
    disputed_cues = CUE_WORDS[CUE_WORDS.isin(["unacceptable", "unsatisfactory"])]
    item_ids = disputed_cues.index.intersection(TEST_ITEMS.index)
    attributions = explain_example([get_run_directory()], item_ids, methods=["shap"]).attributions
    ranked = attributions.query("target == 'entropy'").sort_values("score")
    top_words = ranked.groupby("item_id").tail(1)
    assert (top_words["word"] == top_words["item_id"].map(CUE_WORDS)).mean() >= 0.8


def test_all_runs_and_methods_explain_the_same_words_and_class(four_run_explanations):
    attributions = four_run_explanations.attributions
    columns = ["model", "mode", "seed", "item_id", "method", "target", "position", "word", "score"]
    assert list(attributions)[:9] == columns
    for item_id, rows in attributions.query("target != 'entropy'").groupby("item_id"):
        assert rows["target"].nunique() == 1
        texts = rows.groupby(["mode", "seed", "method"])["word"].agg("".join)
        expected = ITEMS["text"][item_id].replace(" ", "")
        assert texts.tolist() == [expected] * 4 * len(DEFAULT_METHODS)


def test_explanations_are_deterministic(four_run_directories, four_run_explanations):
    repeated = explain_example(four_run_directories, select="people_split")
    for name in TABLE_NAMES:
        assert getattr(repeated, name).equals(getattr(four_run_explanations, name))


@pytest.mark.parametrize("mode", ["multi_perspective", "ensemble"])
def test_explained_value_equals_the_stored_prediction(get_run_directory, mode):
    explanations = explain_example([get_run_directory(mode)], entropy=False)
    stored = pd.read_parquet(get_run_directory(mode) / "predictions.parquet").set_index("item_id")
    assert explanations.methods == DEFAULT_METHODS
    for check in explanations.checks.itertuples():
        assert check.value == pytest.approx(stored[f"p_{check.target}"][check.item_id], abs=1e-5)


def test_ids_may_name_a_training_item_but_not_an_unknown_one(get_run_directory):
    item_id = ITEMS.index[ITEMS["split"] == "train"][0]
    assert explain_example([get_run_directory()], [item_id]).cases["item_id"].tolist() == [item_id]
    with pytest.raises(UserError, match=r"names 'nobody'.*look like 'synthetic-001'"):
        explain_example([get_run_directory()], ["nobody"])


def test_each_item_selection_rule(get_run_directory):
    directories = [get_run_directory("majority_vote"), get_run_directory("multi_perspective")]
    runs = [load_predictions(path, select_held_out_splits(CORPUS.items)) for path in directories]
    tables = (read_parquet(path / "predictions.parquet") for path in directories)
    majority_vote, multi_perspective = (
        table.set_index("item_id").loc[TEST_ITEMS.index, ["p_fine", "p_rude"]] for table in tables
    )

    def select_ids(rule):
        return set(select_items(runs, ITEMS, ExplanationConfig(select=rule, items=3), []).index)

    confidence = majority_vote.max(axis=1) + multi_perspective.max(axis=1)
    assert select_ids("least_confident") == set(confidence.nsmallest(3).index)
    distance = pd.Series(jensenshannon(majority_vote, multi_perspective, axis=1), TEST_ITEMS.index)
    assert select_ids("modes_differ") == set(distance.nlargest(3).index)
    fine_counts, rude_counts = TEST_ITEMS["n_fine"], TEST_ITEMS["n_rude"]
    margins = (fine_counts - rude_counts).abs() / (fine_counts + rude_counts)
    assert sorted(margins[list(select_ids("people_split"))]) == sorted(margins)[:3]


def test_runs_are_selected_by_calibrated_dev_loss_or_by_test_confidence():
    counts, is_dev = ITEMS[["n_fine", "n_rude"]], ITEMS["split"] == "dev"
    soft_labels = counts.div(counts.sum(axis=1), axis=0)
    # "underconfident" has the highest dev loss before calibration, and the lowest after it.
    weights_by_model = {
        "underconfident": (soft_labels + 0.01) ** 0.1,
        "clipped": soft_labels.clip(0.3, 0.7),
        "overconfident": (soft_labels**8).mask(is_dev, soft_labels.clip(0.35, 0.65), axis=0),
    }
    splits = select_held_out_splits(CORPUS.items)

    def build_run(model, seed):
        weights = weights_by_model[model]
        probabilities = weights.div(weights.sum(axis=1), axis=0).to_numpy()
        by_split = {split: probabilities[ITEMS["split"] == split] for split in ("dev", "test")}
        labels = {split: values.argmax(axis=1) for split, values in by_split.items()}
        calibration = fit_calibration(build_task("ab"), counts[is_dev].to_numpy(), by_split["dev"])
        key = RunKey("example", model, "multi_perspective", seed)
        return RunPredictions(key, splits, by_split, labels, calibration, None, {}, None)

    def compute_uncalibrated_loss(run):
        return run.compute_scores("dev", False)["cross_entropy"].compute_value()

    def select_keys(rule):
        return [
            (run.key.model, run.key.seed) for run in select_runs(runs, ExplanationConfig(runs=rule))
        ]

    runs = [build_run(model, seed) for model in weights_by_model for seed in (3, 4, 5)]
    assert max(runs, key=compute_uncalibrated_loss).key.model == "underconfident"
    assert select_keys("best_on_dev") == [("underconfident", 3), ("underconfident", 4)]
    assert select_keys("most_confident") == [("overconfident", 3)]


def test_agreement_matches_a_worked_example():
    scores, other_scores = np.array([0.9, -0.5, 0.3, 0.1, 0]), np.array([0.8, 0.2, 0, 0.4, 0.1])
    assert compute_agreement(scores, other_scores, 3, is_signed=True) == pytest.approx(
        {
            "feature_agreement": 2 / 3,
            "rank_agreement": 1 / 3,
            "sign_agreement": 1 / 3,
            "rank_correlation": 1 - 6 * (0 + 1 + 4 + 4 + 1) / (5 * 24),
        }
    )
    self_agreement = compute_agreement(scores, scores, 99, is_signed=True)
    assert list(self_agreement.values()) == pytest.approx([1] * 4)


@pytest.mark.parametrize("word_count", [3, 12])
def test_chance_agreement_matches_a_simulation(word_count):
    pairs = np.random.default_rng(0).normal(size=(1500, 2, word_count))
    simulated = pd.DataFrame(compute_agreement(*pair, 4, is_signed=True) for pair in pairs).mean()
    expected = compute_chance_agreement(pd.Series([word_count]), 4)
    assert simulated.tolist() == pytest.approx(expected, abs=0.04)


def test_collapsed_run_is_flagged_and_has_undefined_agreement(get_run_directory, tmp_path):
    run_directory = shutil.copytree(get_run_directory(), tmp_path / "run")
    weights = load_file(run_directory / "model/model.safetensors")
    weights["classifier.weight"] *= 0
    save_file(weights, run_directory / "model/model.safetensors")
    predictions = read_parquet(run_directory / "predictions.parquet")
    predictions = predictions.assign(predicted="fine", p_fine=0.6, p_rude=0.4)
    write_parquet(run_directory / "predictions.parquet", predictions)
    explanations = explain_example([run_directory], ITEMS.index[:2])
    assert compare_explanations(explanations)[AGREEMENT_METRICS].isna().all(axis=None)
    write_trust_report("example", explanations, tmp_path)
    assert "multi_perspective 0 has collapsed" in (tmp_path / "trust.md").read_text()


def test_completeness_violation_is_reported_with_the_display_name(four_run_explanations):
    assert list_warnings(four_run_explanations) == []
    checks = four_run_explanations.checks.copy()
    checks.loc[checks.drop_duplicates("method").query("method != 'shap'").index, "total"] += 1
    (warning,) = list_warnings(replace(four_run_explanations, checks=checks))
    assert warning.startswith("1 of 40 Layer Integrated Gradients explanations do not sum")


def test_modes_are_compared_across_seeds_and_seeds_within_a_mode(four_run_explanations, tmp_path):
    agreement = compare_explanations(four_run_explanations).query("target != 'entropy'")
    pairs_per_item = agreement.groupby("between").size() / 5
    assert pairs_per_item.to_dict() == {"methods": 4 * 10, "modes": 2 * 5, "seeds": 2 * 5}
    assert agreement.query("between == 'modes'").eval("seed != other_seed").all()

    write_trust_report("example", four_run_explanations, tmp_path)
    report = (tmp_path / "trust.md").read_text()
    lime_pairs = agreement.query("method == 'lime'")
    seed_pairs = lime_pairs.query("between == 'seeds'")
    assert f"{seed_pairs['feature_agreement'].mean():.3f}" in report
    correlations = lime_pairs.pivot_table("rank_correlation", "item_id", "between")
    low, high = ttest_rel(correlations["seeds"], correlations["modes"]).confidence_interval()
    assert f"{(low + high) / 2:.3f} ± {(high - low) / 2:.3f}" in report
    assert "over the 5 items with two or more votes" in report


def test_disagreement_correlation_interval_has_nominal_coverage(four_run_explanations):
    generator = np.random.default_rng(0)

    def sample_items(item_count):
        minority_counts = generator.integers(0, 11, item_count)
        return minority_counts, 0.05 * minority_counts + generator.normal(0, 0.2, item_count)

    true_correlation = spearmanr(*sample_items(200_000)).statistic
    columns = {"item_id": range(25), "target": "a", "label": "a", "between": "methods"}
    is_covered = []
    for _ in range(200):
        minority_counts, disagreement = sample_items(25)
        cases = pd.DataFrame(columns | {"n_a": 20 - minority_counts, "n_b": minority_counts})
        agreement = cases.assign(rank_correlation=1 - disagreement)
        explanations = replace(four_run_explanations, cases=cases)
        estimate = correlate_with_disagreement(explanations, agreement)
        expected = spearmanr(minority_counts, disagreement).statistic
        assert estimate.correlation == pytest.approx(expected)
        is_covered.append(estimate.low < true_correlation < estimate.high)
    assert 0.92 <= np.mean(is_covered) < 1


@pytest.mark.filterwarnings("error:Glyph")
def test_figures_draw_special_characters_verbatim(get_run_directory, tmp_path, figure_texts):
    item_id = "../$\\frac$ id"
    text = r"$x^$ \emph{a} <script> 50% & _ 😀 你好 مرحبا " + "a" * 40 + " " + "สวัสดี" * 9
    row = CORPUS.items[CORPUS.items["split"] == "train"][:1].assign(item_id=item_id, text=text)
    explanations = explain_example([get_run_directory()], [item_id], pd.concat([CORPUS.items, row]))
    draw_figures("$5 and $6", explanations, tmp_path / "figures", worker_count=1)

    (item_directory,) = (tmp_path / "figures").iterdir()
    stems = [f"tiny_multi_perspective_0_{method}" for method in DEFAULT_METHODS]
    stems += ["sheet", "sheet_entropy"]
    expected_names = {f"{stem}.{suffix}" for stem in stems for suffix in ("png", "pdf")}
    assert {path.name for path in item_directory.iterdir()} == expected_names
    drawn_texts = set().union(*figure_texts.values())
    assert {"$", "script", "&", "😀"} <= drawn_texts
    assert max(len(text) for text in drawn_texts if "‹U+E" in text or "ส" in text) < 32
    assert {"你", "‹U+4F60›"} & drawn_texts
    assert any(text.startswith(f"$5 and $6, item {item_id}") for text in drawn_texts)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "methods", [*([method] for method in DEFAULT_METHODS), ["attention", "lime"]], ids="+".join
)
def test_any_subset_of_methods_gives_tables_figures_and_trust_report(
    get_run_directory, four_run_explanations, tmp_path, figure_texts, methods
):
    explanations = explain_example([get_run_directory()], items=1, methods=methods)
    report = write_all_outputs(explanations, tmp_path)

    assert explanations.methods == methods
    for name in TABLE_NAMES:
        expected_columns = list(getattr(four_run_explanations, name))
        assert list(read_parquet(tmp_path / f"{name}.parquet")) == expected_columns
    has_entropy_scores = methods != ["attention"]
    expected_stems = {"sheet", *(f"tiny_multi_perspective_0_{method}" for method in methods)}
    if has_entropy_scores:
        expected_stems.add("sheet_entropy")
    assert set(figure_texts) == expected_stems
    assert ("has no sign" in join_texts(figure_texts["sheet"])) == ("attention" in methods)
    for stem, texts in figure_texts.items():
        shows_lime = "lime" in methods and stem.endswith(("lime", "sheet", "sheet_entropy"))
        assert (LIME_CAVEAT in join_texts(texts)) == shows_lime

    assert all(f"| {method} " in report for method in methods)
    assert ("## The predicted entropy" in report) == has_entropy_scores
    assert ("Agreement between methods" in report) == (len(methods) > 1)
    assert ("needs two or more methods" in report) == (len(methods) == 1)
    assert (LIME_CAVEAT in report) == ("lime" in methods)
    assert "nan" not in report.split()


def test_single_method_has_the_default_scores_and_is_compared_between_runs(
    four_run_directories, four_run_explanations, tmp_path
):
    explanations = explain_example(four_run_directories, select="people_split", methods=["lig"])
    expected = four_run_explanations.attributions.query("method == 'lig'").reset_index(drop=True)
    pd.testing.assert_frame_equal(explanations.attributions, expected)
    write_trust_report("example", explanations, tmp_path)
    assert set(read_parquet(tmp_path / "agreement.parquet")["between"]) == {"modes", "seeds"}
    assert "between seeds minus that between modes" in (tmp_path / "trust.md").read_text()


def compute_word_lengths(context, scale):
    return Attribution(scale * np.array([[len(word) for word in context.text.words]], dtype=float))


def test_new_explainer_needs_only_a_function_and_a_registry_entry(
    get_run_directory, tmp_path, monkeypatch, figure_texts
):
    compute = f"{__name__}:compute_word_lengths"
    spec = ExplainerSpec("length", "Word Length", compute, ("shap_evaluations",), is_signed=False)
    monkeypatch.setitem(EXPLAINERS, spec.name, spec)
    explanations = explain_example(
        [get_run_directory()], items=1, methods=["lig", "length"], shap_evaluations=10
    )
    report = write_all_outputs(explanations, tmp_path)

    rows = explanations.attributions.query("method == 'length'")
    assert rows["score"].tolist() == [10 * len(word) for word in rows["word"]]
    (pair,) = read_parquet(tmp_path / "agreement.parquet").itertuples()
    assert np.isnan(pair.sign_agreement) and not np.isnan(pair.feature_agreement)
    assert "| length " in report
    assert "Word Length: P(" in join_texts(figure_texts["tiny_multi_perspective_0_length"])
    assert "Word Length, in purple, has no sign" in join_texts(figure_texts["sheet"])
