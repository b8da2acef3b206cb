import pandas as pd
import pytest

from dissensus.errors import UserError
from dissensus.io import storage
from dissensus.io.atomic import write_atomically
from dissensus.io.storage import read_parquet, write_parquet


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "table").write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_write_never_replaces_a_directory_that_holds_files(tmp_path):
    (tmp_path / "directory").mkdir()
    (tmp_path / "directory/notes").write_text("mine")
    with pytest.raises(IsADirectoryError):
        storage.write_text(tmp_path / "directory", "text")
    with pytest.raises(OSError), write_atomically(tmp_path / "directory") as temporary_path:
        temporary_path.mkdir()
    assert (tmp_path / "directory/notes").read_text() == "mine"


def test_a_table_from_a_later_release_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        write_parquet(tmp_path / "table", pd.DataFrame({"a": [1]}))
    with pytest.raises(UserError, match="Upgrade Dissensus"):
        read_parquet(tmp_path / "table")
