"""Explanations: Dissensus beside stock calls of captum, lime and shap, on one trained run.

    python benchmarks/explanations.py results-convabuse/runs/convabuse/minilm/multi_perspective/0

The items are the run's least confident test items. Both sides explain one class, delete masked
words, and use the same precision and thread count. The stock side predicts in padded batches of 64,
and then again with the samples sorted by length. Dissensus runs with the stock call's samples, and
with its defaults, in which LIME samples differently from the lime package. Its LIG and conductance
share their passes, and so one row of timings. Imports are not timed.

A distance is relative: the norm of the difference over the norm of the stock call's scores.
An error is the same distance from that side's result with many samples or steps.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import batched, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from captum.attr import LayerConductance, LayerIntegratedGradients
from lime.lime_text import LimeTextExplainer
from shap import PartitionExplainer, maskers
from transformers import AutoModelForSequenceClassification, PreTrainedModel

from dissensus.config import ExplanationConfig
from dissensus.explain import shap
from dissensus.explain.conductance import compute_conductance
from dissensus.explain.context import ExplanationContext
from dissensus.explain.faithfulness import compute_faithfulness
from dissensus.explain.lig import compute_integrated_gradients
from dissensus.explain.lime import compute_kernel_weights, compute_lime, fit_coefficients
from dissensus.explain.run import get_baseline_token_id
from dissensus.explain.selection import select_items
from dissensus.explain.words import tokenize_by_word
from dissensus.io.paths import RunPaths
from dissensus.io.storage import read_parquet
from dissensus.models.devices import get_device_name, has_bf16, lease_device
from dissensus.models.transformer import TransformerClassifier
from dissensus.scoring.runs import load_predictions, select_held_out_splits
from dissensus.tasks import build_task
from dissensus.tasks.votes import get_class_names

STOCK_BATCH_SIZE = 64
DEFAULT_CONFIG = ExplanationConfig()

type ComputeScores = Callable[[], np.ndarray]


class MethodVariants(NamedTuple):
    stock: ComputeScores
    same_samples: ComputeScores
    default: ComputeScores
    converged: ComputeScores  # with many samples or steps
    stock_converged: ComputeScores


class StockExplainers:
    """The libraries as their tutorials call them, on the words of `context`."""

    def __init__(self, context: ExplanationContext, model: PreTrainedModel) -> None:
        self.context, self.model = context, model
        # Indices replace the words, so that a perturbed text maps back to the two segments.
        self.index_text = " ".join(map(str, range(context.word_count)))
        self.sorts_by_length = False
        self.evaluated_masks: list[np.ndarray] = []

    def compute_lime(self, sample_count: int = 5000, seed: int = 0) -> np.ndarray:
        self.evaluated_masks.clear()
        explainer = LimeTextExplainer(
            bow=False, mask_string="", feature_selection="none", random_state=seed
        )
        class_index = self.context.class_index
        explanation = explainer.explain_instance(
            self.index_text, self._predict_texts, [class_index], num_samples=sample_count
        )
        return np.array([weight for _, weight in sorted(explanation.as_map()[class_index])])

    def compute_shap(self, max_evaluations: int = 500) -> np.ndarray:
        clustering = shap.cluster_words(self.context.text.words)
        masker = maskers.Text(r"\s+", mask_token="_")
        masker.clustering = lambda _: clustering

        def predict_class(texts: list[str]) -> np.ndarray:
            probabilities = self._predict_texts([text.replace("_", " ") for text in texts])
            return probabilities[:, self.context.class_index]

        np.random.seed(0)
        return PartitionExplainer(predict_class, masker)(
            [self.index_text], max_evals=max_evaluations, batch_size=shap.BATCH_SIZE, silent=True
        ).values[0]

    def compute_lig(self) -> np.ndarray:
        embedding = self.model.get_input_embeddings()
        explainer = LayerIntegratedGradients(self._predict_tensors, embedding)
        return self._attribute_words(explainer, *self._get_endpoint_ids())

    def compute_conductance(self) -> np.ndarray:
        endpoints = list(map(self.model.get_input_embeddings(), self._get_endpoint_ids()))
        layer_scores = [
            self._attribute_words(LayerConductance(self._predict_tensors, layer), *endpoints)
            for layer in self.model.base_model.encoder.layer
        ]
        return np.mean(layer_scores, axis=0)

    @torch.no_grad()
    def _predict_texts(self, index_texts: list[str]) -> np.ndarray:
        """Return (texts, classes) probabilities for perturbations of `index_text`."""
        rows = [[int(index) for index in text.split()] for text in index_texts]
        self.evaluated_masks += [np.isin(range(self.context.word_count), row) for row in rows]
        order = np.argsort(list(map(len, rows))) if self.sorts_by_length else np.arange(len(rows))
        tokenizer, probabilities = self.context.classifiers[0].tokenizer, []
        for row_indices in batched(order, STOCK_BATCH_SIZE):
            segments = [[self._join_words(rows[i], is_context=False) for i in row_indices]]
            if "context" in self.context.text.parts:
                segments.append([self._join_words(rows[i], is_context=True) for i in row_indices])
            batch = tokenizer(*segments, padding=True, return_tensors="pt")
            with torch.autocast(self.model.device.type, torch.bfloat16, self.context.bf16):
                logits = self.model(**batch.to(self.model.device)).logits
            probabilities.append(logits.float().softmax(dim=1).cpu().numpy())
        return np.concatenate(probabilities)[np.argsort(order)]

    def _join_words(self, word_indices: list[int], is_context: bool) -> str:
        words, parts = self.context.text.words, self.context.text.parts
        return " ".join(words[i] for i in word_indices if (parts[i] == "context") == is_context)

    def _predict_tensors(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return the probabilities for a batch of either token ids or word embeddings."""
        token_types = torch.tensor(self.context.text.tokens.types, device=inputs.device).long()
        batch = {
            "inputs_embeds" if inputs.is_floating_point() else "input_ids": inputs,
            "token_type_ids": token_types.expand(len(inputs), -1),
        }
        return self.model(**batch).logits.softmax(dim=1)

    def _get_endpoint_ids(self) -> list[torch.Tensor]:
        """Return the (1, tokens) ids of the input and of the baseline."""
        endpoints = self.context.get_token_ids(), self.context.get_token_ids(baseline=True)
        return [torch.tensor(ids[None], device=self.model.device).long() for ids in endpoints]

    def _attribute_words(
        self, explainer, inputs: torch.Tensor, baseline: torch.Tensor
    ) -> np.ndarray:
        batch_size = max(2, self.context.gradient_batch_size)
        scores = explainer.attribute(
            inputs, baseline, self.context.class_index, n_steps=50, internal_batch_size=batch_size
        )
        return self.context.text.sum_by_word(scores[0].sum(-1).detach().cpu().numpy())[:-1]


