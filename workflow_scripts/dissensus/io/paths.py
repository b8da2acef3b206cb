"""Every path under the results directory. A name may be a Snakemake wildcard such as "{seed}"."""

from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Self, overload


class ChildPath:
    """A read-only attribute that holds the path of `name` in its owner's `directory`."""

    def __init__(self, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, paths: None, owner: type) -> Self: ...
    @overload
    def __get__(self, paths: "DirectoryPaths", owner: type) -> Path: ...
    def __get__(self, paths: "DirectoryPaths | None", owner: type) -> Self | Path:
        return self if paths is None else paths.directory / self.name


@dataclass(frozen=True)
class DirectoryPaths:
    directory: Path


@dataclass(frozen=True, order=True)
class RunKey:
    dataset: str
    model: str
    mode: str
    seed: int


class RunPaths(DirectoryPaths):
    record = ChildPath("run.json")
    predictions = ChildPath("predictions.parquet")
    member_predictions = ChildPath("member_predictions.parquet")
    weights = ChildPath("model")
    checkpoints = ChildPath("checkpoint")

    @property
    def key(self) -> RunKey:
        dataset, model, mode, seed = self.directory.parts[-4:]
        return RunKey(dataset, model, mode, int(seed))

    @property
    def results(self) -> "ResultPaths":
        """The results directory that holds the run, if it is still in one."""
        return ResultPaths(self.directory.parent.parent.parent.parent.parent)


class DatasetPaths(DirectoryPaths):
    items = ChildPath("items.parquet")
    votes = ChildPath("votes.parquet")
    set_aside = ChildPath("set_aside.parquet")
    pseudonyms = ChildPath("pseudonyms.parquet")
    member_votes = ChildPath("member_votes.parquet")
    head_votes = ChildPath("head_votes.parquet")
    slices = ChildPath("slices.parquet")
    annotators = ChildPath("annotators.parquet")
    audit = ChildPath("audit.json")
    analysis = ChildPath("analysis.json")
    summaries = ChildPath("summaries.parquet")
    summary_scores = ChildPath("summary_scores.parquet")
    downloads = ChildPath("source")

    @property
    def name(self) -> str:
        return self.directory.name


class ExplanationPaths(DirectoryPaths):
    attributions = ChildPath("attributions.parquet")
    cases = ChildPath("cases.parquet")
    checks = ChildPath("checks.parquet")
    layers = ChildPath("layers.parquet")
    record = ChildPath("explained.json")
    figures = ChildPath("figures")
    trust = ChildPath("trust.md")
    agreement = ChildPath("agreement.parquet")
    id_check_marker = ChildPath(".ids_checked")


class ResultPaths(DirectoryPaths):
    report = ChildPath("report.html")
    audit_page = ChildPath("audit.html")
    tables = ChildPath("tables")
    logs = ChildPath("logs")
    pretrained = ChildPath("pretrained")
    cleanup_marker = ChildPath(".obsolete_removed")

    def get_dataset(self, dataset: str) -> DatasetPaths:
        return DatasetPaths(self.directory / "data" / dataset)

    def get_run(self, key: RunKey) -> RunPaths:
        return RunPaths(self.directory.joinpath("runs", *map(str, astuple(key))))

    def get_explanations(self, dataset: str) -> ExplanationPaths:
        return ExplanationPaths(self.directory / "explanations" / dataset)

    def get_references(self, dataset: str) -> Path:
        return self.directory / "references" / dataset / "scores.parquet"

    def get_summary_cache(self, dataset: str) -> Path:
        return self.directory / "cache" / "summaries" / dataset


def get_failure_path(log_path: Path) -> Path:
    """Return the file that holds the error message of a job that failed."""
    return log_path.with_name(f".{log_path.stem}.failure")
