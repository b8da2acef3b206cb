"""Fingerprints, commits and pseudonyms, without Snakemake."""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dissensus.config import TrainingConfig
from dissensus.corpus.pseudonyms import assign_pseudonyms, get_pseudonyms
from dissensus.errors import UserError
from dissensus.provenance import settings as settings_module
from dissensus.provenance.fingerprints import select_fingerprinted, strip_exclusion_marks
from dissensus.provenance.jobs import JobSpec, build_recipe, find_stale_causes
from dissensus.provenance.ownership import find_foreign_files
from dissensus.provenance.records import read_record
from dissensus.provenance.staging import Staging


class Killed(BaseException):
    pass


def stage_outputs(directory, content):
    outputs = {"table": directory / "table.csv", "weights": directory / "model"}
    job = JobSpec(
        "toy", "toy", {"content": content}, {}, outputs, [], {}, 1, directory, Path("log")
    )
    staging = Staging(job, build_recipe(job))
    paths = staging.create_directory(keep_contents=False)
    paths["weights"].mkdir()
    for path in (paths["table"], paths["weights"] / "a", paths["weights"] / "b"):
        path.write_text(content)
    staging.record_outputs({})
    return staging


def read_contents(directory):
    paths = (directory / name for name in ("table.csv", "model/a", "model/b"))
    return [path.read_text() for path in paths if path.exists()]


def test_a_commit_that_is_killed_at_any_system_call_can_be_completed(tmp_path, monkeypatch):
    for kill_index in count():
        directory, call_indices = tmp_path / str(kill_index), count()
        stage_outputs(directory, "old").commit_outputs()
        staging = stage_outputs(directory, "new")

        def build_killer(function, kill_index=kill_index, call_indices=call_indices):
            def call_or_kill(*arguments, **options):
                if next(call_indices) >= kill_index:
                    raise Killed
                return function(*arguments, **options)

            return call_or_kill

        with monkeypatch.context() as patch, suppress(Killed):
            for name in ("rename", "replace", "unlink", "rmdir"):
                patch.setattr(os, name, build_killer(getattr(os, name)))
            staging.commit_outputs()
            break
        assert len(set(read_contents(directory))) <= 1
        for path in staging.job.output_paths:
            assert not list(find_foreign_files(path, read_record(path)))
        if find_stale_causes(staging.job):
            assert staging.is_complete
            staging.commit_outputs()
        assert read_contents(directory) == ["new"] * 3
    assert kill_index > 10


def test_a_file_that_appears_during_a_job_is_kept_and_so_is_the_jobs_work(tmp_path):
    staging = stage_outputs(tmp_path, "new")
    (tmp_path / "table.csv").write_text("mine")
    with pytest.raises(UserError, match=r"table\.csv"):
        staging.commit_outputs()
    assert read_contents(tmp_path) == ["mine"]
    assert staging.is_complete


def test_outputs_are_flushed_before_they_are_renamed(tmp_path, monkeypatch):
    flushed_inodes = set()
    monkeypatch.setattr(os, "fsync", lambda file: flushed_inodes.add(os.fstat(file).st_ino))
    staging = stage_outputs(tmp_path, "new")
    flushed_before_commit = set(flushed_inodes)
    staging.commit_outputs()
    paths = [tmp_path / name for name in ("table.csv", "model", "model/a", "model/b")]
    assert {path.stat().st_ino for path in paths} <= flushed_before_commit


def test_an_added_key_counts_unless_it_gives_the_earlier_behaviour(monkeypatch):
    original_keys = settings_module.ORIGINAL_KEYS[TrainingConfig].replace("patience", "")
    monkeypatch.setitem(settings_module.ORIGINAL_KEYS, TrainingConfig, original_keys)

    def is_fingerprinted(value):
        values = settings_module.dump_settings(TrainingConfig(patience=value), TrainingConfig)
        assert strip_exclusion_marks(values) == TrainingConfig(patience=value).model_dump()
        return "patience" in select_fingerprinted(values)

    assert (is_fingerprinted(3), is_fingerprinted(5)) == (False, True)
    monkeypatch.setitem(settings_module.EARLIER_VALUES, (TrainingConfig, "patience"), 5)
    assert (is_fingerprinted(3), is_fingerprinted(5)) == (True, False)


@given(st.lists(st.lists(st.sampled_from("abcdefgABC"), max_size=12), min_size=1, max_size=6))
def test_a_pseudonym_never_changes_or_passes_to_another_annotator(rounds):
    table, names_by_person = None, {}
    for annotator_ids in rounds:
        spellings = {annotator_id.lower(): annotator_id for annotator_id in annotator_ids}
        column = [spellings[annotator_id.lower()] for annotator_id in annotator_ids]
        votes = pd.DataFrame({"annotator_id": column}, dtype="str")
        table = assign_pseudonyms(votes, table)
        for annotator_id, name in get_pseudonyms(votes, table).items():
            assert names_by_person.setdefault(annotator_id.lower(), name) == name
    assert len(set(names_by_person.values())) == len(names_by_person)
