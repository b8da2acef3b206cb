"""Finding the texts, and refusing the datasets, that a model's vocabulary cannot represent."""

import logging
from itertools import batched

import numpy as np
import pandas as pd
from transformers import PreTrainedTokenizerBase

from dissensus.errors import UserError, format_value
from dissensus.models.emoji_names import disable_emoji_names
from dissensus.models.inputs import TOKENIZATION_CHUNK_SIZE, replace_emoji
from dissensus.models.proposal import BYTE_LEVEL_MODEL, MULTILINGUAL_MODEL

log = logging.getLogger(__name__)

# Of one text's characters. A share of tokens would not do: one can cover a whole Thai sentence.
MAX_UNKNOWN_CHARACTER_SHARE = 0.25
MAX_UNREADABLE_ITEM_SHARE = 0.2
# Of a dataset's tokens without emoji names, which supplement a text but do not replace a model.
MAX_UNKNOWN_TOKEN_SHARE = 0.5
MAX_MEASURED_TOKENS = 512
MAX_MEASURED_ITEMS = 5000


def find_unreadable_items(tokenizer: PreTrainedTokenizerBase, items: pd.DataFrame) -> np.ndarray:
    """Return a mask of the rows whose `text` has no tokens, or too many unknown characters."""
    _, _, unknown_lengths, lengths = _count_unknown(tokenizer, items["text"])
    return np.asarray((unknown_lengths > MAX_UNKNOWN_CHARACTER_SHARE * lengths) | (lengths == 0))


def check_readability(
    tokenizer: PreTrainedTokenizerBase, items: pd.DataFrame, dataset: str, model: str
) -> None:
    """Raise `UserError` if the model cannot read the dataset. Warn about a few unreadable items."""
    sample = items.sample(min(len(items), MAX_MEASURED_ITEMS), random_state=0)
    is_unreadable = find_unreadable_items(tokenizer, sample)
    with disable_emoji_names(tokenizer):
        unknown_count, token_count, _, _ = _count_unknown(tokenizer, sample["text"]).sum(axis=1)
    item_share, token_share = is_unreadable.mean(), unknown_count / max(token_count, 1)
    remedy = (
        f"In `study.models`, {MULTILINGUAL_MODEL} reads about 50 languages and the common emoji, "
        f"and {BYTE_LEVEL_MODEL} has tokens for every character."
    )
    findings = []
    if item_share:
        example = format_value(sample["text"][is_unreadable].iloc[0], 30)
        findings.append(f"{item_share:.1%} of the texts are unreadable, such as {example}")
    model, dataset = format_value(model), format_value(dataset)
    if item_share > MAX_UNREADABLE_ITEM_SHARE or token_share > MAX_UNKNOWN_TOKEN_SHARE:
        causes = ", and ".join([f"{token_share:.0%} of the tokens are unknown", *findings])
        raise UserError(f"The model {model} cannot read the dataset {dataset}: {causes}. {remedy}")
    if findings:
        log.warning("For the model %s, %s. %s", model, findings[0], remedy)


def _count_unknown(tokenizer: PreTrainedTokenizerBase, texts: pd.Series) -> np.ndarray:
    """Return a (4, texts) array: unknown and all tokens, then unknown and all characters.

    A Python tokenizer has no offsets, so each of its tokens counts as one character.
    """
    unknown_id, counts = tokenizer.unk_token_id, []
    for chunk in batched(texts, TOKENIZATION_CHUNK_SIZE):
        batch = tokenizer(
            replace_emoji(tokenizer, chunk),
            add_special_tokens=False,
            truncation=True,
            max_length=MAX_MEASURED_TOKENS,
        )
        for index, ids in enumerate(batch["input_ids"]):
            unknown_count = unknown_length = ids.count(unknown_id)
            length = len(ids)
            if unknown_count and batch.encodings:
                # A set, since the tokens of an emoji's name have the same offsets.
                spans = set(zip(batch.encodings[index].offsets, ids, strict=True))
                length = sum(end - start for start, end in {span for span, _ in spans})
                unknown_length = sum(end - start for (start, end), i in spans if i == unknown_id)
            counts.append((unknown_count, len(ids), unknown_length, length))
    return np.array(counts).reshape(-1, 4).T
