"""The audit's findings in plain words, from a dataset's audit.json and analysis.json."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dissensus.annotation.false_discoveries import FALSE_DISCOVERY_RATE
from dissensus.annotation.flags import MIN_COMPARED_VOTES
from dissensus.annotation.replacement import MIN_ITEM_COUNT
from dissensus.io.paths import DatasetPaths
from dissensus.io.storage import read_json
from dissensus.report.audit import Audit, format_coefficient, format_leaks
from dissensus.report.markup import format_dataset_title

MAX_NAMED_ANNOTATORS = 5
MAX_NAMED_DIFFERENCES = 3
FLAG_DESCRIPTIONS = {
    "constant": "Nearly always the same vote (constant)",
    "random": "Votes that show no relation to the others' (random)",
    "inverted": "Votes that run against the others' (inverted)",
}
NO_ANNOTATOR_IDS = "The source does not say who cast the votes, so annotators cannot be compared."
NO_SHARED_ITEMS = (
    "No item has two votes, so agreement, annotators and the reliability of labels cannot be "
    "measured. Have some items labelled by several people."
)


@dataclass(frozen=True)
class DatasetAudit:
    name: str
    audit: Audit  # audit.json
    analysis: dict[str, Any]  # analysis.json

    @property
    def title(self) -> str:
        return format_dataset_title(self.name, self.audit["synthetic"])

    @property
    def annotator_obstacle(self) -> str | None:
        """The sentence that says why annotators cannot be compared, if so."""
        if not self.audit["items_with_several_votes"]:
            return NO_SHARED_ITEMS
        return None if self.audit["annotators"] else NO_ANNOTATOR_IDS

    def get_table(self, stem: str) -> pd.DataFrame:
        return pd.DataFrame(**self.analysis["tables"][stem]).fillna(np.nan).infer_objects()

    def get_group_differences(self) -> pd.DataFrame:
        """Return the rows by significance, without those that are another row's negative."""
        table = self.get_table("group_differences")
        table = table[table["class"].isin(self.analysis["features"])]
        is_pair = table.groupby("trait")["group"].transform("nunique") == 2
        is_mirror = is_pair & table.duplicated(["trait", "class", "p_value"])
        table = table.assign(is_significant=table["q_value"] <= FALSE_DISCOVERY_RATE)
        return table[~is_mirror].sort_values("p_value", kind="stable")


def read_dataset_audit(paths: DatasetPaths) -> DatasetAudit:
    return DatasetAudit(paths.name, read_json(paths.audit), read_json(paths.analysis))


def list_findings(dataset: DatasetAudit) -> list[str]:
    audit = dataset.audit
    item_count = audit["items"] - audit["unlabelled_items"]
    size = f"{format_count(audit['votes'], 'vote')} on {format_count(item_count, 'item')}"
    if audit["annotators"]:
        size += f", by {format_count(audit['annotators'], 'annotator')}"
    findings = [f"The corpus has {size}."]
    if audit["items_with_several_votes"]:
        findings.append(
            f"Agreement, as Krippendorff's alpha ({audit['alpha']['level']}), is "
            f"{format_coefficient(audit['alpha'])}. Chance would give 0, and unanimity 1."
        )
    if dataset.annotator_obstacle:
        findings.append(dataset.annotator_obstacle)
    else:
        findings += [*format_flag_findings(dataset), *format_group_findings(dataset)]
    findings += format_exclusion_findings(dataset)
    if audit["items_with_several_votes"]:
        findings += [format_label_finding(dataset), *_format_class_findings(dataset)]
    findings += format_replacement_findings(dataset.get_table("replacement_test"))
    if leaks := format_leaks(audit):
        findings.append(f"Some items have a duplicate or near-duplicate in another split: {leaks}.")
    return findings


def format_flag_findings(dataset: DatasetAudit) -> Iterator[str]:
    tested_count = dataset.analysis["tested_annotators"]
    minimum = f"{MIN_COMPARED_VOTES} or more votes beside someone else's"
    if not tested_count:
        yield f"No annotator can be checked for carelessness yet: that takes {minimum}."
        return
    flagged = dataset.get_table("annotators").query("flag != ''")
    verb = "are" if len(flagged) > 1 else "is"
    sentences = [
        f"Of the {format_count(tested_count, 'annotator')} with {minimum}, "
        f"{len(flagged) or 'none'} {verb} flagged as possibly careless."
    ]
    for flag, rows in flagged.groupby("flag"):
        sentences.append(f"{FLAG_DESCRIPTIONS[flag]}: {_format_names(rows['annotator'].tolist())}.")
    if len(flagged):
        sentences.append("Their votes still count.")
    yield " ".join(sentences)


