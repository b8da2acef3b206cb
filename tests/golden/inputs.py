"""The golden study's corpora and checkpoints.

Every choice and weight derives from a hash of its name, so none depends on a library's random
generator, initialisation order or tokenizer training. Editing this module changes the expected
values: see "Golden tests" in docs/development.md.
"""

import csv
import hashlib
import json
import string

import numpy as np
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

OPENINGS = ["", "Well, ", "I think that ", "Honestly, my friend, I do believe that "]
SUBJECTS = ["plan", "draft", "reply", "budget", "design", "report"]
ADJECTIVES = ["great", "fine", "odd", "weak", "awful"]  # in order of the share of rude votes
PLACES = ["harbour", "library", "school", "market", "bridge"]
EVENTS = ["opened late", "cost more than planned", "closed for repairs", "drew many visitors"]
WORDS = sorted(
    {
        word.strip(",")
        for phrase in [*OPENINGS, *SUBJECTS, *ADJECTIVES, *PLACES, *EVENTS, "the is in week"]
        for word in phrase.lower().split()
    }
)
ENCODER_SHAPE = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def draw_uniform(key, count=1):
    """Return `count` numbers in [0, 1) that depend only on `key`."""
    digest = hashlib.shake_256(key.encode()).digest(2 * count)
    return np.frombuffer(digest, "<u2") / 2**16


