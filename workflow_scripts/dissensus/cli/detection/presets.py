"""What is known of each annotation tool's export: its columns, and its marks of skipped work."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import pandas as pd

from dissensus.cli.detection.columns import DatasetEntry, sample_distinct_values
from dissensus.io.text_normalization import normalize_label

SKIPPED_STATUSES = {"rejected", "skipped", "ignored", "expired", "discarded", "draft", "cancelled"}
SKIPPED_STATUSES |= {"canceled", "spam", "survey preview", "survey test"}
STATUS_PATTERN = re.compile(
    r"(?i)((assignment|annotation|response|task|hit|vote|submission|approval)[\W_]?)?status"
)
SKIP_FLAG_PATTERN = re.compile(
    r"(?i)_?(is_|was_)?(skip|skipped|rejected|cancell?ed|tainted)|.*_very_unclear"
)


@dataclass(frozen=True)
class Preset:
    """The patterns are regular expressions that match a whole column name."""

    tool: str = ""
    markers: tuple[str, ...] = ()  # the preset applies if each matches a column
    item_columns: str = ".*"
    vote_columns: str = ".*"
    metadata_columns: str = ""  # neither of the two, even if their patterns match
    # The keys that name a column. Of the alternatives, the first that the file has is taken.
    column_keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    keys: DatasetEntry = field(default_factory=dict)
    prefix_column: str = ""  # says what was asked of a text, if it has several values
    skip: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def select_item_columns(self, columns: Iterable[str]) -> list[str]:
        return self._select_columns(self.item_columns, columns)

    def select_vote_columns(self, columns: Iterable[str]) -> list[str]:
        return self._select_columns(self.vote_columns, columns)

    def _select_columns(self, pattern: str, columns: Iterable[str]) -> list[str]:
        regex = re.compile(f"(?!(?:{self.metadata_columns})$)(?:{pattern})", re.I | re.S)
        return list(filter(regex.fullmatch, columns))


PRODIGY_METADATA = r"_.*|(options|config|tokens|spans|versions)(\..*)?|score|priority|flagged"
PRODIGY_ANNOTATOR = {"annotator": ("_annotator_id", "_session_id")}
PRESETS = (
    Preset(
        "Prodigy",
        ("_input_hash", "answer", "accept"),
        metadata_columns=PRODIGY_METADATA,
        column_keys={"label": ("accept",), **PRODIGY_ANNOTATOR},
        keys={"layout": "long"},
        skip={"answer": ("ignore", "reject")},
    ),
    Preset(
        "Prodigy",
        ("_input_hash", "answer"),
        metadata_columns=PRODIGY_METADATA,
        column_keys={"label": ("answer",), **PRODIGY_ANNOTATOR},
        keys={"layout": "long"},
        prefix_column="label",
        skip={"answer": ("ignore",)},
    ),
    Preset(
        "Mechanical Turk",
        ("WorkerId", r"Input\..*", r"Answer\..*"),
        item_columns=r"HITId|Input\..*",
        vote_columns=r"Answer\..*",
        column_keys={"annotator": ("WorkerId",)},
        skip={"Reject": ("*",)},
    ),
    Preset(
        "Toloka",
        ("INPUT:.*", "OUTPUT:.*"),
        item_columns="ASSIGNMENT:task_id|INPUT:.*",
        vote_columns="OUTPUT:.*",
        column_keys={"annotator": ("ASSIGNMENT:worker_id",)},
    ),
    Preset(
        "Appen",
        ("_unit_id", "_worker_id|_trusted_judgments"),
        metadata_columns="_(?!unit_id).*|orig_.*",
        column_keys={"annotator": ("_worker_id",)},
    ),
    Preset(
        "Potato",
        ("displayed_text", r".*:::.*|label_annotations\..*"),
        item_columns="id|instance_id|displayed_text",
        vote_columns=r".*:::.*|label_annotations\..*",
        metadata_columns="span_annotation:::.*|.*(free_response|bad_text|text_box)",
        column_keys={"annotator": ("user", "user_id"), "text": ("displayed_text",)},
    ),
    Preset(
        "Argilla",
        (r"fields\..*", r"responses\..*\.value"),
        item_columns=r"id|fields\..*|metadata\.split",
        vote_columns=r"responses\..*",
    ),
    Preset(
        "Argilla",
        (r".*\.responses\.users",),
        vote_columns=r".*\.responses(\.users|\.status)?",
        metadata_columns=r"_server_id|.*\.suggestion.*",
    ),
    Preset(
        "Label Studio",
        ("annotation_id", "annotator", "lead_time"),
        metadata_columns="annotation_id|lead_time|agreement",
        column_keys={"annotator": ("annotator",)},
    ),
    Preset(
        "Qualtrics",
        ("StartDate", "ResponseId"),
        metadata_columns=(
            "(Start|End|Recorded)Date|Status|IPAddress|Progress|Duration.*|Finished|Recipient.*|"
            "External.*|Location.*|DistributionChannel|UserLanguage|Q_.*|.*_(TEXT|DO)(_.*)?|"
            ".*_(First Click|Last Click|Page Submit|Click Count)"
        ),
        column_keys={"annotator": ("ResponseId",)},
        keys={"layout": "survey", "header_rows": 2},
        # The codes of previews, tests and spam in an export with numeric values.
        skip={"Status": ("1", "2", "8", "9", "12", "17")},
    ),
)


def find_preset(columns: Collection[str]) -> Preset:
    """Return the first preset whose markers are all in `columns`, or else one without effect."""
    for preset in PRESETS:
        if all(
            any(re.fullmatch(marker, column, re.I) for column in columns)
            for marker in preset.markers
        ):
            return preset
    return Preset()


def build_preset_keys(preset: Preset, table: pd.DataFrame) -> DatasetEntry:
    """Return the keys of `preset` for the columns of `table`, with `skip` for any status column."""
    columns_by_key = {column.lower(): column for column in table if (table[column] != "").any()}
    entry = dict(preset.keys)
    for key, names in preset.column_keys.items():
        if matches := [name.lower() for name in names if name.lower() in columns_by_key]:
            entry[key] = columns_by_key[matches[0]]
    if preset.prefix_column in table and table[preset.prefix_column].nunique() > 1:
        entry["prefix"] = [preset.prefix_column]
    preset_values = {name.lower(): values for name, values in preset.skip.items()}
    entry["skip"] = {}
    for key, column in columns_by_key.items():
        skipped_labels = set(preset_values.get(key, ()))
        if STATUS_PATTERN.fullmatch(column):
            skipped_labels |= SKIPPED_STATUSES
        elif SKIP_FLAG_PATTERN.fullmatch(column):
            skipped_labels |= {"true", "1", "yes"}
        values = select_present_values(table[column], skipped_labels) if skipped_labels else []
        if "*" in skipped_labels or values:
            entry["skip"][column] = values or ["*"]
    return entry


def select_present_values(values: pd.Series, labels: Collection[str]) -> list[str]:
    """Return the distinct `values` whose normal form is in `labels`."""
    return [value for value in sample_distinct_values(values) if normalize_label(value) in labels]
