"""The endpoint backend against a mock on the loopback address."""

import json
import os
import time
import traceback
from http.server import BaseHTTPRequestHandler

import pandas as pd
import pytest

from dissensus.config import SummarizationConfig
from dissensus.errors import UserError
from dissensus.models.pretrained import fetch_pretrained
from dissensus.summaries.run import RuntimeOptions, summarize_items
from helpers.server import serve_http
from helpers.summarizer import generate_document

API_KEY = "made-up-key-0123456789"
JSON_HEADERS = {"Content-Type": "application/json", "Retry-After-Ms": 1}
TEXTS = [generate_document(3, seed) for seed in range(3)]


def build_response(content="Fine.", finish_reason="stop", usage=None, **message):
    choice = {"finish_reason": finish_reason, "message": {"content": content, **message}}
    return 200, json.dumps({"choices": [choice], "usage": usage}).encode(), JSON_HEADERS


def build_error_response(status, message=f"No luck with {API_KEY}"):
    return status, json.dumps({"error": {"message": message}}).encode(), JSON_HEADERS


class MockEndpoint:
    def __init__(self, options):
        self.options, self.responses, self.requests, self.url = options, [], [], ""

    def handle_request(self, _path, body):
        """Return the next of `responses`, repeating the last one. A float is a delay in seconds."""
        self.requests.append(json.loads(body))
        response = self.responses.pop(0) if len(self.responses) > 1 else self.responses[0]
        if callable(response):
            return response(self.requests[-1])
        if isinstance(response, float):
            time.sleep(response)
            return build_response("Too late.")
        return response

    def summarize_texts(self, *responses, texts=TEXTS[:1], **settings):
        self.responses, self.requests = list(responses), []
        items = pd.DataFrame({"item_id": list("abc")[: len(texts)], "text": texts, "prefix": "why"})
        defaults = {"backend": "endpoint", "url": self.url, "model": "m", "budget": 40}
        defaults |= {"key_variable": "TEST_KEY", "retries": 2, "concurrency": 1}
        config = SummarizationConfig(**defaults | settings)
        return summarize_items(items, config, self.options)["summary"].tolist()

    def read_cache(self):
        return [path.read_text() for path in self.options.cache_directory.glob("*")]


@pytest.fixture
def endpoint(tiny_checkpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_KEY", API_KEY)
    fetch_pretrained(str(tiny_checkpoint()), None, tmp_path / "tokenizer", "tokenizer")
    endpoint = MockEndpoint(RuntimeOptions(tmp_path / "cache", tmp_path / "tokenizer"))
    with serve_http(endpoint.handle_request) as address:
        endpoint.url = f"{address}/v1"
        yield endpoint


def test_request_contains_the_query_and_the_whole_document(endpoint):
    assert endpoint.summarize_texts(build_response("<think>Hm.</think> Fine.")) == ["Fine."]
    [request] = endpoint.requests
    assert request["messages"][0]["content"].endswith(f"Query: why\n\nDocument:\n{TEXTS[0]}")
    endpoint.summarize_texts(build_response(), reasoning_tokens=1000)
    assert endpoint.requests[0].keys() == {"model", "messages", "max_completion_tokens"}


@pytest.fixture
def request_headers(monkeypatch):
    headers, send_response = [], BaseHTTPRequestHandler.send_response

    def record_headers(handler, status):
        headers.append(handler.headers)
        send_response(handler, status)

    monkeypatch.setattr(BaseHTTPRequestHandler, "send_response", record_headers)
    return headers


@pytest.mark.parametrize("base_url", ["", "{url}/other"])
def test_only_the_configured_api_key_is_sent(endpoint, request_headers, monkeypatch, base_url):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET"):
        monkeypatch.setenv(f"OPENAI_{name}", "foreign")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: foreign\nauthorization: Bearer foreign")
    monkeypatch.setenv("OPENAI_BASE_URL", base_url.format(url=endpoint.url))
    endpoint.summarize_texts(build_response())
    endpoint.summarize_texts(build_response(), texts=TEXTS[1:2], key_variable=None)
    authorizations = [headers["Authorization"] for headers in request_headers]
    assert authorizations == [f"Bearer {API_KEY}", "Bearer no-key"]
    assert not any("foreign" in str(headers) for headers in request_headers)
    assert os.environ["OPENAI_ORG_ID"] == "foreign"


def test_custom_headers_are_sent_to_openai_base_url(endpoint, request_headers, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: made-up")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{endpoint.url}/")
    endpoint.summarize_texts(build_response())
    assert request_headers[0]["X-Token"] == "made-up"


def test_loopback_url_bypasses_the_proxy(endpoint, monkeypatch):
    with serve_http(lambda *_: build_response("From the proxy.")) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy)
        assert endpoint.summarize_texts(build_response("Direct.", finish_reason="eos")) == [
            "Direct."
        ]


