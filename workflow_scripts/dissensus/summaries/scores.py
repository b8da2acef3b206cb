"""ROUGE, BERTScore, BLEU and compression of each summary, with its source as the reference."""

from collections import defaultdict
from pathlib import Path

import pandas as pd
import regex
import torch
from rouge_score.rouge_scorer import RougeScorer
from rouge_score.scoring import fmeasure
from sacrebleu import sentence_bleu

from dissensus.summaries.bertscore import compute_bert_scores

ROUGE_TYPES = ["rouge1", "rouge2", "rougeL"]
SCORE_COLUMNS = [
    f"{metric}_{statistic}"
    for metric in [*ROUGE_TYPES, "bertscore"]
    for statistic in ("precision", "recall", "f1")
]


class _UnicodeWordTokenizer:
    """Equals rouge-score's tokenizer on ASCII text, and keeps the other letters, which it drops."""

    def tokenize(self, text: str) -> list[str]:
        # `re` would split a word at its combining marks.
        return list(regex.findall(r"[^\W_]+", text.lower()))


def compute_rouge_l(summary: str, source: str) -> tuple[float, float, float]:
    """Return precision, recall and F1 of the longest common subsequence of words.

    rouge-score fills the dynamic-programming table cell by cell, which takes seconds for a long
    source. Here a row is one bit vector, with a zero wherever the subsequence length increases.
    """
    summary_words, source_words = map(_UnicodeWordTokenizer().tokenize, (summary, source))
    position_masks: dict[str, int] = defaultdict(int)
    for position, word in enumerate(summary_words):
        position_masks[word] |= 1 << position
    row = all_ones = (1 << len(summary_words)) - 1
    for word in source_words:
        matches = row & position_masks[word]
        row = ((row + matches) | (row - matches)) & all_ones
    common_length = len(summary_words) - row.bit_count()
    precision = common_length / max(len(summary_words), 1)
    recall = common_length / max(len(source_words), 1)
    return precision, recall, fmeasure(precision, recall)


def score_summaries(
    items: pd.DataFrame,
    summaries: pd.DataFrame,
    scorer_directory: Path,
    scorer_layer: int | None,
    device: torch.device,
) -> pd.DataFrame:
    """Return `summaries` with `SCORE_COLUMNS`, `bleu` and `compression`, and without `summary`."""
    sources = items.set_index("item_id")["text"].loc[summaries["item_id"]]
    pairs = list(zip(summaries["summary"], sources, strict=True))
    bert_scores = compute_bert_scores(pairs, scorer_directory, scorer_layer, device)
    rouge_scorer = RougeScorer(["rouge1", "rouge2"], tokenizer=_UnicodeWordTokenizer())
    rows = []
    for (summary, source), bert_score in zip(pairs, bert_scores, strict=True):
        rouge = rouge_scorer.score(source, summary) | {"rougeL": compute_rouge_l(summary, source)}
        bleu = sentence_bleu(summary, [source]).score / 100
        rows.append([*(value for name in ROUGE_TYPES for value in rouge[name]), *bert_score, bleu])
    scores = pd.DataFrame(rows, summaries.index, [*SCORE_COLUMNS, "bleu"], dtype="float64")
    scores["compression"] = summaries["summary_tokens"] / summaries["source_tokens"]
    return summaries.drop(columns="summary").join(scores)
