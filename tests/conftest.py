import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from helpers.models import save_tiny_model
from helpers.processes import NO_FORK_VARIABLE, stop_servers, use_real_subprocesses
from helpers.special_characters import run_special_character_study

SLOW_MODULES = {
    "test_failures",
    "test_extension",
    "test_families",
    "test_migration",
    "test_modes",
    "test_ownership",
    "test_paper",
    "test_real_corpora",
    "test_sharing_gpus",
    "test_staleness",
    "test_summaries_workflow",
    "test_terminal",
    "test_tutorial",
    "test_wheel",
    "test_workflow",
}
SESSION_STUDY_FIXTURES = ["special_character_study", "finished_small_study"]

settings.register_profile("quick", max_examples=50, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--no-fork",
        action="store_true",
        help="start Snakemake and each job in a new interpreter, not from a fork server",
    )
    parser.addoption(
        "--regenerate-golden",
        action="store_true",
        help="rewrite the files in tests/golden/expected whose versions were raised",
    )


def pytest_configure(config):
    if config.getoption("--no-fork"):
        os.environ[NO_FORK_VARIABLE] = "1"


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups and -m deselects
def pytest_collection_modifyitems(config, items):
    """Mark `SLOW_MODULES`, and keep tests that share a study or a module on one xdist worker."""
    for item in items:
        if item.path.stem in SLOW_MODULES:
            item.add_marker(pytest.mark.slow)
        if config.pluginmanager.hasplugin("xdist"):
            studies = [name for name in SESSION_STUDY_FIXTURES if name in item.fixturenames]
            item.add_marker(pytest.mark.xdist_group(studies[0] if studies else item.path.stem))


def pytest_sessionfinish():
    stop_servers()


@pytest.fixture
def real_subprocesses():
    """Start Snakemake and each job in a new interpreter for the duration of the test."""
    with use_real_subprocesses():
        yield


@pytest.fixture(scope="session", autouse=True)
def isolated_leases(tmp_path_factory):
    """The tests' jobs neither wait for a study that is running on this machine nor hold it up."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("temporary")))
        patch.setattr(tempfile, "tempdir", None)
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # it would hide stray bytecode
        yield


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    """Return a function that returns the directory of a family's tiny, untrained checkpoint."""
    root = tmp_path_factory.mktemp("checkpoints")

    def get_directory(family="bert"):
        if not (root / family).exists():
            save_tiny_model(family, root / family)
        return root / family

    return get_directory


@pytest.fixture(scope="session")
def fetched_checkpoint(tiny_checkpoint):
    """Like `tiny_checkpoint`, as `fetch_model` stores it."""
    from dissensus.models.pretrained import fetch_pretrained

    def get_directory(family="bert"):
        if not (directory := tiny_checkpoint(family).with_suffix(".fetched")).exists():
            fetch_pretrained(str(tiny_checkpoint(family)), None, directory)
        return directory

    return get_directory


@pytest.fixture(scope="session")
def special_character_study(tmp_path_factory, tiny_checkpoint):
    """The directory of a finished study whose texts and names look like markup and formulas."""
    return run_special_character_study(tmp_path_factory.mktemp("special"), tiny_checkpoint())


@pytest.fixture(scope="session")
def corpora_directory():
    directory = Path(os.environ.get("DISSENSUS_CORPORA", "corpora")).absolute()
    if not directory.is_dir():
        pytest.skip("DISSENSUS_CORPORA names no directory with the real corpora")
    return directory


@pytest.fixture(scope="session")
def finished_small_study(tmp_path_factory, tiny_checkpoint):
    from helpers.study import run_small_study

    return run_small_study(tmp_path_factory.mktemp("small"), tiny_checkpoint())


@pytest.fixture
def small_study(finished_small_study, tmp_path):
    """A copy of a finished study, which the test may change."""
    return finished_small_study.copy_to(tmp_path)