def test_missing_api_key_fails_only_on_a_cache_miss_and_sends_nothing(endpoint, monkeypatch):
    endpoint.summarize_texts(build_response())
    monkeypatch.delenv("TEST_KEY")
    assert endpoint.summarize_texts(build_response("Another.")) == ["Fine."]
    with pytest.raises(UserError, match="TEST_KEY, which is not set"):
        endpoint.summarize_texts(build_response(), texts=TEXTS)
    assert not endpoint.requests


@pytest.mark.parametrize(
    "error_response",
    [build_error_response(429), build_error_response(500), 1.5],
    ids=["429", "500", "timeout"],
)
def test_transient_error_is_retried(endpoint, error_response):
    assert endpoint.summarize_texts(error_response, build_response(), timeout=0.5) == ["Fine."]
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize(
    ("error_response", "message", "attempt_count"),
    [
        (build_error_response(429), "failed after 2 attempts: HTTP 429", 2),
        (build_error_response(500), "failed after 2 attempts: HTTP 500", 2),
        (1.5, "did not respond within 0.5 s", 2),
        (build_error_response(401), "denied access", 1),
        (build_error_response(404), "Check `summarize.model`", 1),
        ((307, b"", {"Location": "/elsewhere"}), "HTTP 307", 1),
        ((200, b"<html>", {"Content-Type": "text/html"}), "not return a chat completion", 1),
        ((200, b"{", JSON_HEADERS), "not return a chat completion", 1),
    ],
)
def test_persistent_error_fails_the_job_and_keeps_cached_summaries(
    endpoint, error_response, message, attempt_count
):
    with pytest.raises(UserError, match=message) as error_info:
        endpoint.summarize_texts(
            build_response("First."), error_response, texts=TEXTS, retries=1, timeout=0.5
        )
    assert API_KEY not in "".join(traceback.format_exception(error_info.value))
    assert len(endpoint.requests) == 1 + attempt_count
    assert endpoint.summarize_texts(build_response(), texts=TEXTS) == ["First.", "Fine.", "Fine."]


@pytest.mark.parametrize(
    ("invalid_response", "reason"),
    [
        (build_response(" \n"), "was empty"),
        (build_response(None), "was empty"),
        (build_response("It began. Then", "length"), "truncated"),
        (build_response(None, refusal="No."), "refused"),
        (build_response("I can't write a summary of this document."), "refused"),
        (build_response("It", "content_filter"), "refused"),
        (build_response([{"type": "refusal", "refusal": "No."}]), "refused"),
        ((200, b'{"choices": [{"finish_reason": "content_filter"}]}', JSON_HEADERS), "refused"),
        ((200, b'{"choices": []}', JSON_HEADERS), "rejected"),
        (build_response("<think>The document", "length"), "reasoning_tokens"),
        (build_response("<think>The document"), "was empty"),
        (build_response(usage={"prompt_tokens": 20}), "truncated the document to 20 tokens"),
        (build_error_response(200), "rejected"),
        (build_error_response(403), "denied access"),
        (build_error_response(429, "Request too large for m on tokens per min"), "rejected"),
        (build_error_response(400), "rejected"),
    ],
)
def test_invalid_response_is_not_cached(endpoint, invalid_response, reason, caplog):
    with pytest.raises(UserError, match=f"'b': .*{reason}"):
        endpoint.summarize_texts(build_response(), invalid_response, texts=TEXTS[:2])
    assert endpoint.summarize_texts(invalid_response, texts=TEXTS[:2], if_missing="keep") == [
        "Fine."
    ]
    assert endpoint.read_cache() == ["Fine."]
    assert reason in caplog.text and API_KEY not in caplog.text


