"""`dissensus init`: writes a study config for files of votes."""

import argparse
import shlex
from pathlib import Path

from dissensus.cli.arguments import (
    FILE_FORMAT_KEYS,
    MULTI_COLUMN_HELP,
    SINGLE_COLUMN_HELP,
    Subparsers,
    add_file_format_arguments,
    add_force_argument,
    format_flag,
    get_specified_values,
)
from dissensus.cli.diagnostics import suggest_flags_on_error
from dissensus.cli.terminal.command import DEFAULT_CONFIG
from dissensus.registries.layouts import LAYOUTS

# The help of the keys whose flags have a negative form, which overrides the detection.
BOOLEAN_KEY_HELP = {
    "annotator_per_file": "each file has one annotator's votes",
    "merge_duplicates": "rows with equal texts are one item",
    "multi_label": "a vote is a set of classes",
}
VALUE_LIST_HELP = {
    "not_votes": "values to exclude, such as 'unsure'",
    "empty_labels": "values that mean the empty set of classes, such as 'none'",
    "order": "the classes of a scale, lowest first; '' for unordered classes",
    "traits": "the columns that describe an annotator",
}
SINGLE_VALUE_HELP = {
    "items_file": "a second file that has the texts",
    "items_id": "its column of item ids",
    "traits_file": "a file that has a row per annotator",
    "label_separator": "the character between the classes of a vote",
}
DATASET_KEYS = (
    *("layout", *SINGLE_COLUMN_HELP, *MULTI_COLUMN_HELP, *FILE_FORMAT_KEYS),
    *(*BOOLEAN_KEY_HELP, *VALUE_LIST_HELP, *SINGLE_VALUE_HELP),
    *("slots", "labels", "skip", "questions", "conflicting_votes", "header_rows"),
)


def add_parser(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser(
        "init",
        help="write a study config for files of votes",
        description="Write a study config for files of votes. Keys without a flag are detected.",
    )
    parser.set_defaults(run_command=run_command)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="or a directory")
    parser.add_argument(
        "-o", "--output", type=Path, default=DEFAULT_CONFIG, help="default: %(default)s"
    )
    add_force_argument(parser)
    layout_help = "; ".join(f"{name}: {layout.description}" for name, layout in LAYOUTS.items())
    parser.add_argument(
        "--layout", type=str.lower, choices=list(LAYOUTS), help=layout_help.replace("%", "%%")
    )
    for key, help_text in SINGLE_COLUMN_HELP.items():
        parser.add_argument(f"--{key}", metavar="COLUMN", help=help_text)
    for key, help_text in MULTI_COLUMN_HELP.items():
        parser.add_argument(f"--{key}", nargs="+", metavar="COLUMN", help=help_text)
    parser.add_argument(
        "--slots", action="store_const", const=True, help="a --votes column is not one annotator"
    )
    parser.add_argument("--labels", nargs="+", metavar="CLASS=A,B", help="each class's values")
    parser.add_argument("--skip", nargs="+", metavar="COLUMN=A,B", help="rows to exclude")
    parser.add_argument(
        "--questions", nargs="*", metavar="NAME", help="a dataset for each; default: all of them"
    )
    parser.add_argument(
        "--conflicting-votes",
        choices=("drop", "first", "last"),
        help="what counts if an annotator votes twice on an item",
    )
    parser.add_argument(
        "--header-rows", type=int, choices=(1, 2), help="2: the texts are under the header (survey)"
    )
    for key, help_text in BOOLEAN_KEY_HELP.items():
        parser.add_argument(format_flag(key), action=argparse.BooleanOptionalAction, help=help_text)
    for key, help_text in VALUE_LIST_HELP.items():
        parser.add_argument(format_flag(key), nargs="+", metavar="VALUE", help=help_text)
    for key, help_text in SINGLE_VALUE_HELP.items():
        parser.add_argument(format_flag(key), metavar="VALUE", help=help_text)
    add_file_format_arguments(parser)


def run_command(options: argparse.Namespace) -> None:
    from dissensus.cli.detection.draft import write_study_config

    user_keys = get_specified_values(options, DATASET_KEYS)
    for key in user_keys.keys() & {"labels", "skip"}:
        user_keys[key] = _parse_value_lists(user_keys[key])
    with suggest_flags_on_error():
        print(write_study_config(options.files, user_keys, options.output, options.force))
    config_flag = ""
    if options.output != DEFAULT_CONFIG:
        config_flag = f" --configfile {shlex.quote(str(options.output))}"
    print(
        f"\nNext: `dissensus run audit{config_flag}` to check the votes, or "
        f"`dissensus run{config_flag}` to train."
    )


def _parse_value_lists(arguments: list[str]) -> dict[str, list[str]]:
    """Parse `NAME=A,B` arguments into each name's values. A bare `NAME` is its own value."""
    value_lists: dict[str, list[str]] = {}
    for argument in filter(None, arguments):
        name, _, values = argument.partition("=")
        value_lists.setdefault(name, []).extend((values or name).split(","))
    return value_lists
