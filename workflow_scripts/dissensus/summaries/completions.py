"""Extraction of a summary from a chat completion, which the client library does not validate."""

import re
from typing import Any

from dissensus.summaries.records import SummaryFailure, SummaryResult
from dissensus.summaries.refusals import is_refusal

TRUNCATED_RESPONSE = SummaryFailure("the response was truncated")
TRUNCATED_REASONING = SummaryFailure(
    "the response was truncated by the model's reasoning; raise `summarize.reasoning_tokens`"
)
COMPLETE_FINISH_REASONS = ("stop", "eos", "eos_token", "stop_sequence", "end_turn")
# A chat template may hold the opening tag, and a truncated response lacks the closing one.
REASONING_PATTERN = re.compile(
    r"\A(.*[<\[]/(think|thinking|thought)[>\]]|\s*[<\[](think|thinking|thought)[>\]].*)",
    re.DOTALL | re.IGNORECASE,
)


def parse_summary(completion: dict[str, Any], document_text: str) -> SummaryResult:
    choice = completion["choices"][0]
    message, finish_reason = choice.get("message") or {}, str(choice.get("finish_reason"))
    parts = message.get("content") or ""
    if isinstance(parts, str):
        parts = [{"type": "text", "text": parts}]
    content = "".join(part["text"] for part in parts if part.get("type") == "text")
    text = REASONING_PATTERN.sub("", content).strip()
    if (
        message.get("refusal")
        or any(part.get("type") == "refusal" for part in parts)
        or finish_reason.startswith(("content_filter", "refusal"))
        or is_refusal(text, document_text)
    ):
        return SummaryFailure("the model refused")
    if finish_reason in COMPLETE_FINISH_REASONS:
        return text or SummaryFailure("the response was empty")
    has_reasoning = (
        not text
        or text != content.strip()
        or any(part.get("type") != "text" for part in parts)
        or message.get("reasoning")
        or message.get("reasoning_content")
        or (_get_usage(completion).get("completion_tokens_details") or {}).get("reasoning_tokens")
    )
    return TRUNCATED_REASONING if has_reasoning else TRUNCATED_RESPONSE


def get_prompt_token_count(completion: dict[str, Any]) -> int:
    """Return the number of prompt tokens that the model read, or 0 if it is not reported."""
    return _get_usage(completion).get("prompt_tokens") or 0


def _get_usage(completion: dict[str, Any]) -> dict[str, Any]:
    return completion.get("usage") or {}