def test_truncated_response_is_retried_at_half_the_length(endpoint):
    assert endpoint.summarize_texts(build_response("It began", "length"), build_response()) == [
        "Fine."
    ]
    assert "at most 12 words" in endpoint.requests[1]["messages"][0]["content"]


@pytest.mark.parametrize("status", [400, 403, 413, 429])
def test_rejected_document_does_not_stop_the_later_ones(endpoint, status):
    responses = build_error_response(status, "Request too large"), build_response()
    summaries = endpoint.summarize_texts(*responses, texts=TEXTS, retries=0, if_missing="keep")
    assert summaries == ["Fine.", "Fine."]


def test_list_valued_content_is_joined_without_its_reasoning(endpoint):
    reasoning = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    parts = [reasoning, {"type": "text", "text": "All "}, {"type": "text", "text": "fine."}]
    assert endpoint.summarize_texts(build_response(parts)) == ["All fine."]


def respond_like_openai_reasoning_model(request):
    if "max_tokens" in request:
        return build_error_response(400, "'max_tokens' is unsupported. Use 'max_completion_tokens'")
    assert "temperature" not in request
    return (
        build_response()
        if request["max_completion_tokens"] > 9000
        else build_response("", "length")
    )


def respond_like_local_reasoning_model(request):
    if request["max_tokens"] < 2000:
        return build_response("The", "length", reasoning="Hm.")
    return build_response(reasoning="Hm.")


def respond_like_model_with_fixed_temperature(request):
    if "temperature" in request:
        return build_error_response(400, "invalid temperature: only 1 is allowed")
    return build_response()


@pytest.mark.parametrize(
    ("respond", "retry_count"),
    [
        (respond_like_openai_reasoning_model, 2),
        (respond_like_local_reasoning_model, 1),
        (respond_like_model_with_fixed_temperature, 1),
    ],
)
def test_reasoning_model_is_detected_once_and_its_summaries_are_cached(
    endpoint, respond, retry_count
):
    assert endpoint.summarize_texts(respond, texts=TEXTS) == ["Fine."] * 3
    assert len(endpoint.requests) == len(TEXTS) + retry_count
    endpoint.summarize_texts(respond, texts=TEXTS)
    assert not endpoint.requests


@pytest.mark.parametrize("truncated_length", [2048, 2047, 1026])
def test_document_just_over_the_context_length_is_not_cached(endpoint, truncated_length):
    def respond_like_ollama(request):
        prompt = request["messages"][0]["content"]
        token_count = 2 * prompt.count("harbour") + prompt.count("End of")
        return build_response(
            usage={"prompt_tokens": token_count if token_count <= 2048 else truncated_length}
        )

    # The first two fit. The length of the second equals a possible context length.
    texts = ["harbour " * count for count in (300, 512, 1030)]
    with pytest.raises(UserError, match=f"1 of 3 .*\n  'c': .* to {truncated_length:,} tokens"):
        endpoint.summarize_texts(respond_like_ollama, texts=texts)
    assert len(endpoint.read_cache()) == 2
    assert sum(texts[1] not in str(request) for request in endpoint.requests) == 1
