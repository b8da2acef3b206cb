"""Downloading a pretrained model, and loading models and tokenizers offline."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import transformers
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForMaskedLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import cached_file

from dissensus.config import PretrainedKind
from dissensus.errors import UserError, format_values
from dissensus.io.atomic import write_atomically
from dissensus.io.storage import write_json
from dissensus.models import families
from dissensus.models.emoji_names import add_emoji_names
from dissensus.models.heads import set_label_names
from dissensus.models.inputs import encode_items
from dissensus.models.packing import can_pack
from dissensus.models.tokenizer_files import OFFLINE_OPTIONS, save_tokenizer
from dissensus.tasks import TaskSpec, build_task

log = logging.getLogger(__name__)

ORIGIN_FILE_NAME = "origin.json"
TRIAL_MAX_LENGTH = 16

# Otherwise every job logs the new classification head as missing weights.
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def fetch_pretrained(
    checkpoint: str, revision: str | None, output_directory: Path, kind: PretrainedKind = "encoder"
) -> int:
    """Save the tokenizer and the weights that `kind` needs. An encoder is saved without a head.

    Return the first version of the `fetch_model` stage whose output trains as this one does.
    """
    source_directory = Path(checkpoint)
    is_local = source_directory.is_dir()
    torch.manual_seed(0)  # a checkpoint without a pooler gets a random one
    try:
        if not is_local:
            # The hub's cache keeps each commit's files in a directory named after the commit.
            config_path = cached_file(checkpoint, "config.json", revision=revision)
            source_directory = Path(config_path).parent
            revision = source_directory.name
        options = {"revision": None if is_local else revision, "trust_remote_code": False}
        model = None if kind == "tokenizer" else _load_complete_model(checkpoint, kind, options)
        # [SEP] or <pad> in a user's text must not become a special token.
        tokenizer = AutoTokenizer.from_pretrained(checkpoint, split_special_tokens=True, **options)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load the model {checkpoint}: {str(error).splitlines()[0]}\nCheck the name and "
            "the network. A gated model needs `hf auth login`. Offline, name a local directory."
        ) from None
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)):
        raise UserError(f"The model {checkpoint} has no tokenizer files. Save them beside it.")
    if kind == "encoder" and model is not None:
        families.prepare_encoder(checkpoint, model, tokenizer)
        add_emoji_names(tokenizer)
    if kind != "encoder" and not tokenizer.is_fast:
        raise UserError(
            f"Summaries need a tokenizer.json, and {checkpoint} has none. Use another model."
        )
    with write_atomically(output_directory) as temporary_directory:
        if model is not None:
            vars(model.config).pop("annotators", None)  # the annotator heads are not loaded
            model.save_pretrained(temporary_directory)
        is_repaired = save_tokenizer(tokenizer, source_directory, temporary_directory)
        # The tests cover the packable families.
        if kind == "encoder" and model is not None and not can_pack(model.config):
            _try_training(checkpoint, temporary_directory, tokenizer)
        write_json(
            temporary_directory / ORIGIN_FILE_NAME, {"checkpoint": checkpoint, "revision": revision}
        )
    log.info("Fetched %s at revision %s", checkpoint, revision)
    has_head = model is not None and getattr(model.config, families.PRETRAINED_HEAD_KEY, False)
    return 2 if is_repaired or has_head else 1


def _load_complete_model(
    checkpoint: str, kind: PretrainedKind, options: dict[str, Any]
) -> PreTrainedModel:
    config = AutoConfig.from_pretrained(checkpoint, **options)
    if kind == "summarizer" and not config.is_encoder_decoder:
        raise UserError(
            f"The model {checkpoint} is no encoder-decoder. Set `summarize.checkpoint` to one, "
            "such as facebook/bart-large-cnn, or serve a chat model and use the endpoint back end."
        )
    model_class = AutoModelForSeq2SeqLM if kind == "summarizer" else AutoModel
    if kind == "encoder":
        families.check_family(checkpoint, config)
        if config.model_type in families.PRETRAINED_HEAD_FAMILIES:
            model_class = AutoModelForMaskedLM
    model, loading_info = model_class.from_pretrained(
        checkpoint, dtype=torch.float32, output_loading_info=True, **options
    )
    missing_keys = sorted(key for key in loading_info["missing_keys"] if "pooler" not in key)
    if model_class is AutoModelForMaskedLM:
        # A sentence encoder has no head, and a fine-tuned classifier has no decoder.
        has_head = not any(key.startswith("head.") for key in missing_keys)
        missing_keys = [key for key in missing_keys if not key.startswith(("head.", "decoder."))]
        model = model if has_head else model.base_model
        setattr(model.config, families.PRETRAINED_HEAD_KEY, has_head)
    if missing_keys:
        raise UserError(
            f"The model {checkpoint} lacks weights for {format_values(missing_keys, 3)}."
        )
    return model


def _try_training(checkpoint: str, directory: Path, tokenizer: PreTrainedTokenizerBase) -> None:
    items = pd.DataFrame({"prefix": "", "text": ["a", "this is a text"], "context": ["", "so"]})
    with families.refuse_model_on_error(checkpoint):
        classifier = load_sequence_classifier(directory, build_task(["a", "b"]))
        families.run_trial_step(classifier, encode_items(tokenizer, items, TRIAL_MAX_LENGTH))


def load_sequence_classifier(directory: Path, task: TaskSpec) -> PreTrainedModel:
    """Load a stock model with a head for `task`. The head is random unless `directory` has one."""
    config = AutoConfig.from_pretrained(directory, **OFFLINE_OPTIONS)
    set_label_names(config, task.class_names)
    config.problem_type = task.problem_type  # a pipeline selects its link function by this
    return AutoModelForSequenceClassification.from_pretrained(
        directory, config=config, **OFFLINE_OPTIONS
    )


def list_model_directories(weights_directory: Path) -> list[Path]:
    """Return the directory of a run's model, or of each of its members."""
    return sorted(path.parent for path in weights_directory.rglob("config.json"))
