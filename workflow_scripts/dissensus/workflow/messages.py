"""The messages at the start and the end of a workflow run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from pathlib import Path

from dissensus.config import Config
from dissensus.io.paths import ResultPaths, get_failure_path
from dissensus.workflow.params import get_result_paths

# The tables that each rule writes for the terminal, the last stage first.
FINAL_TABLES = {
    "score_tables": ["headline.md", "verdict.md"],
    "summary_tables": ["summaries.md"],
    "analyze_votes": ["findings.md"],
    "audit_tables": ["audit.md"],
}
MAX_CAUSES = 5


def get_results_directory(config: Config) -> Path:
    return get_result_paths(config).directory.absolute()


def format_start_message(config: Config) -> str | None:
    if config.explain.items and not config.explained_modes:
        return (
            "Nothing will be explained, since no run of `explain.modes` keeps its weights. List a "
            "mode there and in `keep_weights`. An ensemble needs `ensemble.keep_members: true`."
        )
    return None


def format_success_message(config: Config, rules: Set[str]) -> str:
    """Return the tables of the last stage among `rules`, and the paths of the results."""
    directory = get_results_directory(config)
    tables = read_final_tables(directory, rules)
    return "\n".join(["", *tables, format_result_paths(directory, rules)])


def read_final_tables(
    results_directory: Path, rules: Set[str], with_headline: bool = True
) -> list[str]:
    """Return the Markdown tables of the last stage among `rules`."""
    names = next((names for rule, names in FINAL_TABLES.items() if rule in rules), [])
    paths = (
        ResultPaths(results_directory).tables / name
        for name in names
        if with_headline or name != "headline.md"
    )
    return [path.read_text(encoding="utf-8") for path in paths if path.exists()]


def read_verdict(results_directory: Path) -> str:
    return "".join(read_final_tables(results_directory, {"score_tables"}, with_headline=False))


def shorten_verdict(verdict: str) -> str:
    """Return the headings and sentences of `verdict`, without its tables."""
    return "\n".join(line for line in verdict.splitlines() if line.startswith(("## ", "- ")))


def format_result_paths(results_directory: Path, rules: Set[str]) -> str:
    lines = [f"The results are in {results_directory}"]
    if "build_report" in rules:
        lines.append(f"Open {ResultPaths(results_directory).report}")
    elif "analyze_votes" in rules:
        lines.append(f"Open {ResultPaths(results_directory).audit_page}")
    return "\n".join(lines)


def format_failure_message(logs: Iterable[Path], since: float, outdated: Sequence[Path]) -> str:
    """Return the message after a failure, with each distinct cause once.

    Only `logs` that were modified after the timestamp `since` are read. `outdated` lists the new
    paths of the report and tables that were renamed.
    """
    logs_by_cause = defaultdict[str, list[Path]](list)
    for log in logs:
        if log.is_file() and log.stat().st_mtime >= since:
            logs_by_cause[_read_cause(log)].append(log)
    paragraphs = ["The study is not complete."]
    if outdated:
        paragraphs[0] += " " + _format_outdated(outdated)
    for cause, (first_log, *other_logs) in list(logs_by_cause.items())[:MAX_CAUSES]:
        others = f" and {len(other_logs)} more" if other_logs else ""
        paragraphs.append(f"{cause}\n  (in {first_log}{others})")
    if omitted := [str(paths[0]) for paths in list(logs_by_cause.values())[MAX_CAUSES:]]:
        paragraphs.append(f"Further causes are in {', '.join(omitted)}")
    paragraphs.append("Finished outputs are kept. Run the same command to resume.")
    return "\n" + "\n\n".join(paragraphs)


def _format_outdated(paths: Sequence[Path]) -> str:
    first, *others = sorted(paths, key=lambda path: (path.suffix == ".html", path), reverse=True)
    suffix = f" and {len(others)} more, renamed likewise" if others else ""
    return f"The outdated results are kept as {first}{suffix}."


def _read_cause(log: Path) -> str:
    if (failure_path := get_failure_path(log)).exists():
        return f"Error: {failure_path.read_text(encoding='utf-8')}"
    return "The job was terminated by a signal, or by a memory or time limit."
