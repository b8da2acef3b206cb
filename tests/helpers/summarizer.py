"""A tiny summariser, and generated documents to give it."""

import random

import pandas as pd

from helpers import EXAMPLE
from helpers.models import train_byte_level_tokenizer

TOPICS = ["harbour", "library", "tram line", "hospital", "school", "market", "bridge", "stadium"]
SPEAKERS = ["The mayor", "A shop owner", "The auditor", "An engineer", "The union", "A teacher"]
VERBS = ["said", "warned", "argued", "wrote", "told the council", "doubted"]
CLAIMS = [
    "the new {topic} would cost {n} million more than planned",
    "about {n} families would have to move because of the {topic}",
    "work on the {topic} could bring {n} jobs to the town",
    "the old {topic} had been closed for repairs {n} times",
    "visits to the {topic} rose by {n} per cent last year",
    "the plan for the {topic} had drawn {n} letters of protest",
]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]


def generate_document(sentences, seed=0):
    """Return invented news of about 18 tokens a sentence, with a new topic every 30 sentences."""
    generator = random.Random(seed)
    topics = generator.sample(TOPICS, len(TOPICS))
    return " ".join(
        f"{generator.choice(SPEAKERS)} {generator.choice(VERBS)} on {generator.choice(DAYS)} that "
        + generator.choice(CLAIMS).format(
            topic=topics[i // 30 % len(topics)], n=generator.randint(2, 90)
        )
        + "."
        for i in range(sentences)
    )


def save_tiny_summarizer(directory):
    """Save an untrained BART that reads 64 tokens and generates a few arbitrary words."""
    import torch
    from transformers import BartConfig, BartForConditionalGeneration

    tokenizer = train_byte_level_tokenizer(
        pd.read_csv(EXAMPLE / "synthetic_votes.csv")["message"].unique()
    )
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    shape = {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in sizes.items()}
    config = BartConfig(
        vocab_size=len(tokenizer), d_model=32, max_position_embeddings=64, init_std=0.5, **shape
    )
    torch.manual_seed(0)
    model = BartForConditionalGeneration(config)
    # Untrained, it would write stray bytes and never stop, and that is no summary.
    for token, index in tokenizer.get_vocab().items():
        is_word = token[0] == "Ġ" and token[1:].isascii() and token[1:].isalpha()
        if not is_word and index != tokenizer.eos_token_id:
            model.final_logits_bias[0, index] = -1e4
    model.generation_config.update(
        num_beams=2,
        early_stopping=True,
        min_length=4,
        no_repeat_ngram_size=2,
        exponential_decay_length_penalty=(4, 2.0),
    )
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
