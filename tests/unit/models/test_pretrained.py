"""The errors of `fetch_pretrained`."""

import json
import re
import shutil
import sys

import pytest

from dissensus.errors import UserError
from dissensus.models.pretrained import fetch_pretrained
from helpers.server import serve_http
from helpers.summarizer import save_tiny_summarizer
from helpers.workflow import run_command

FETCH_SCRIPT = """
from pathlib import Path
from dissensus.errors import UserError
from dissensus.models.pretrained import fetch_pretrained
for name in ("some/gated", "some/unknown"):
    try:
        fetch_pretrained(name, None, Path("fetched"))
    except UserError as error:
        print(error)
"""


def test_directory_without_a_model_is_rejected(tmp_path):
    with pytest.raises(UserError, match="Cannot load the model"):
        fetch_pretrained(str(tmp_path), None, tmp_path / "fetched")
    assert not (tmp_path / "fetched").exists()


def test_encoder_decoder_is_rejected(tmp_path):
    save_tiny_summarizer(tmp_path / "bart")
    with pytest.raises(UserError, match="of the type bart"):
        fetch_pretrained(str(tmp_path / "bart"), None, tmp_path / "fetched")


def test_model_without_a_padding_token_is_rejected(tiny_checkpoint, tmp_path):
    config_path = shutil.copytree(tiny_checkpoint(), tmp_path / "model") / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | {"pad_token_id": None}))
    with pytest.raises(UserError, match="no padding token"):
        fetch_pretrained(str(config_path.parent), None, tmp_path / "fetched")


def test_gated_or_unknown_model_error_has_its_name_and_cause(tmp_path, monkeypatch):
    def handle_request(path, _):
        return 401, b"", {"X-Error-Code": "GatedRepo" if "gated" in path else "RepoNotFound"}

    with serve_http(handle_request) as address:
        monkeypatch.setenv("HF_ENDPOINT", address)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "cache"))
        output = run_command([sys.executable, "-c", FETCH_SCRIPT], tmp_path)
    assert re.search(r"some/gated: .*gated repo.*\n.*hf auth login", output)
    assert re.search(r"some/unknown: .*not a valid model identifier", output)
