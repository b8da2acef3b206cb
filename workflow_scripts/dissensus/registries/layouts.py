"""The layouts: the ways in which a file can arrange votes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LayoutSpec:
    name: str
    description: str
    # (SourceFile, ReaderConfig, extra column names) -> ParsedAnnotations.
    read: str
    # The keys of a dataset that it needs, and the other layout-specific keys that it accepts.
    required_keys: tuple[str, ...] = ()
    optional_keys: tuple[str, ...] = ()
    # Whether an item spans several rows. If so, and `id` is unset, equal texts are one item.
    has_row_per_vote: bool = False
    # Whether a row is one annotator, also without the key `annotator`.
    has_row_per_annotator: bool = False
    # Whether `votes` lists a column for each class, and so declares the classes.
    has_class_columns: bool = False
    # Whether the reader supplies ids without the key `id`. They restart in each split's file.
    has_implicit_ids: bool = False
    # The first object of a JSON file -> whether `init` proposes this layout. Of several layouts
    # that match, it takes the last.
    matches_record: str | None = None
    # (SourceFile, the file's records) -> records of the items' fields, from which `init` proposes
    # `id`, `text`, `context` and `split`.
    iter_item_records: str | None = None


LAYOUTS = {
    layout.name: layout
    for layout in (
        LayoutSpec(
            "long",
            "a row per vote",
            read="dissensus.corpus.layouts.long:read_annotations",
            required_keys=("text", "label"),
            optional_keys=("id", "annotator", "annotator_per_file", "sheet", "quotes"),
            has_row_per_vote=True,
        ),
        LayoutSpec(
            "wide",
            "a row per item, a column per annotator",
            read="dissensus.corpus.layouts.wide:read_annotations",
            required_keys=("text", "votes"),
            optional_keys=("id", "slots", "merge_duplicates", "sheet", "quotes"),
        ),
        LayoutSpec(
            "counts",
            "a row per item, a column per class",
            read="dissensus.corpus.layouts.counts:read_annotations",
            required_keys=("text", "votes"),
            optional_keys=("id", "merge_duplicates", "sheet", "quotes"),
            has_class_columns=True,
        ),
        LayoutSpec(
            "indicators",
            "a row per vote, a 0/1 column per class",
            read="dissensus.corpus.layouts.indicators:read_annotations",
            required_keys=("text", "votes"),
            optional_keys=("id", "annotator", "annotator_per_file", "sheet", "quotes"),
            has_row_per_vote=True,
            has_class_columns=True,
        ),
        LayoutSpec(
            "lists",
            "a row per item, its votes in a list",
            read="dissensus.corpus.layouts.lists:read_annotations",
            required_keys=("text", "label"),
            optional_keys=("id", "annotator", "merge_duplicates", "sheet", "quotes"),
        ),
        LayoutSpec(
            "survey",
            "a row per annotator, a column per item",
            read="dissensus.corpus.layouts.survey:read_annotations",
            required_keys=("votes",),
            optional_keys=("text", "annotator", "header_rows", "sheet", "quotes"),
            has_row_per_annotator=True,
            has_row_per_vote=True,
        ),
        LayoutSpec(
            "lewidi",
            "as in the LeWiDi shared tasks",
            read="dissensus.corpus.layouts.lewidi:read_annotations",
            optional_keys=("text",),
            has_implicit_ids=True,
            matches_record="dissensus.corpus.layouts.lewidi:matches_record",
        ),
        LayoutSpec(
            "label_studio",
            "Label Studio's JSON export",
            read="dissensus.corpus.layouts.label_studio:read_annotations",
            required_keys=("text",),
            optional_keys=("id", "label", "annotator_per_file", "merge_duplicates"),
            matches_record="dissensus.corpus.layouts.label_studio:matches_record",
            iter_item_records="dissensus.corpus.layouts.label_studio:iter_item_records",
        ),
    )
}
