"""A job writes into a staging directory, and its outputs replace the old ones once all exist."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dissensus.io.atomic import flush_path, flush_tree, remove_temporary_path
from dissensus.provenance.fingerprints import Recipe
from dissensus.provenance.jobs import JobSpec, NamedPaths
from dissensus.provenance.ownership import (
    find_foreign_files,
    list_outdated_copies,
    refuse_foreign_files,
    remove_output,
)
from dissensus.provenance.records import build_record, read_record, write_record


@dataclass(frozen=True)
class Staging:
    """Mirrors the directory that holds a job's outputs, on the same file system."""

    job: JobSpec
    recipe: Recipe

    @property
    def output_root(self) -> Path:
        return Path(os.path.commonpath([path.parent for path in self.job.output_paths]))

    @property
    def root(self) -> Path:
        # The log names the job, whereas its set of outputs can depend on the config.
        return self.output_root / f".{self.job.stage}-{self.job.log_path.stem}.staging"

    @property
    def directory(self) -> Path:
        return self.root / self.recipe.fingerprint

    @property
    def is_complete(self) -> bool:
        """Whether an earlier attempt finished every output, and stopped during `commit_outputs`."""
        return (self.directory / ".complete").exists() and all(
            self.get_path(path).exists() or self._is_committed(path)
            for path in self.job.output_paths
        )

    def get_path(self, output_path: Path) -> Path:
        return self.directory / output_path.relative_to(self.output_root)

    def create_directory(self, keep_contents: bool) -> NamedPaths:
        """Create the directory, and return the paths that the stage writes to."""
        if not (keep_contents and self.directory.exists()):
            self.remove_directory()
        (self.directory / ".complete").unlink(missing_ok=True)
        for path in self.job.output_paths:
            self.get_path(path).parent.mkdir(parents=True, exist_ok=True)
        return {
            name: list(map(self.get_path, paths))
            if isinstance(paths, list)
            else self.get_path(paths)
            for name, paths in self.job.outputs.items()
        }

    def record_outputs(self, content_digests: Mapping[Path, str]) -> None:
        """Record the staged outputs and flush them. `content_digests` is keyed by staged path."""
        for path in map(self.get_path, self.job.output_paths):
            if not path.exists():
                raise RuntimeError(f"The stage {self.job.stage} did not write {path}.")
            write_record(path, build_record(path, self.recipe, content_digests.get(path)))
        flush_tree(self.directory)
        (self.directory / ".complete").touch()

    def commit_outputs(self) -> None:
        """Replace the old outputs. An interrupted commit can be repeated.

        Every old file goes before any new one arrives, and a record arrives before its file. So no
        interruption leaves a mixture of two attempts, or a file that its record does not describe.
        """
        paths = [path for path in self.job.output_paths if self.get_path(path).exists()]
        refuse_foreign_files(
            [file for path in paths for file in find_foreign_files(path, read_record(path))]
        )
        outdated_paths = [copy for path in paths for copy in list_outdated_copies(path)]
        for path in [*paths, *self.job.obsolete_paths, *outdated_paths]:
            remove_output(path)
        for path in paths:
            record = read_record(self.get_path(path))
            assert record is not None
            write_record(path, record)
            self.get_path(path).rename(path)
            flush_path(path.parent)
        self.remove_directory()

    def remove_directory(self) -> None:
        remove_temporary_path(self.root)

    def _is_committed(self, output_path: Path) -> bool:
        record = read_record(output_path)
        return record is not None and record.recipe == self.recipe and output_path.exists()
