"""Tiny models built from a config, so that no test needs pretrained weights."""

import json
import string

import pandas as pd

from helpers import EXAMPLE

SHAPE = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 64,
    # Wider than the usual 0.02, at which such a small model's output hardly depends on its input.
    "initializer_range": 0.1,
}


FAMILIES = ["bert", "roberta", "xlm-roberta", "distilbert", "modernbert", "gpt2", "llama"]
PADDED_FAMILY = "electra"  # stands for all that are not packed
FAMILY_SHAPES = {
    "roberta": {"max_position_embeddings": 130, "type_vocab_size": 1},
    "xlm-roberta": {"max_position_embeddings": 130, "type_vocab_size": 1},
    "distilbert": {"hidden_dim": 64},
    "modernbert": {"local_attention": 8, "classifier_pooling": "mean"},
    "llama": {"num_key_value_heads": 2},
    "gemma3_text": {"num_key_value_heads": 2, "head_dim": 8},
    "opt": {"ffn_dim": 64, "word_embed_proj_dim": 32},
    "electra": {"embedding_size": 32},
}


def save_tiny_model(family, directory, positions=128):
    """Save a model as the hub holds one: a decoder has no padding token and adds no EOS token."""
    import torch
    from transformers import AutoConfig, AutoModel

    texts = pd.read_csv(EXAMPLE / "synthetic_votes.csv")["message"].unique().tolist()
    is_byte_level = family not in ("bert", "distilbert", "modernbert", "electra")
    tokenizer = (train_byte_level_tokenizer if is_byte_level else build_word_piece_tokenizer)(
        texts, family
    )
    shape = SHAPE | {"max_position_embeddings": positions} | FAMILY_SHAPES.get(family, {})
    config = AutoConfig.for_model(
        family, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, **shape
    )
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def build_word_piece_tokenizer(texts, family):
    from transformers import BertTokenizer, DistilBertTokenizer

    words = sorted({word.strip(".,?") for text in texts for word in text.lower().split()})
    characters = string.ascii_lowercase + string.digits + string.punctuation
    special_tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    tokens = dict.fromkeys(
        [*special_tokens, *characters, *(f"##{character}" for character in characters), *words]
    )
    tokenizer_class = BertTokenizer if family in ("bert", "electra") else DistilBertTokenizer
    return tokenizer_class(vocab={token: index for index, token in enumerate(tokens)})


def train_byte_level_tokenizer(texts, family="roberta"):
    from tokenizers import ByteLevelBPETokenizer
    from transformers import GPT2Tokenizer, RobertaTokenizer

    trainer = ByteLevelBPETokenizer()
    special_tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    trainer.train_from_iterator(
        texts, vocab_size=600, special_tokens=special_tokens, show_progress=False
    )
    model = json.loads(trainer.to_str())["model"]
    tokenizer_class = RobertaTokenizer if "roberta" in family else GPT2Tokenizer
    return tokenizer_class(vocab=model["vocab"], merges=list(map(tuple, model["merges"])))
