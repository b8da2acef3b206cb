"""The `endpoint` backend: summaries from an OpenAI-compatible chat API."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace

import openai

from dissensus.config import SummarizationConfig
from dissensus.errors import UserError
from dissensus.summaries.chat_client import create_client, request_completion
from dissensus.summaries.completions import (
    TRUNCATED_REASONING,
    TRUNCATED_RESPONSE,
    get_prompt_token_count,
    parse_summary,
)
from dissensus.summaries.records import BackendResults, Document, SummaryFailure, SummaryResult

DEFAULT_PROMPT = (
    "Summarise the document in its own language. Keep its claims and the position that it takes, "
    "above all on the query if there is one. Add nothing. Reply with the summary alone."
)
WORDS_PER_TOKEN = 0.6  # English has about 0.75, but models exceed the requested length
AUTOMATIC_REASONING_TOKENS = (4096, 16384)  # tried in order
MAX_LETTERS_PER_TOKEN = 6  # an upper bound on the mean; English has under 4
CONTEXT_LENGTH_DIVISORS = (256, 500)
PROBE_SUFFIX = "\n\nEnd of the document."
PROBE_OUTPUT_TOKENS = 16


@dataclass(frozen=True)
class GenerationOptions:
    reasoning_tokens: int
    # OpenAI's reasoning models accept only `max_completion_tokens`, and many servers only this.
    limit_parameter: str = "max_tokens"

    def build_parameters(self, token_limit: int) -> dict[str, int]:
        # Reasoning models reject a temperature, or loop at 0.
        temperature = {} if self.reasoning_tokens else {"temperature": 0}
        return {self.limit_parameter: token_limit} | temperature


def summarize_documents(
    documents: Sequence[Document], config: SummarizationConfig
) -> BackendResults:
    fatal_errors: list[UserError] = []

    def try_summarize_document(document: Document) -> SummaryResult | None:
        try:
            return None if fatal_errors else summarizer.summarize_document(document)
        except UserError as error:
            fatal_errors.append(error)
            return None

    with create_client(config) as client, ThreadPoolExecutor(config.concurrency) as pool:
        summarizer = EndpointSummarizer(client, config)
        futures = {
            pool.submit(try_summarize_document, document): document for document in documents
        }
        try:
            # Continue after a fatal error, since the requests in flight are already billed.
            for future in as_completed(futures):
                if (result := future.result()) is not None:
                    yield futures[future], result
        finally:
            pool.shutdown(cancel_futures=True)
    if fatal_errors:
        raise fatal_errors[0]


class EndpointSummarizer:
    """Starts each document with the last options that gave a summary, to avoid billed retries."""

    def __init__(self, client: openai.OpenAI, config: SummarizationConfig) -> None:
        self._client, self._config = client, config
        self._options = GenerationOptions(0)
        if config.reasoning_tokens:
            self._options = GenerationOptions(config.reasoning_tokens, "max_completion_tokens")

    def summarize_document(self, document: Document) -> SummaryResult:
        """Request a summary, and once more at half the length if the response is truncated."""
        options, max_words = self._options, round(self._config.budget * WORDS_PER_TOKEN)
        result = self._request_summary(document, max_words, options)
        while (adapted_options := self._adapt_options(options, result)) != options:
            options = adapted_options
            result = self._request_summary(document, max_words, options)
        if result == TRUNCATED_RESPONSE:
            result = self._request_summary(document, max_words // 2, options)
        if isinstance(result, str):
            self._options = options
        return result

    def _adapt_options(
        self, options: GenerationOptions, result: SummaryResult
    ) -> GenerationOptions:
        """Return the options to retry with if `result` indicates a reasoning model."""
        if isinstance(result, str) or self._config.reasoning_tokens:
            return options
        token_count = options.reasoning_tokens
        if result == TRUNCATED_REASONING:
            larger_counts = (count for count in AUTOMATIC_REASONING_TOKENS if count > token_count)
            return replace(options, reasoning_tokens=next(larger_counts, token_count))
        token_count = token_count or AUTOMATIC_REASONING_TOKENS[0]
        if "max_completion_tokens" in result.reason:
            return GenerationOptions(token_count, "max_completion_tokens")
        if "temperature" in result.reason:
            return replace(options, reasoning_tokens=token_count)
        return options

    def _request_summary(
        self, document: Document, max_words: int, options: GenerationOptions
    ) -> SummaryResult:
        paragraphs = [f"{self._config.prompt or DEFAULT_PROMPT} Use at most {max_words} words."]
        if document.query:
            paragraphs.append(f"Query: {document.query}")
        prompt = "\n\n".join([*paragraphs, f"Document:\n{document.text}"])
        # A complete response over the budget can be trimmed, but a truncated one is discarded.
        parameters = options.build_parameters(2 * self._config.budget + options.reasoning_tokens)
        completion = request_completion(self._client, self._config, prompt, parameters)
        if isinstance(completion, SummaryFailure):
            return completion
        token_count = get_prompt_token_count(completion)
        if token_count and self._is_prompt_truncated(prompt, token_count, options):
            return SummaryFailure(
                f"the server truncated the document to {token_count:,} tokens; raise its context "
                "length, which for Ollama is OLLAMA_CONTEXT_LENGTH"
            )
        return parse_summary(completion, document.text)

    def _is_prompt_truncated(
        self, prompt: str, token_count: int, options: GenerationOptions
    ) -> bool:
        """Return whether the server read only a part of `prompt`, given its reported length."""
        # The server's tokenizer is unknown, so this is a lower bound for any tokenizer.
        word_count = sum(any(map(str.isalnum, word)) for word in prompt.split())
        if token_count < max(word_count, sum(map(str.isalnum, prompt)) // MAX_LETTERS_PER_TOKEN):
            return True
        # Ollama reports its context length or half of that, with an offset of -1 to 3. Such a
        # count is a coincidence only if a longer prompt changes it.
        if all((token_count + 1) % divisor > 4 for divisor in CONTEXT_LENGTH_DIVISORS):
            return False
        parameters = options.build_parameters(PROBE_OUTPUT_TOKENS)
        probe = request_completion(self._client, self._config, prompt + PROBE_SUFFIX, parameters)
        return isinstance(probe, dict) and get_prompt_token_count(probe) == token_count
