"""Keeps the output of `dissensus predict` from replacing a study's files."""

from collections.abc import Iterator
from pathlib import Path

from dissensus.errors import UserError
from dissensus.io.overwrite import check_output_file
from dissensus.io.paths import DatasetPaths, ResultPaths


def check_predictions_path(
    output_path: Path, input_path: Path, run_directory: Path, force: bool
) -> None:
    """Raise `UserError` if `output_path` would replace the input, a run's file or a result."""
    run_directory = run_directory.expanduser().resolve()
    protected_paths = [input_path]
    # No run or export has a file with these suffixes, so it is an earlier output.
    protected_paths += [
        path
        for path in run_directory.rglob("*")
        if path.suffix not in (".csv", ".tsv", ".jsonl", ".xlsx")
    ]
    for results in map(ResultPaths, run_directory.parents):
        if _has_datasets(results):
            protected_paths += [*results.tables.glob("*"), *_glob_datasets(results, "*")]
    for directory in output_path.resolve().parents:
        if _is_tables_or_dataset_directory(directory):
            raise UserError(
                f"Cannot write to {output_path}: {directory} holds a study's results. "
                "Pass --output a file outside it."
            )
    check_output_file(output_path, protected_paths, force)


def _glob_datasets(results: ResultPaths, file_pattern: str) -> Iterator[Path]:
    return results.get_dataset("*").directory.parent.glob(f"*/{file_pattern}")


def _has_datasets(results: ResultPaths) -> bool:
    return any(_glob_datasets(results, DatasetPaths.items.name))


def _is_tables_or_dataset_directory(directory: Path) -> bool:
    results = ResultPaths(directory.parent)
    if directory == results.tables:
        return _has_datasets(results)
    dataset = ResultPaths(directory.parent.parent).get_dataset(directory.name)
    return directory == dataset.directory and dataset.items.is_file()
