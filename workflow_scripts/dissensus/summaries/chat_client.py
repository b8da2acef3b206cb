"""Requests to an OpenAI-compatible chat API. No other code transmits corpus text."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import openai

from dissensus.config import SummarizationConfig
from dissensus.errors import UserError, format_value
from dissensus.summaries.records import SummaryFailure

OPENAI_URL = "https://api.openai.com/v1"
OPENAI_ACCOUNT_VARIABLES = {"OPENAI_ORG_ID", "OPENAI_PROJECT_ID"}
# These reject one document, as too long or by a content filter. Other documents may succeed.
DOCUMENT_ERROR_STATUSES = (400, 413, 422, 451)
# OpenAI sends 429 also for a single request that exceeds the limit of tokens per minute.
OVERSIZED_REQUEST_PATTERN = re.compile(r"too.(large|long)|must be reduced", re.IGNORECASE)


def create_client(config: SummarizationConfig) -> openai.OpenAI:
    # With None, the client would send OPENAI_API_KEY to any host.
    api_key = _read_api_key(config.key_variable) if config.key_variable else "no-key"
    host = urlsplit(str(config.url)).hostname or ""
    is_loopback = re.fullmatch(r"localhost|127(\.\d+){3}|0\.0\.0\.0|::1", host)
    # The constructor reads headers from the environment, and has no parameter that prevents it.
    hidden_variables = {name: os.environ.pop(name) for name in _list_foreign_variables(config)}
    try:
        return openai.OpenAI(
            base_url=config.url,
            api_key=api_key,
            timeout=config.timeout,
            max_retries=config.retries,
            # A redirect would send the text to a host that the user did not configure. So would a
            # proxy from the environment, if the configured server is local.
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, trust_env=not is_loopback
            ),
        )
    finally:
        os.environ.update(hidden_variables)


def _list_foreign_variables(config: SummarizationConfig) -> list[str]:
    """Return the OPENAI_* variables that were set for another endpoint than `config.url`."""
    if config.url == (os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/"):
        return []
    is_openai = re.match(r"https://([\w-]+\.)?api\.openai\.com(/|$)", str(config.url))
    permitted_names = OPENAI_ACCOUNT_VARIABLES if is_openai else set()
    return [name for name in os.environ.keys() - permitted_names if name.startswith("OPENAI_")]


def _read_api_key(variable_name: str) -> str:
    api_key = os.environ.get(variable_name, "").strip()
    # The HTTP library would quote a malformed header in its error.
    if not re.fullmatch(r"[!-~]+", api_key):
        raise UserError(
            f"`summarize.key_variable` names {variable_name}, which is not set or holds no valid "
            "key. Export it in the shell that starts the study."
        )
    return api_key


def request_completion(
    client: openai.OpenAI, config: SummarizationConfig, prompt: str, parameters: Mapping[str, Any]
) -> dict[str, Any] | SummaryFailure:
    """Return the response's JSON, which has a choice, or why the server rejected this `prompt`.

    Raise `UserError` for a failure that would affect every prompt.
    """
    attempts = f"after {config.retries + 1} attempts"
    # Each `from None` keeps the library's error, which holds the request, out of any traceback.
    try:
        response = client.chat.completions.with_raw_response.create(
            model=str(config.model), messages=[{"role": "user", "content": prompt}], **parameters
        ).http_response
    except openai.APITimeoutError:
        raise UserError(
            f"{config.url} did not respond within {config.timeout:g} s, {attempts}. Raise "
            "`summarize.timeout`, or lower `summarize.concurrency`."
        ) from None
    except openai.APIConnectionError:
        raise UserError(
            f"Cannot connect to {config.url}, {attempts}. Check `summarize.url` and that the "
            "server is running."
        ) from None
    except openai.APIStatusError as error:
        response = error.response

    status = response.status_code
    detail = f"HTTP {status}, {format_value(response.text.replace(client.api_key, '…'), 300)}"
    # The body of a 401 or 403 is omitted, since it often quotes a part of the key.
    if status == 401:
        raise UserError(
            f"{config.url} denied access (HTTP 401). Set `summarize.key_variable` to the name of "
            "a variable that holds a key for this model."
        )
    if status == 403:
        return SummaryFailure(
            "the server denied access (HTTP 403), by a content filter or because the key in "
            "`summarize.key_variable` is not valid for this model"
        )
    if status in DOCUMENT_ERROR_STATUSES or (
        status == 429 and OVERSIZED_REQUEST_PATTERN.search(response.text)
    ):
        return SummaryFailure(f"the request was rejected ({detail})")
    if status == 429 or status >= 500:
        raise UserError(
            f"{config.url} failed {attempts}: {detail}. Run again later, lower "
            "`summarize.concurrency`, or raise `summarize.retries`."
        )
    if not response.is_success:
        raise UserError(
            f"{config.url} returned {detail}. Check `summarize.model`, and `summarize.url`, which "
            "usually ends in /v1."
        )
    try:
        body = response.json()
    except ValueError:
        body = None
    if not isinstance(body, dict) or body.keys().isdisjoint({"choices", "usage", "error"}):
        raise UserError(
            f"{config.url} did not return a chat completion. Check `summarize.url`, which usually "
            "ends in /v1."
        )
    # Some servers report a filtered prompt with HTTP 200 and no choice.
    return body if body.get("choices") else SummaryFailure(f"the request was rejected ({detail})")
