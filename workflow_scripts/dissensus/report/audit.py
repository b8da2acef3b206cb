"""audit.md and the paper's table 1, from each dataset's audit.json."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dissensus.config import SPLITS
from dissensus.io.storage import write_text
from dissensus.report.markup import (
    MISSING_VALUE,
    Table,
    format_dataset_title,
    format_number,
    render_markdown_section,
    write_table,
)

type Audit = Mapping[str, Any]


def write_audit_tables(audits: Mapping[str, Audit], output_directory: Path) -> None:
    write_table(build_corpus_table(audits), output_directory / "table1_corpora")
    sections = [
        render_markdown_section(
            format_dataset_title(dataset, audit["synthetic"]), format_audit_lines(audit), None
        )
        for dataset, audit in audits.items()
    ]
    write_text(output_directory / "audit.md", "\n".join(sections))


def build_corpus_table(audits: Mapping[str, Audit]) -> Table:
    rows = [
        [
            format_dataset_title(dataset, audit["synthetic"]),
            *(f"{audit['splits'][split]['items']:,}" for split in SPLITS),
            f"{audit['votes']:,}",
            f"{audit['annotators']:,}" if audit["annotators"] else MISSING_VALUE,
            str(len(audit["votes_by_class"])),
            f"{audit['votes_per_item']['mean']:.1f}",
            format_number(audit["votes_off_majority"] / audit["votes"]),
            format_number(audit["alpha"]["value"]),
            audit["alpha"]["level"],
        ]
        for dataset, audit in audits.items()
    ]
    header = ["dataset", *SPLITS]
    header += ["votes", "annotators", "classes", "votes per item", "disagreement"]
    header += ["alpha", "alpha level"]
    note = (
        "Disagreement is the share of all votes that differ from their item's majority. "
        "Alpha is Krippendorff's, over the items with two or more votes."
    )
    return Table("The corpora: items and votes.", header, rows, label_column_count=1, notes=[note])


def format_audit_lines(audit: Audit) -> list[str]:
    """Return the citation, the findings and the provenance of a dataset."""
    lines = [*format_findings(audit), *_format_provenance(audit)]
    return [audit["citation"], *lines] if audit["citation"] else lines


def format_findings(audit: Audit) -> Iterator[str]:
    """Yield a line for each count and agreement coefficient."""
    splits = ", ".join(f"{audit['splits'][split]['items']:,} {split}" for split in SPLITS)
    yield f"Items: {audit['items']:,} ({splits})"
    if audit["unlabelled_items"]:
        yield f"Test items without votes, left out of what follows: {audit['unlabelled_items']:,}"
    read_count, kept_count = audit["votes_read"], audit["votes"]
    excluded_count = read_count - kept_count
    yield f"Votes: {read_count:,} read = {kept_count:,} kept + {excluded_count:,} set aside"
    for row in audit["set_aside"]:
        unit = f"{row['kind']}s" if row["count"] > 1 else row["kind"]
        yield f"Set aside, {row['reason']}: {row['count']:,} {unit}"
    class_counts = (f"{name} {count:,}" for name, count in audit["votes_by_class"].items())
    yield f"By class: {'; '.join(class_counts)}"
    yield f"Votes per item: {_format_range(audit['votes_per_item'])}"
    if audit["annotators"]:
        vote_range = _format_range(audit["votes_per_annotator"])
        yield f"Annotators: {audit['annotators']:,}; votes of each: {vote_range}"
    else:
        yield "Annotators: not named, so an ensemble's members would be vote slots"
    yield (
        f"Items with two or more votes: {audit['items_with_several_votes']:,}; of these, "
        f"{audit['items_not_unanimous']:,} are not unanimous and {audit['tied_items']:,} are tied"
    )
    yield (
        f"Votes off the majority: {audit['votes_off_majority']:,} of the "
        f"{audit['votes_on_those_items']:,} on those items"
    )
    alpha_title = f"Krippendorff's alpha ({audit['alpha']['level']})"
    for title, key in ((alpha_title, "alpha"), ("Fleiss' kappa (nominal)", "kappa")):
        yield f"{title}: {format_coefficient(audit[key])}"
    duplicates = [
        f"{row['same_text']:,} in {row['split']} also in {row['also_in']} "
        f"({row['same_input']:,} with the same context)"
        for row in audit["repeated_texts"]
        if row["same_text"]
    ]
    yield f"Texts repeated across splits: {'; '.join(duplicates) or 'none'}"
    leaks = format_leaks(audit) or "none"
    yield f"Near-duplicates across splits, in text and context: {leaks}"


def format_coefficient(coefficient: Mapping[str, Any]) -> str:
    if reason := coefficient["undefined_because"]:
        return f"undefined, since {reason}"
    value, low, high = (format_number(coefficient[key]) for key in ("value", "low", "high"))
    return value if coefficient["low"] is None else f"{value} (95% interval {low} to {high})"


def format_leaks(audit: Audit) -> str:
    """Return the counts of items with a near-duplicate in an earlier split, or ''."""
    return "; ".join(
        f"{row['near_duplicates']:,} in {row['split']} with one in {row['also_in']}"
        for row in audit["repeated_texts"]
        if row["near_duplicates"]
    )


def format_interval(row: Mapping[str, Any], column: str, format_spec: str, prefix: str = "") -> str:
    """Return the value of `column`, and the bounds in `<prefix>low` and `<prefix>high`."""
    names = column, f"{prefix}low", f"{prefix}high"
    value, low, high = (format_number(row[name], format_spec) for name in names)
    return value if MISSING_VALUE in (low, high) else f"{value} ({low} to {high})"


def _format_provenance(audit: Audit) -> Iterator[str]:
    excluded_count = sum(row["count"] for row in audit["set_aside"] if row["kind"] == "item")
    actual_counts = {
        "items": audit["items"] + excluded_count,
        "votes": audit["votes_read"],
        "annotators": audit["annotators"],
    }
    for unit, reported in audit["reported"].items():
        actual = actual_counts[unit]
        comparison = "as found here" if actual == reported else f"but this copy has {actual:,}"
        yield f"Its authors report {reported:,} {unit}, {comparison}"
    for file_name, digest in audit["sha256"].items():
        yield f"SHA-256 of {file_name}: {digest}"


def _format_range(statistics: Mapping[str, float]) -> str:
    minimum, maximum = statistics["least"], statistics["most"]
    if minimum == maximum:
        return f"{maximum:,.0f}"
    return f"{minimum:,.0f} to {maximum:,.0f}, median {statistics['median']:,g}"