def build_variants(
    context: ExplanationContext, stock: StockExplainers
) -> dict[str, MethodVariants]:
    def bind_explainer(compute, *arguments, shared_context=None) -> ComputeScores:
        # `replace` gives a context with empty caches.
        return lambda: compute(shared_context or replace(context), *arguments).scores[0]

    def fit_lime_to_stock_samples() -> np.ndarray:
        masks = np.array(stock.evaluated_masks)
        values = replace(context).evaluate_masks(masks)
        return fit_coefficients(masks, values, compute_kernel_weights(masks.mean(axis=1)))[0]

    # Conductance runs first and is charged for the passes that LIG reuses. With many steps both
    # sides give the same integrals, as the tests show, so one converged result serves for both.
    bind_same, bind_default, bind_converged = (
        partial(bind_explainer, shared_context=replace(context)) for _ in range(3)
    )
    converged_conductance = bind_converged(compute_conductance, 400)
    converged_lig = bind_converged(compute_integrated_gradients, (400,))
    return {
        "lime": MethodVariants(
            stock.compute_lime,
            fit_lime_to_stock_samples,
            bind_explainer(compute_lime, DEFAULT_CONFIG.lime_samples),
            bind_explainer(compute_lime, 20_000),
            partial(stock.compute_lime, 20_000, seed=1),
        ),
        "shap": MethodVariants(
            stock.compute_shap,
            bind_explainer(shap.compute_shap, 500),
            bind_explainer(shap.compute_shap, DEFAULT_CONFIG.shap_evaluations),
            bind_explainer(shap.compute_shap, 4000),
            partial(stock.compute_shap, 4000),
        ),
        "conductance": MethodVariants(
            stock.compute_conductance,
            bind_same(compute_conductance),
            bind_default(compute_conductance),
            converged_conductance,
            converged_conductance,
        ),
        "lig": MethodVariants(
            stock.compute_lig,
            bind_same(compute_integrated_gradients, (50,)),
            bind_default(compute_integrated_gradients),
            converged_lig,
            converged_lig,
        ),
    }


def time_call(compute_scores: ComputeScores) -> tuple[np.ndarray, float]:
    start_time = time.perf_counter()
    return compute_scores(), time.perf_counter() - start_time


def compute_relative_distance(scores: np.ndarray, reference: np.ndarray) -> float:
    return float(np.linalg.norm(scores - reference) / np.linalg.norm(reference))


