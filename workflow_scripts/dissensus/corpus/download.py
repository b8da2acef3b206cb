"""Downloads a remote source from its URL, or copies it from a mirror."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pooch

from dissensus.errors import UserError
from dissensus.io.atomic import write_atomically
from dissensus.provenance.ownership import remove_output

log = logging.getLogger(__name__)

RETRY_COUNT = 3
TIMEOUT_SECONDS = 60


def download_file(
    url: str, sha256: str | None, mirror_path: Path | None, output_path: Path
) -> None:
    """Write `url`, or its copy at `mirror_path`, to `output_path` atomically. Verify `sha256`."""
    with write_atomically(output_path) as temporary_path:
        if mirror_path:
            _copy_from_mirror(mirror_path, temporary_path)
        elif url.startswith("hf://"):
            _download_from_hub(url, temporary_path)
        else:
            _download_from_url(url, temporary_path)
        actual_sha256 = pooch.file_hash(str(temporary_path))
        if sha256 and actual_sha256 != sha256:
            raise UserError(
                f"{mirror_path or url} has the SHA-256 {actual_sha256}; expected {sha256}. It is "
                "damaged or has changed. Download it again, or set the dataset's `sha256` if you "
                "trust this version."
            )
    log.info("Fetched %s (SHA-256 %s)", mirror_path or url, actual_sha256)


@contextmanager
def delete_downloads_on_error(unverified_paths: Sequence[str]) -> Iterator[None]:
    """Delete `unverified_paths` if the body raises UserError, so that they are downloaded again.

    Without a checksum, only reading a download shows that it is corrupt.
    """
    try:
        yield
    except UserError as error:
        if not unverified_paths:
            raise
        for path in unverified_paths:
            remove_output(Path(path))
        remedy = "In case the download was damaged, the next run fetches it again."
        raise UserError(f"{error}\n{remedy}", config_keys=error.config_keys) from None


def _copy_from_mirror(mirror_path: Path, output_path: Path) -> None:
    if not mirror_path.is_file():
        raise UserError(
            f"The mirror has no file {mirror_path}. Add it, or remove `mirror` to download it."
        )
    shutil.copyfile(mirror_path, output_path)


def _download_from_url(url: str, output_path: Path) -> None:
    pooch.get_logger().setLevel(logging.WARNING)
    fetcher = pooch.Pooch(
        output_path.parent,
        base_url="",
        registry={output_path.name: None},
        urls={output_path.name: url},
        retry_if_failed=RETRY_COUNT,
    )
    try:
        fetcher.fetch(output_path.name, downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS))
    except OSError as error:
        raise _build_download_error(url, error) from None


def _download_from_hub(url: str, output_path: Path) -> None:
    """Download the raw file. `load_dataset` would read the text NA as missing, and 007 as 7."""
    import datasets  # slow to import, and seldom needed

    datasets.disable_progress_bars()
    # Forced, because a damaged copy in the hub's cache would otherwise fail every later run.
    manager = datasets.DownloadManager(download_config=datasets.DownloadConfig(force_download=True))
    try:
        cached_path = manager.download(url)
    except Exception as error:  # the type depends on the HTTP library of the hub's client
        raise _build_download_error(url, error) from None
    shutil.copyfile(cached_path, output_path)


def _build_download_error(url: str, error: Exception) -> UserError:
    return UserError(
        f"Cannot download {url}: {error}\nCheck the URL and the network, or put the file in a "
        "directory and set `mirror` to it."
    )
