"""Loading a tokenizer offline, and saving one so that it loads with the same token ids."""

import json
import shutil
from pathlib import Path

from transformers import AutoTokenizer, PreTrainedTokenizerBase

from dissensus.errors import UserError
from dissensus.models.inputs import EMOJI_NAMES_KEY

OFFLINE_OPTIONS = {"local_files_only": True, "trust_remote_code": False}
PROBE_TEXT = "Isn't the Café's 2nd report  unreasonable?\n@user job🙄 ❤️ 中文 ภาษา [SEP] </s>"
PROBE_TOKEN_COUNT = 200


def load_tokenizer(directory: Path) -> PreTrainedTokenizerBase:
    return AutoTokenizer.from_pretrained(directory, **OFFLINE_OPTIONS)


def save_tokenizer(
    tokenizer: PreTrainedTokenizerBase, source_directory: Path, output_directory: Path
) -> bool:
    """Save `tokenizer`, which was loaded from `source_directory`, and verify its token ids.

    Return whether its vocabulary files had to be copied, because transformers wrote wrong ones.
    """
    tokenizer.save_pretrained(output_directory)
    if tokenizer.init_kwargs.get(EMOJI_NAMES_KEY) is True:
        # A family's own class rebuilds its normalizer. The generic one reads tokenizer.json.
        path = output_directory / "tokenizer_config.json"
        options = json.loads(path.read_bytes()) | {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": tokenizer.model_input_names,
        }
        path.write_text(json.dumps(options, indent=2, sort_keys=True) + "\n", encoding="utf-8")
    if _has_same_ids(tokenizer, load_tokenizer(output_directory)):
        return False
    # BERTweet and PhoBERT write their merges without the counts that they expect when loading.
    for name in tokenizer.vocab_files_names.values():
        if not tokenizer.is_fast and (source_directory / name).exists():
            shutil.copyfile(source_directory / name, output_directory / name)
    if not _has_same_ids(tokenizer, load_tokenizer(output_directory)):
        raise UserError(
            f"The {type(tokenizer).__name__} of {tokenizer.name_or_path} gives other token ids "
            "after it is saved and loaded, so a trained model would be unusable. Use another model."
        )
    return True


def _has_same_ids(original: PreTrainedTokenizerBase, loaded: PreTrainedTokenizerBase) -> bool:
    token_ids = range(0, len(original), len(original) // PROBE_TOKEN_COUNT + 1)
    segments = PROBE_TEXT, original.decode(list(token_ids), skip_special_tokens=True)
    return dict(original(*segments)) == dict(loaded(*segments))
