"""The Python interface to a trained model."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import batched, chain
from pathlib import Path

import numpy as np
import pandas as pd

from dissensus.config import DeviceChoice
from dissensus.errors import UserError, format_value
from dissensus.io.text_normalization import normalize_key
from dissensus.models.gpu_support import select_device
from dissensus.models.inputs import TOKENIZATION_CHUNK_SIZE, Tokens, count_separator_tokens
from dissensus.models.readability import find_unreadable_items
from dissensus.predict.bundle import read_bundle, select_threshold, warn_about_collapsed_seeds
from dissensus.predict.schema import Bundle
from dissensus.predict.seed_predictor import SeedPredictor
from dissensus.registries.modes import MODES
from dissensus.scoring.acceptance import compute_label_confidence
from dissensus.scoring.calibration import combine_seeds
from dissensus.tasks import build_task

log = logging.getLogger(__name__)

INPUT_COLUMNS = ["text", "context", "prefix"]


@dataclass(frozen=True)
class Item:
    text: str
    context: str = ""
    prefix: str = ""


@dataclass(frozen=True)
class Prediction:
    label: str  # for a multi-label task, the classes joined by |
    distribution: dict[str, float]  # calibrated: the expected fraction of votes for each class
    split: float  # the probability that two annotators give different labels
    spread: float | None  # the largest standard deviation over seeds; None with one seed
    cut: bool  # whether the input reached the model's maximum length, and so may be truncated
    confidence: float  # the calibrated probability of `label`
    unreadable: bool  # whether the tokenizer has no tokens for much of the text
    expected_rating: float | None  # None unless the task is ordinal
    accepted: bool | None  # None without `min_precision`


class Predictor:
    def __init__(
        self,
        run: str | Path | Bundle,
        device: DeviceChoice = "auto",
        bf16: bool = False,
        min_precision: float | None = None,
    ) -> None:
        """Load `run`: one seed's directory, a mode's directory for all its seeds, or an export."""
        self._bundle = bundle = run if isinstance(run, Bundle) else read_bundle(Path(run))
        self._mode = mode = bundle.origin["mode"]
        if mode not in MODES:
            raise UserError(f"The model has the unknown mode {mode!r}. Upgrade Dissensus.")
        warn_about_collapsed_seeds(bundle)
        if bundle.columns.summarized:
            log.warning("This model was trained on summaries. Summarize long texts first.")
        self._threshold = None if min_precision is None else select_threshold(bundle, min_precision)

        torch_device = select_device(device)
        self.classes, self.annotators = bundle.classes, bundle.annotators
        self._task = build_task(bundle.classes, bundle.task_kind)
        self._seeds = [
            SeedPredictor(seed, MODES[mode], self._task, torch_device, bf16)
            for seed in bundle.seeds
        ]
        self._head_names = list(chain(*self._seeds[0].head_names))
        self._has_warned = False
        self._classifier = self._seeds[0].classifiers[0]  # all have the same tokenizer

    def predict(self, items: Iterable[str | Item]) -> Iterator[Prediction]:
        """Yield a prediction for each of `items` in order, consuming a few thousand at a time."""
        # Not in the generator, which would raise only on iteration.
        if isinstance(items, str | Item | pd.DataFrame):
            raise TypeError("predict takes a list of texts or Items, such as [text].")
        return self._iter_predictions(map(_convert_to_row, items))

    def predict_table(self, items: pd.DataFrame) -> pd.DataFrame:
        """Predict each row of the columns `text`, `context` and `prefix`, keeping the index.

        Return the output columns of `dissensus predict`, from `predicted` on.
        """
        input_indices, inputs, input_flags = self._tokenize_unique_items(items)
        seeds = [seed.predict_items(inputs) for seed in self._seeds]
        seed_probabilities = [seed.probabilities for seed in seeds]
        probabilities, labels = combine_seeds(
            self._task, self._mode, seed_probabilities, [seed.labels for seed in seeds]
        )
        table = self._build_table(probabilities, labels)
        table["split"] = np.mean([seed.disagreement for seed in seeds], axis=0)
        if len(seeds) > 1:
            table["spread"] = np.std(seed_probabilities, axis=0, ddof=1).max(axis=1)
        table = table.join(input_flags)
        table["confidence"] = compute_label_confidence(self._task, probabilities, labels)
        if self._threshold is not None:
            table["accepted"] = (table["confidence"] >= self._threshold) & ~table["unreadable"]
        return table.iloc[input_indices].set_axis(items.index)

    def predict_per_annotator(self, items: pd.DataFrame) -> pd.DataFrame:
        """Return a row for each row of `items` and each of its annotators, repeating the index.

        The optional column `annotators` has lists of ids or pseudonyms. The default is everyone.
        """
        panels: Sequence[Sequence[str]] = items.get("annotators", [self.annotators] * len(items))
        row_indices = np.repeat(np.arange(len(items)), list(map(len, panels)))
        names = pd.Series(chain.from_iterable(panels), dtype="str")
        keys = {name: normalize_key(name) for name in names.unique()}
        # The default panel holds pseudonyms, and one may equal another annotator's id.
        known_ids = self._bundle.pseudonyms if "annotators" in items else {}
        pseudonyms = names.map({name: known_ids.get(key, key) for name, key in keys.items()})
        input_indices, inputs, input_flags = self._tokenize_unique_items(items)
        input_indices = input_indices[row_indices]
        seeds = [seed.predict_votes(inputs, input_indices, pseudonyms) for seed in self._seeds]
        probabilities = np.mean(seeds, axis=0)
        table = self._build_table(probabilities, self._task.decode_labels(probabilities))
        table.insert(0, "annotator", names)
        table["has_annotator_model"] = pseudonyms.isin(self._head_names)
        if not table["has_annotator_model"].all():
            self._warn_about_unknown_annotator(names[~table["has_annotator_model"]].iloc[0])
        table = table.join(input_flags.iloc[input_indices].reset_index(drop=True))
        return table.set_axis(items.index[row_indices])

    def _warn_about_unknown_annotator(self, name: str) -> None:
        if self._has_warned:
            return
        self._has_warned = True
        message = f"Annotators without a model, such as {name!r}, get the population's prediction."
        if not self._head_names:
            message = f"The mode {self._mode} models no annotator, so all get the same prediction."
        elif not self._bundle.pseudonyms:
            message += " An export knows only pseudonyms: use those, or pass --pseudonyms."
        log.warning(message)

    def _tokenize_unique_items(
        self, items: pd.DataFrame
    ) -> tuple[np.ndarray, list[Tokens], pd.DataFrame]:
        """Return each row's index into the distinct inputs, those inputs, and their flags."""
        # Duplicates are common: a file of votes repeats each text for each vote.
        input_indices, unique_rows = pd.MultiIndex.from_frame(items[INPUT_COLUMNS]).factorize()
        unique_items = unique_rows.to_frame(index=False, name=INPUT_COLUMNS)
        inputs, tokenizer = (
            self._classifier.tokenize_items(unique_items),
            self._classifier.tokenizer,
        )
        # A context is dropped if the separator tokens before it do not fit.
        has_context = unique_items["context"].to_numpy() != ""
        separator_counts = np.where(has_context, count_separator_tokens(tokenizer), 0)
        lengths = np.array([len(tokens) for tokens in inputs])
        flags = {
            "cut": lengths + separator_counts >= tokenizer.model_max_length,
            "unreadable": find_unreadable_items(tokenizer, unique_items),
        }
        return input_indices, inputs, pd.DataFrame(flags)

    def _build_table(self, probabilities: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
        columns = {"predicted": pd.Series(self._task.format_labels(labels), dtype="str")}
        columns |= {f"p_{name}": probabilities[:, i] for i, name in enumerate(self.classes)}
        return pd.DataFrame(columns | self._task.compute_summary_columns(probabilities))

    def _iter_predictions(self, rows: Iterator[list[str]]) -> Iterator[Prediction]:
        for chunk in batched(rows, TOKENIZATION_CHUNK_SIZE):
            table = self.predict_table(pd.DataFrame(chunk, columns=INPUT_COLUMNS))
            for row in table.to_dict("records"):
                row["label"] = row["predicted"]
                row["distribution"] = {name: row[f"p_{name}"] for name in self.classes}
                yield Prediction(*(row.get(field.name) for field in fields(Prediction)))


def _convert_to_row(item: str | Item) -> list[str]:
    """Return the values of `INPUT_COLUMNS`, stripped as the cells of a file are."""
    row = [item.text, item.context, item.prefix] if isinstance(item, Item) else [item, "", ""]
    if not all(isinstance(value, str) for value in row):
        raise TypeError(
            f"Expected a string or an Item of strings; got {format_value(item)}. "
            "Drop or fill missing values."
        )
    return [value.strip() for value in row]
