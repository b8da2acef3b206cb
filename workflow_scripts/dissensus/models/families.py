"""Adapting a pretrained model to classification, and refusing one that cannot be trained."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from transformers import (
    MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING,
    PretrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from dissensus.errors import UserError
from dissensus.models.embeddings import use_compact_embedding
from dissensus.models.forward import compute_logits
from dissensus.models.heads import is_decoder
from dissensus.models.inputs import Tokens

# Their classifier shares the module `head` with their masked language model, as BERT's its pooler.
PRETRAINED_HEAD_FAMILIES = ("modernbert",)
PRETRAINED_HEAD_KEY = "has_pretrained_head"  # in a model's config
REMEDY = "Use an encoder such as BERT, or a decoder-only text model."


def check_family(checkpoint: str, config: PretrainedConfig) -> None:
    """Raise `UserError` for a type of model that is known to be unusable."""
    if (
        type(config) not in MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING
        or config.is_encoder_decoder
        or config.get_text_config() is not config  # multimodal
        or config.model_type == "xlnet"  # its head reads the last position, so it pads on the left
    ):
        raise UserError(
            f"The model {checkpoint} is of the type {config.model_type}, which is not supported. "
            f"{REMEDY}"
        )


def prepare_encoder(
    checkpoint: str, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase
) -> None:
    """Adapt `model` and `tokenizer` in place, so that they can take a classification head."""
    if is_decoder(model.config):
        _prepare_decoder(model, tokenizer)
    if model.config.model_type == "big_bird":
        # Its sparse attention fails in bfloat16, and the first short input disables it for good.
        model.config.attention_type = "original_full"
    if getattr(model.config, "pad_token_id", None) is None:
        raise UserError(f"The model {checkpoint} has no padding token. Use another model.")


def _prepare_decoder(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
    """End every input with an EOS token that differs from padding, for the head to read."""
    tokenizer.add_bos_token = tokenizer("a").input_ids[:1] == [tokenizer.bos_token_id]
    tokenizer.add_eos_token = True
    if tokenizer.pad_token_id in (None, tokenizer.eos_token_id):
        tokenizer.add_special_tokens({"pad_token": "<|padding|>"})
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(len(tokenizer))
    tokenizer.padding_side = "right"
    model.config.pad_token_id, model.config.use_cache = tokenizer.pad_token_id, False


@contextmanager
def refuse_model_on_error(checkpoint: str) -> Iterator[None]:
    """Convert a failure of a model's own code, which can be of any type, to `UserError`."""
    try:
        yield
    except (UserError, OSError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise UserError(f"The model {checkpoint} fails a trial step ({cause}). {REMEDY}") from None


def run_trial_step(classifier: PreTrainedModel, inputs: list[Tokens]) -> None:
    """Run a forward and a backward pass as training does, with no gradients for the layers."""
    classifier.train().requires_grad_(False)
    with use_compact_embedding(classifier, inputs):
        logits = compute_logits(classifier, inputs)
        logits.sum().backward()
    if not np.isfinite(logits.detach().numpy()).all():
        raise FloatingPointError("the logits are not finite")
