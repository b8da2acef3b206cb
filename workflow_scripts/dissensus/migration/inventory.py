"""Which files in a results directory release 0.4.0 wrote. These tables never change."""

from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from dissensus.io.storage import hash_tables, read_json, read_parquet
from dissensus.migration.changes import Migration
from dissensus.provenance.records import LOG_RECORD, OutputRecord, build_record, read_record


def _list_table_files(*stems: str) -> list[str]:
    return [f"tables/{stem}.{suffix}" for stem in stems for suffix in ("csv", "md", "tex")]


# These hold a `format_version`, which identifies them.
SELF_DESCRIBING_PATTERNS = [
    *(
        f"data/*/{name}.parquet"
        for name in [
            "items",
            "votes",
            "set_aside",
            "member_votes",
            "head_votes",
            "annotators",
            "slices",
            "pseudonyms",
            "summaries",
            "summary_scores",
        ]
    ),
    "data/*/audit.json",
    "references/*/scores.parquet",
    "runs/*/*/*/*/run.json",
    "runs/*/*/*/*/predictions.parquet",
    "runs/*/*/*/*/member_predictions.parquet",
    *(
        f"explanations/*/{name}.parquet"
        for name in ("attributions", "cases", "checks", "layers", "agreement")
    ),
    "explanations/*/explained.json",
]
# The outputs that a rule wrote, if its log or the stamp of its first output is there.
PATTERNS_BY_RULE = {
    "audit_tables": ["tables/audit.md", *_list_table_files("table1_corpora")],
    "summary_tables": _list_table_files("summaries"),
    "score": [
        f"tables/{name}.csv"
        for name in [
            "metrics",
            "comparisons",
            "breakdown",
            "classes",
            "confusion",
            "reliability",
            "review",
            "overruled",
        ]
    ],
    "score_tables": [
        "tables/verdict.md",
        "tables/references.csv",
        *_list_table_files("headline", "table2_accuracy_f1", "table3_confidence", "table4_jsd"),
    ],
    "build_report": ["report.html", "tables/test_items.csv"],
    "check_ids/{dataset}": ["explanations/{dataset}/.ids_checked"],
    "draw_explanations/{dataset}": ["explanations/{dataset}/figures"],
    "judge_explanations/{dataset}": ["explanations/{dataset}/trust.md"],
    **{
        f"download/{{dataset}}/{part}": [f"data/{{dataset}}/source/{part}"]
        for part in ("all", "train", "dev", "test")
    },
}
LOG_NAMES = {
    *(name.split("/")[0] for name in PATTERNS_BY_RULE),
    *("attribute", "audit", "choose_heads", "choose_members", "describe", "disaggregate"),
    *("fetch_model", "fine_tune", "score_references", "score_summaries", "summarize"),
}
MODEL_FILE_PATTERNS = (
    *("config.json", "generation_config.json", "origin.json", "model*.safetensors*"),
    *("tokenizer*", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"),
    *("vocab.*", "merges.txt", "*.model", "README.txt"),
)
HASHED_TABLES = {"items", "member_votes", "head_votes", "summaries"}
REPORT_SIGNATURE = b"Made by Dissensus"


def claim_outputs(results_directory: Path, migration: Migration) -> None:
    """Add a record without a recipe for each file of that release that has no record yet."""
    records = {}
    for pattern in SELF_DESCRIBING_PATTERNS:
        for path in results_directory.glob(pattern):
            if read_record(path) is None and _has_format_version(path):
                digest = hash_tables(path)[path] if path.stem in HASHED_TABLES else None
                records[path] = build_record(path, None, digest)
    run_records = [path for path in records if path.name == "run.json"]
    origins = filter(_has_format_version, results_directory.glob("pretrained/[!.]*/origin.json"))
    model_directories = [path.with_name("model") for path in run_records]
    for directory in [*model_directories, *(path.parent for path in origins)]:
        if directory.is_dir() and read_record(directory) is None:
            records[directory] = _build_directory_record(directory, MODEL_FILE_PATTERNS)
    for path in _list_outputs_of_finished_rules(results_directory):
        if path.is_dir():
            records[path] = _build_directory_record(path, ("*.png", "*.pdf"))
        elif path.name != "report.html" or REPORT_SIGNATURE in path.read_bytes():
            records[path] = build_record(path, None)
    if not records:  # the sentinel is the user's own file
        return
    stamps = map(get_stamp_path, records)
    migration.stamps += [stamp for stamp in stamps if stamp.is_file()]
    log_directory = results_directory / "logs"
    for path in log_directory.rglob("*.log"):
        if path.relative_to(log_directory).parts[0].removesuffix(".log") in LOG_NAMES:
            records[path] = LOG_RECORD
    migration.records |= records


def get_stamp_path(output_path: Path) -> Path:
    return output_path.with_name(f".{output_path.name}.stamp")


def _has_format_version(path: Path) -> bool:
    try:
        if path.suffix == ".json":
            read_json(path)
        else:
            read_parquet(path)
    except (AttributeError, KeyError, OSError, TypeError, ValueError):
        return False
    return True


def _build_directory_record(directory: Path, file_patterns: tuple[str, ...]) -> OutputRecord:
    record = build_record(directory, None)
    files = {
        name: digest
        for name, digest in record.files.items()
        if any(fnmatch(Path(name).name, pattern) for pattern in file_patterns)
    }
    return replace(record, files=files)


def _list_outputs_of_finished_rules(results_directory: Path) -> list[Path]:
    parents = [*results_directory.glob("data/*/"), *results_directory.glob("explanations/*/")]
    outputs: set[Path] = set()
    for dataset in {"", *(directory.name for directory in parents)}:
        for rule, patterns in PATTERNS_BY_RULE.items():
            paths = [results_directory / pattern.format(dataset=dataset) for pattern in patterns]
            log_path = results_directory / f"logs/{rule.format(dataset=dataset)}.log"
            is_old_log = log_path.exists() and read_record(log_path) is None
            if is_old_log or get_stamp_path(paths[0]).exists():
                outputs.update(path for path in paths if path.exists() and not read_record(path))
    return sorted(outputs)
