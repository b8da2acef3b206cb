"""What a migration changes in a results directory."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dissensus.provenance.fingerprints import Recipe, select_fingerprinted
from dissensus.provenance.jobs import combine_digests
from dissensus.provenance.records import OutputRecord, read_record, write_record
from dissensus.provenance.revisions import read_pinned_revision, write_pin

STAGE_VERSION = 1  # of every stage in release 0.4.0
# A results directory needs the migration if one of these has no record.
SENTINEL_PATTERNS = (
    "data/*/items.parquet",
    "data/*/source/[!.]*",
    "pretrained/[!.]*/",
    "runs/*/*/*/*/run.json",
)


@dataclass
class Migration:
    """The changes that `write_changes` makes. A dry run reads them from here."""

    records: dict[Path, OutputRecord] = field(default_factory=dict)
    pins: dict[Path, str] = field(default_factory=dict)  # commits, by pretrained directory
    stamps: list[Path] = field(default_factory=list)

    def read_record(self, output_path: Path) -> OutputRecord | None:
        return self.records.get(output_path) or read_record(output_path)

    def get_digests(self, paths: Iterable[Path]) -> list[str]:
        return [
            record.content_digest if (record := self.read_record(path)) else "missing"
            for path in paths
        ]

    def set_recipe(
        self,
        paths: Iterable[Path],
        stage: str,
        settings: dict[str, Any],
        input_digests: Mapping[str, list[str]],
    ) -> None:
        """Record that `stage` made the claimed `paths` from these settings and inputs."""
        inputs = {
            name: combine_digests(digests) for name, digests in input_digests.items() if digests
        }
        recipe = Recipe(stage, STAGE_VERSION, select_fingerprinted(settings), inputs)
        for path in paths:
            self.records[path] = replace(self.records[path], recipe=recipe)

    def write_changes(self) -> None:
        for directory, revision in self.pins.items():
            if read_pinned_revision(directory) is None:
                write_pin(directory, revision)
        # The sentinels go last, so that the next run repeats an interrupted migration.
        for path in sorted(self.records, key=_is_sentinel):
            write_record(path, self.records[path])
        for stamp in self.stamps:
            stamp.unlink(missing_ok=True)


def _is_sentinel(path: Path) -> bool:
    return any(map(path.match, SENTINEL_PATTERNS))
