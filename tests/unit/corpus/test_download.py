import hashlib

import pytest

from dissensus.corpus.download import download_file
from dissensus.errors import UserError
from helpers.server import serve_http

CONTENT = b"id,text\n" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()
TRUNCATED_RESPONSE = (200, CONTENT[:100], {"Content-Length": len(CONTENT)})


@pytest.fixture(autouse=True)
def disable_retry_delay(monkeypatch):
    monkeypatch.setattr("pooch.core.time.sleep", lambda _: None)


def test_failed_download_is_retried(tmp_path):
    responses = iter([(500, b""), TRUNCATED_RESPONSE, (200, CONTENT)])
    with serve_http(lambda *_: next(responses)) as base_url:
        download_file(f"{base_url}/votes.csv", SHA256, None, tmp_path / "file")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [CONTENT]


@pytest.mark.parametrize(
    ("response", "sha256", "message"),
    [
        (TRUNCATED_RESPONSE, None, "Cannot download"),
        ((404, b"gone"), None, "Cannot download.*404"),
        ((200, CONTENT[::-1]), SHA256, "damaged or has changed"),
    ],
)
def test_failed_download_leaves_no_file(tmp_path, response, sha256, message):
    with serve_http(lambda *_: response) as base_url, pytest.raises(UserError, match=message):
        download_file(f"{base_url}/votes.csv", sha256, None, tmp_path / "file")
    assert not list(tmp_path.iterdir())


def test_checksum_of_a_mirror_copy_is_verified(tmp_path):
    mirror_path = tmp_path / "votes.csv"
    mirror_path.write_bytes(CONTENT[1:])
    with pytest.raises(UserError, match="damaged or has changed"):
        download_file("unused-url", SHA256, mirror_path, tmp_path / "file")