def choose_option(options, key):
    return options[int(draw_uniform(key)[0] * len(options))]


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def write_votes(path):
    """Write 44 items in the long layout, with ties and annotators of unequal load.

    Only the busiest annotator has the 20 dev votes with which a member selects its best epoch.
    """
    rows = [["id", "text", "previous", "split", "worker", "label"]]
    loads = {"ann": 0.7, "bob": 1.0, "cyd": 0.85, "dee": 0.5, "eve": 0.1}
    for index in range(44):
        opening = OPENINGS[(index + index // 4) % 4]
        text = f"{opening}the {SUBJECTS[index % 6]} is {ADJECTIVES[index % 5]}"
        previous = f"the {PLACES[index % 5]}" if index % 4 == 0 else ""
        split = "train" if index < 20 else "dev" if index < 40 else "test"
        for worker, load in loads.items():
            presence, vote = draw_uniform(f"vote {index} {worker}", 2)
            rudeness = (index % 5 + 0.5) / 5
            label = "rude" if vote < rudeness - 0.1 else "curt" if vote < rudeness + 0.1 else "fine"
            if presence < load:
                rows.append([f"v{index:02}", text, previous, split, worker, label])
    write_csv(path, rows)


def write_layouts(directory):
    """Write 12 items in each layout. The long one has rows to normalise and to set aside."""
    texts = [f"the {SUBJECTS[index % 6]} is {ADJECTIVES[index % 5]}" for index in range(12)]
    votes = [
        [choose_option(["yes", "no"], f"layout {index} {slot}") for slot in range(3)]
        for index in range(12)
    ]
    items = list(enumerate(zip(texts, votes, strict=True)))

    raw_labels = {"yes": ["Yes", " 1", "1.0"], "no": ["NO", "0", "no "]}
    long_rows = [
        [f"{index:03}", text, SUBJECTS[index % 2], f"thread {index // 2}", f"w{slot}", label]
        for index, (text, labels) in items
        for slot, label in enumerate(raw_labels[label][slot] for slot, label in enumerate(labels))
    ]
    long_rows += [
        long_rows[0],
        [*long_rows[3][:4], "w3", "unsure"],
        [*long_rows[6][:4], "w3", ""],
        ["012", "", "plan", "thread 6", "w0", "yes"],
        ["013", "  cafe\u0301 \t is\nNA ", "plan", "thread 7", "w0", "yes"],
        ["014", "a tie", "plan", "thread 8", "w0", "yes"],
        ["014", "a tie", "plan", "thread 8", "w1", "no"],
    ]
    header = ["id", "text", "query", "thread", "worker", "label"]
    write_csv(directory / "long.csv", [header, *long_rows])

    wide_rows = [
        [text, *labels[:2], labels[2] if index % 3 else ""] for index, (text, labels) in items
    ]
    write_csv(directory / "wide.csv", [["text", "first", "second", "third"], *wide_rows])

    count_rows = [[text, labels.count("yes"), labels.count("no")] for _, (text, labels) in items]
    write_csv(directory / "counts.csv", [["text", "yes", "no"], *count_rows])

    entries = {
        index: {"text": text, "annotators": "a,b,c", "annotations": ",".join(labels)}
        for index, (text, labels) in items
    }
    (directory / "lewidi.json").write_text(json.dumps(entries))

    def build_annotation(author, label):
        result = {"type": "choices", "from_name": "label", "value": {"choices": [label]}}
        return {"completed_by": author, "result": [result]}

    tasks = [
        {
            "id": index,
            "data": {"text": text},
            "annotations": [build_annotation(*vote) for vote in enumerate(labels, 1)],
        }
        for index, (text, labels) in items
    ]
    (directory / "label_studio.json").write_text(json.dumps(tasks))


def write_documents(path):
    """Write documents of 1 to 14 sentences: below the threshold, one chunk, and several chunks."""
    rows = [["id", "text", "query", "gist", "split", "worker", "label"]]
    for index, sentence_count in enumerate([1, 5, 8, 14, 1, 1]):
        sentences = [
            f"The {choose_option(PLACES, f'place {index} {week}')} "
            f"{choose_option(EVENTS, f'event {index} {week}')} in week {week}."
            for week in range(sentence_count)
        ]
        gist = " ".join([*sentences[: index**2], "The report is fine."])
        item = [f"d{index}", " ".join(sentences), PLACES[index % 5], gist]
        split = ["train", "train", "train", "train", "dev", "test"][index]
        rows += [[*item, split, worker, ["yes", "no"][index % 2]] for worker in ("ann", "bob")]
    write_csv(path, rows)


def build_word_piece_tokenizer():
    characters = string.ascii_lowercase + string.digits + ".,"
    special_tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    # Without "honestly" and "budget", which are then words of several tokens.
    words = [word for word in WORDS if word not in ("honestly", "budget")]
    tokens = dict.fromkeys([*special_tokens, *characters, *(f"##{c}" for c in characters), *words])
    return transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


def build_byte_level_tokenizer(tokenizer_class, special_tokens):
    """Return a BPE tokenizer whose merges build each of `WORDS` from left to right."""
    prefixes = sorted({f"Ġ{word[:end]}" for word in WORDS for end in range(1, len(word) + 1)})
    tokens = [*special_tokens, *sorted(ByteLevel.alphabet()), *prefixes]
    return tokenizer_class(
        vocab={token: index for index, token in enumerate(tokens)},
        merges=[(prefix[:-1], prefix[-1]) for prefix in prefixes],
    )


@torch.no_grad()
def fill_weights(model, scale):
    """Draw each parameter uniformly within `scale` of 0, or of 1 for a normalisation gain."""
    for name, parameter in model.named_parameters():
        values = (2 * draw_uniform(name, parameter.numel()) - 1) * scale
        if parameter.ndim == 1:
            values = values / 4 + name.endswith("weight")
        parameter.copy_(torch.from_numpy(values).view(parameter.shape))


def save_encoder(directory):
    """Save a BERT in float16 with a head of five classes; `fetch_model` must undo both."""
    tokenizer = build_word_piece_tokenizer()
    config = transformers.BertConfig(
        vocab_size=len(tokenizer),
        intermediate_size=32,
        max_position_embeddings=64,
        initializer_range=0.25,
        num_labels=5,
        **ENCODER_SHAPE,
    )
    model = transformers.BertForSequenceClassification(config)
    fill_weights(model, 0.5)
    model.half().save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def save_decoder(directory):
    """Save a Llama without a padding token, which `fetch_model` must add."""
    tokenizer = build_byte_level_tokenizer(transformers.GPT2Tokenizer, ["<|endoftext|>"])
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer) + 1,  # a spare row, so that no embedding is drawn at random
        intermediate_size=32,
        max_position_embeddings=64,
        num_key_value_heads=1,
        initializer_range=0.25,
        bos_token_id=0,
        eos_token_id=0,
        **ENCODER_SHAPE,
    )
    model = transformers.LlamaModel(config)
    fill_weights(model, 0.5)
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def save_summarizer(directory):
    """Save a BART that reads 64 tokens and generates a few of `WORDS`."""
    special_tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer = build_byte_level_tokenizer(transformers.RobertaTokenizer, special_tokens)
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    shape = {f"{side}_{key}": sizes[key] for side in ("encoder", "decoder") for key in sizes}
    config = transformers.BartConfig(
        vocab_size=len(tokenizer), d_model=16, max_position_embeddings=64, **shape
    )
    model = transformers.BartForConditionalGeneration(config)
    fill_weights(model, 1.0)
    allowed_ids = tokenizer.convert_tokens_to_ids(["</s>", *(f"Ġ{word}" for word in WORDS)])
    model.final_logits_bias.fill_(-1e4)[0, allowed_ids] = 0
    model.generation_config.update(
        num_beams=2,
        early_stopping=True,
        min_length=4,
        no_repeat_ngram_size=2,
        exponential_decay_length_penalty=(4, 2.0),
    )
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def write_inputs(directory):
    write_votes(directory / "votes.csv")
    write_layouts(directory)
    write_documents(directory / "documents.csv")
    save_encoder(directory / "encoder")
    save_decoder(directory / "decoder")
    save_summarizer(directory / "summarizer")
