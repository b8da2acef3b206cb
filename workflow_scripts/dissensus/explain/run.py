"""Explaining the selected items of one dataset under each selected run."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import PreTrainedTokenizerBase

from dissensus.config import ExplanationConfig
from dissensus.errors import UserError, format_values
from dissensus.explain.context import ExplanationContext, predict_ensemble_mean
from dissensus.explain.methods import drop_failing_methods, iter_table_chunks
from dissensus.explain.selection import select_items, select_runs
from dissensus.explain.tables import RUN_COLUMNS, Explanations
from dissensus.explain.words import WORD_PATTERN, TokenizedText, tokenize_by_word
from dissensus.io.paths import RunPaths
from dissensus.io.run_records import read_run_record
from dissensus.models.devices import has_bf16
from dissensus.models.packing import can_pack
from dissensus.models.pretrained import list_model_directories
from dissensus.models.transformer import TransformerClassifier
from dissensus.scoring.runs import load_predictions, select_held_out_splits
from dissensus.tasks import TaskSpec, build_task
from dissensus.tasks.votes import get_class_names

log = logging.getLogger(__name__)

PROBE_ITEM = pd.DataFrame({"prefix": "", "text": ["a text"], "context": ""})


def explain_runs(
    run_directories: Sequence[Path],
    items: pd.DataFrame,
    config: ExplanationConfig,
    item_ids: Sequence[str],
    device: torch.device,
) -> Explanations:
    """Select runs and items, and explain each pair with each of `config.methods`.

    `items` is the dataset's items table, with summaries in `text` if the runs trained on them.
    """
    task_kind = read_run_record(RunPaths(run_directories[0]).record)["settings"]["task_kind"]
    splits = select_held_out_splits(items, task_kind)
    runs = select_runs([load_predictions(path, splits) for path in run_directories], config)
    class_names = get_class_names(items)
    task = build_task(class_names, task_kind)
    items = items.set_index("item_id")

    @lru_cache(maxsize=1)  # the models of all runs may not fit in memory together
    def load_classifiers(run_directory: Path) -> list[TransformerClassifier]:
        directories = list_model_directories(RunPaths(run_directory).weights)
        return [TransformerClassifier.load_frozen(path, task, device) for path in directories]

    tokenizer = load_classifiers(runs[0].directory)[0].tokenizer  # the same for all runs
    texts = _tokenize_items(tokenizer, select_items(runs, items, config, item_ids))
    baseline_token_id = get_baseline_token_id(tokenizer)
    bf16 = config.precision == "auto" and has_bf16(device)
    classifiers = load_classifiers(runs[0].directory)
    if not can_pack(classifiers[0].module.config):  # the tests cover the packable families
        (text,) = tokenize_by_word(tokenizer, PROBE_ITEM, tokenizer.model_max_length)
        probe = ExplanationContext(classifiers, text, 0, False, baseline_token_id)
        config = drop_failing_methods(probe, config)

    # All runs explain the same target of an item, so that their explanations are comparable.
    inputs = [text.tokens for text in texts.values()]
    predictions = [predict_ensemble_mean(load_classifiers(run.directory), inputs) for run in runs]
    class_indices = task.select_explained_class(np.mean(predictions, axis=0)).tolist()
    count_columns = task.build_count_columns(task.get_counts(items.loc[list(texts)]))

    chunks = defaultdict(list)
    for run, run_predictions in zip(runs, predictions, strict=True):
        classifiers = load_classifiers(run.directory)
        run_key = {column: getattr(run.key, column) for column in RUN_COLUMNS}
        for index, (item_id, class_index) in enumerate(zip(texts, class_indices, strict=True)):
            target_names = _list_target_names(task, class_index, config.entropy)
            case_key = run_key | {"item_id": item_id}
            case = case_key | {"label": target_names[0], "collapsed": run.flags["collapsed"]}
            case |= {
                f"p_{name}": p for name, p in zip(class_names, run_predictions[index], strict=True)
            }
            case |= {column: counts[index] for column, counts in count_columns.items()}
            chunks["cases"].append(pd.DataFrame([case]))
            context = ExplanationContext(
                classifiers, texts[item_id], class_index, config.entropy, baseline_token_id, bf16
            )
            for table_name, columns in iter_table_chunks(context, target_names, config):
                chunks[table_name].append(pd.DataFrame(case_key | columns))
        log.info("Explained %s %s %d on %d items", *run_key.values(), len(texts))

    tables = {name: pd.concat(frames, ignore_index=True) for name, frames in chunks.items()}
    tables.setdefault("layers", _build_empty_layer_table(tables["attributions"]))
    top_k = _compute_top_k(items, tokenizer.model_max_length)
    return Explanations(**tables, top_k=top_k, task_kind=task_kind)


def get_baseline_token_id(tokenizer: PreTrainedTokenizerBase) -> int:
    """Return the id of the mask token, or of the padding token if there is no mask token."""
    has_mask_token = tokenizer.mask_token_id is not None
    return int(tokenizer.mask_token_id if has_mask_token else tokenizer.pad_token_id)


def _tokenize_items(
    tokenizer: PreTrainedTokenizerBase, items: pd.DataFrame
) -> dict[str, TokenizedText]:
    """Return the tokenized texts by item id, without the items that have no words."""
    all_texts = tokenize_by_word(tokenizer, items, tokenizer.model_max_length)
    texts = {
        item_id: text for item_id, text in zip(items.index, all_texts, strict=True) if text.words
    }
    if not texts:
        raise UserError(
            "No selected item has any words after tokenization. Change `explain.select`."
        )
    if skipped_ids := [item_id for item_id in items.index if item_id not in texts]:
        log.warning(
            "Skipped items with no words after tokenization: %s", format_values(skipped_ids)
        )
    return texts


def _list_target_names(task: TaskSpec, class_index: int, explains_entropy: bool) -> list[str]:
    name, _ = task.get_explained_target(class_index)
    entropy_name = "entropy of the prediction" if "entropy" in task.class_names else "entropy"
    return [name, entropy_name] if explains_entropy else [name]


def _build_empty_layer_table(attributions: pd.DataFrame) -> pd.DataFrame:
    """Return `layers` with its columns and dtypes, for explainers that have no layer scores."""
    columns = [*RUN_COLUMNS, "item_id", "method", "target", "layer", "head", "position", "score"]
    return attributions.iloc[:0].assign(layer=0, head=0)[columns]


def _compute_top_k(items: pd.DataFrame, max_length: int) -> int:
    """Return a quarter of the test items' mean word count, and at least 1."""
    test_items = items[items["split"] == "test"]
    texts = test_items["prefix"] + " " + test_items["text"] + " " + test_items["context"]
    word_counts = [min(len(WORD_PATTERN.findall(text)), max_length) for text in texts]
    return max(1, round(np.mean(word_counts) / 4))
