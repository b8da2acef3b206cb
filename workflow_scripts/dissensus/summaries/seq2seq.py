"""The `seq2seq` backend: a local encoder-decoder that summarizes each document chunk by chunk."""

import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from tokenizers import Tokenizer
from transformers import (
    AutoModelForSeq2SeqLM,
    DynamicCache,
    EncoderDecoderCache,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from dissensus.config import SummarizationConfig
from dissensus.errors import UserError
from dissensus.models.devices import has_bf16
from dissensus.models.inputs import get_max_input_length
from dissensus.models.tokenizer_files import load_tokenizer
from dissensus.summaries.chunking import (
    count_tokens,
    drop_unfinished_sentence,
    join_within_budget,
    load_token_counter,
    split_into_chunks,
    split_sentences,
)
from dissensus.summaries.records import BackendResults, Document, SummaryFailure

MAX_INPUT_TOKENS = 1024  # for a model that declares no limit, or one above its training length
MAX_OUTPUT_TOKENS = 256
PROMPT_MARGIN_TOKENS = 4  # a chunk's first word can be tokenized differently after a prompt


@dataclass
class _SummarizationPass:
    """One pass over a document's text, or over the chunk summaries of its previous pass."""

    document: Document
    chunks: list[str]
    chunk_summaries: list[str] = field(default_factory=list)


def summarize_documents(
    documents: Sequence[Document],
    counter: Tokenizer,
    config: SummarizationConfig,
    model_directory: Path,
    device: torch.device,
) -> BackendResults:
    """Yield each document's summary. `counter` measures the budget, not the model's inputs."""
    use_bf16 = config.precision == "auto" and has_bf16(device)
    model = AutoModelForSeq2SeqLM.from_pretrained(
        model_directory,
        dtype=torch.bfloat16 if use_bf16 else torch.float32,
        local_files_only=True,
        trust_remote_code=False,
    ).to(device)
    tokenizer, input_counter = load_tokenizer(model_directory), load_token_counter(model_directory)
    max_input_length = get_max_input_length(
        model.config, min(tokenizer.model_max_length, MAX_INPUT_TOKENS)
    )
    max_chunk_length = max_input_length - len(tokenizer(config.prompt)["input_ids"])
    if config.prompt:
        max_chunk_length -= PROMPT_MARGIN_TOKENS
    if max_chunk_length < max_input_length // 2:
        raise UserError(
            f"`summarize.prompt` uses over half of the {max_input_length} input tokens of "
            f"{config.checkpoint}. Shorten it."
        )
    max_output_length = min(MAX_OUTPUT_TOKENS, max_input_length // 2)
    yield from summarize_in_chunks(
        documents,
        lambda text: list(split_into_chunks(input_counter, text, max_chunk_length)),
        partial(_generate_summaries, model, tokenizer, config, max_output_length),
        counter,
        config,
    )


def summarize_in_chunks(
    documents: Sequence[Document],
    split_text: Callable[[str], list[str]],
    summarize_batch: Callable[[list[str]], list[str]],
    counter: Tokenizer,
    config: SummarizationConfig,
) -> BackendResults:
    """Batch chunks across documents, and yield each document when its last chunk is summarized."""
    passes = [_SummarizationPass(document, split_text(document.text)) for document in documents]
    passes.sort(key=lambda first_pass: -len(first_pass.chunks[0]))  # minimizes padding
    queue = deque((first_pass, chunk) for first_pass in passes for chunk in first_pass.chunks)
    while queue:
        batch = [queue.popleft() for _ in range(min(config.batch_size, len(queue)))]
        outputs = summarize_batch([chunk for _, chunk in batch])
        for (current_pass, _), output in zip(batch, outputs, strict=True):
            document, summaries = current_pass.document, current_pass.chunk_summaries
            summaries.append(output)
            if len(summaries) < len(current_pass.chunks):
                continue
            if not all(summaries):
                yield document, SummaryFailure("a chunk's summary was empty or truncated")
                continue
            # If the first sentences alone exceed the budget, the summaries are summarized. The
            # chunk count must decrease, so that the recursion terminates.
            first_sentences = " ".join(split_sentences(summary)[0] for summary in summaries)
            next_pass = _SummarizationPass(document, split_text(" ".join(summaries)))
            has_fewer_chunks = len(next_pass.chunks) < len(current_pass.chunks)
            if has_fewer_chunks and count_tokens(counter, first_sentences) > config.budget:
                queue.extendleft((next_pass, chunk) for chunk in reversed(next_pass.chunks))
            else:
                yield document, _merge_round_robin(counter, summaries, config.budget)


def _merge_round_robin(counter: Tokenizer, summaries: list[str], token_budget: int) -> str:
    """Select every summary's first sentence, then every second one, up to `token_budget`."""
    positions: dict[str, int] = {}
    for summary in summaries:
        for position, sentence in enumerate(split_sentences(summary)):
            positions[sentence] = min(position, positions.get(sentence, position))
    sentences = list(positions)
    ranked_indices = sorted(range(len(sentences)), key=lambda index: positions[sentences[index]])
    return join_within_budget(counter, sentences, ranked_indices, token_budget)


class _BeamCache(EncoderDecoderCache):  # type: ignore[misc]
    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        # transformers also reorders the cross-attention cache at each step. That is most of the
        # cache, and is identical for all beams of a chunk.
        self.self_attention_cache.reorder_cache(beam_idx)


@torch.no_grad()
def _generate_summaries(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    config: SummarizationConfig,
    max_length: int,
    chunks: list[str],
) -> list[str]:
    """Return a summary of each chunk, without the last sentence if `max_length` truncated it."""
    prompts = [f"{config.prompt} {chunk}".strip() for chunk in chunks]
    inputs = tokenizer(prompts, padding=True, return_token_type_ids=False, return_tensors="pt")
    defaults = model.generation_config
    # The oldest supported transformers does not accept the argument's new name, `cache`.
    warnings.filterwarnings("ignore", "`past_key_values` is deprecated")
    output_ids = model.generate(
        **inputs.to(model.device),
        past_key_values=_BeamCache(DynamicCache(), DynamicCache()),
        do_sample=False,
        num_beams=config.beams or defaults.num_beams or 1,
        # BART's default is 56 tokens, which makes it hallucinate on a shorter text.
        min_length=min(defaults.min_length or 0, config.budget // 2, max_length // 2),
        max_length=max_length,
    ).cpu()
    # BART forces an end token at the last position, so only an earlier one shows completion.
    is_end_token = torch.isin(
        output_ids[:, 1 : max_length - 1], torch.tensor(defaults.eos_token_id)
    )
    texts = tokenizer.batch_decode(output_ids, skip_special_tokens=True)
    # Pegasus encodes a line break as <n>.
    summaries = [" ".join(text.replace("<n>", " ").split()) for text in texts]
    return [
        summary if is_complete else drop_unfinished_sentence(summary)
        for summary, is_complete in zip(summaries, is_end_token.any(dim=1).tolist(), strict=True)
    ]