def benchmark_item(
    context: ExplanationContext, stock: StockExplainers, measures_fidelity: bool
) -> pd.DataFrame:
    """Return a row per method. The columns whose names end in " s" are in seconds."""
    rows = {}
    for method, variants in build_variants(context, stock).items():
        row = rows[method] = {}
        stock.sorts_by_length = False
        stock_scores, row["stock s"] = time_call(variants.stock)
        stock.sorts_by_length = True
        _, row["sorted s"] = time_call(variants.stock)
        same_sample_scores, row["same samples s"] = time_call(variants.same_samples)
        default_scores, row["default s"] = time_call(variants.default)
        row["same: distance"] = compute_relative_distance(same_sample_scores, stock_scores)
        row["default: distance"] = compute_relative_distance(default_scores, stock_scores)
        if measures_fidelity:
            row["default error"] = compute_relative_distance(default_scores, variants.converged())
            row["stock error"] = compute_relative_distance(stock_scores, variants.stock_converged())
            for side, scores in (("default", default_scores), ("stock", stock_scores)):
                faithfulness = compute_faithfulness(context, scores[None], 0)
                row[f"{side} comprehensiveness"] = faithfulness["comprehensiveness"]
    return pd.DataFrame(rows).T


def summarize_timings(seconds: pd.DataFrame) -> pd.DataFrame:
    """Merge the rows of the gradient methods, and add totals and speedups."""
    gradient_methods, dissensus_columns = ["conductance", "lig"], ["same samples s", "default s"]
    # On its own, either gradient method would need all of the shared passes.
    standalone = seconds.loc[gradient_methods]
    standalone[dissensus_columns] = standalone[dissensus_columns].sum().tolist()
    summary = seconds.rename(dict.fromkeys(gradient_methods, "conductance + lig"))
    summary = summary.groupby(level=0, sort=False).sum()
    summary.loc["all"] = summary.sum()
    summary = pd.concat([summary, standalone.rename("{} alone".format)])
    for baseline, variant in product(("stock", "sorted"), ("same samples", "default")):
        summary[f"{baseline} / {variant}"] = summary[f"{baseline} s"] / summary[f"{variant} s"]
    return summary


def load_items(run: RunPaths, item_count: int, word_count: int | None) -> pd.DataFrame:
    items = read_parquet(run.results.get_dataset(run.key.dataset).items)
    runs = [load_predictions(run.directory, select_held_out_splits(items))]
    config = ExplanationConfig(items=item_count)
    selected_items = select_items(runs, items.set_index("item_id"), config, [])
    if not word_count:
        return selected_items
    words = " ".join(items["text"][items["split"] == "test"]).split()
    texts = [" ".join(chunk) for chunk in batched(words, word_count)][:item_count]
    return selected_items.assign(text=texts, context="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path, help="a run of a BERT or RoBERTa model")
    parser.add_argument("--items", type=int, default=5)
    parser.add_argument("--words", type=int, help="join test texts into ones of this many words")
    parser.add_argument("--fidelity", action="store_true", help="takes several times as long")
    arguments = parser.parse_args()
    run = RunPaths(arguments.run)
    items = load_items(run, arguments.items, arguments.words)
    task = build_task(get_class_names(items))

    results = []
    with lease_device("auto", 4) as device:
        classifier = TransformerClassifier.load_frozen(run.weights, task, device)
        stock_model = AutoModelForSequenceClassification.from_pretrained(run.weights)
        stock_model.to(device).requires_grad_(False)
        tokenizer, bf16 = classifier.tokenizer, has_bf16(device)
        baseline_token_id = get_baseline_token_id(tokenizer)
        for text in tokenize_by_word(tokenizer, items, tokenizer.model_max_length):
            context = ExplanationContext([classifier], text, 0, False, baseline_token_id, bf16)
            stock = StockExplainers(context, stock_model)
            if not results:  # warm-up: shap compiles, and CUDA loads its kernels, on first use
                stock.compute_shap(20)
                shap.compute_shap(replace(context), 20)
                if device.type == "cuda":
                    benchmark_item(context, stock, measures_fidelity=False)
            results.append(benchmark_item(context, stock, arguments.fidelity))
        precision = "bf16" if bf16 else "fp32"
        print(f"{get_device_name(device)}, {torch.get_num_threads()} threads, {precision}")

    by_method = pd.concat(results).groupby(level=0, sort=False)
    seconds = by_method.sum().filter(regex=" s$")
    print(summarize_timings(seconds).round(2).to_string(), end="\n\n")
    print(by_method.mean().drop(columns=seconds.columns).round(4).to_string())


if __name__ == "__main__":
    main()