def format_group_findings(dataset: DatasetAudit) -> Iterator[str]:
    table = dataset.get_group_differences()
    significant_rows = table[table["is_significant"]].to_dict("records")
    if len(table) and not significant_rows:
        traits = ", ".join(table["trait"].sort_values().unique())
        yield f"The groups that could be compared ({traits}) show no significant difference."
    for row in significant_rows[:MAX_NAMED_DIFFERENCES]:
        size, is_higher = abs(row["difference"]), row["difference"] > 0
        if dataset.analysis["kind"] == "ordinal":
            behavior = f"rate {size:.2f} points {'higher' if is_higher else 'lower'}"
        else:
            direction = "more" if is_higher else "less"
            behavior = (
                f"choose “{row['class']}” {100 * size:.1f} percentage points {direction} often"
            )
        yield (
            f"On the same items, annotators whose {row['trait']} is “{row['group']}” {behavior} "
            "than those of the other groups."
        )
    if len(significant_rows) > MAX_NAMED_DIFFERENCES:
        yield f"In all, {len(significant_rows):,} differences between groups are significant."


def format_exclusion_findings(dataset: DatasetAudit) -> Iterator[str]:
    if not (exclusion := dataset.analysis["exclusion"]):
        return
    alpha = dataset.audit["alpha"]
    yield (
        f"Excluding {_format_names(exclusion['annotators'])} removed "
        f"{format_count(exclusion['votes'], 'vote')}, left "
        f"{format_count(exclusion['lost_items'], 'item')} without a vote, and changed "
        f"{format_count(exclusion['changed_labels'], 'label')}, counting ties made or broken. With "
        f"those votes, alpha ({alpha['level']}) is "
        f"{format_coefficient(exclusion['previous_alpha'])}; without, {format_coefficient(alpha)}."
    )


def format_label_finding(dataset: DatasetAudit) -> str:
    histogram, tied_count = dataset.analysis["probability_histogram"], dataset.audit["tied_items"]
    sentence = (
        f"Labels with a probability of 90% or more that further votes would keep them: "
        f"{histogram[-1]:,} of {sum(histogram):,}."
    )
    if tied_count:
        sentence += f" A tie leaves {format_count(tied_count, 'item')} without a label."
    return sentence


def format_replacement_findings(table: pd.DataFrame) -> Iterator[str]:
    for row in table.itertuples():
        if pd.isna(row.passed):
            yield (
                f"{row.candidate} cannot be tested as a replacement: no annotator has "
                f"{MIN_ITEM_COUNT} items with its vote and another person's."
            )
        else:
            yield (
                f"{row.candidate} {'passes' if row.passed else 'does not pass'} as a replacement "
                f"for an annotator: it is shown to be as good, within a margin of {row.epsilon:g}, "
                f"as {row.winning_rate:.0%} of the tested annotators, and passing takes 50%."
            )


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _format_class_findings(dataset: DatasetAudit) -> Iterator[str]:
    classes = dataset.get_table("class_agreement").dropna(subset="nominal_alpha")
    if classes["nominal_alpha"].round(6).nunique() < 2:  # two exclusive classes have one alpha
        return
    lowest, highest = classes.sort_values("nominal_alpha").iloc[[0, -1]].to_dict("records")
    sentence = (
        f"Annotators agree least on “{lowest['class']}” (nominal alpha "
        f"{lowest['nominal_alpha']:.2f}) and most on “{highest['class']}” "
        f"({highest['nominal_alpha']:.2f})."
    )
    if dataset.analysis["kind"] != "multi_label":
        pairs = dataset.get_table("co_votes").query("`class` != other_class")
        pair = pairs.loc[pairs["count"].idxmax()]
        sentence += (
            f" The most frequent disagreement is “{pair['class']}” against "
            f"“{pair['other_class']}”: {2 * pair['count'] / pairs['count'].sum():.0%} of all."
        )
    yield sentence


def _format_names(names: Sequence[str]) -> str:
    text = ", ".join(names[:MAX_NAMED_ANNOTATORS])
    omitted_count = len(names) - MAX_NAMED_ANNOTATORS
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text
