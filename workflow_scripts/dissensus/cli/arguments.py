"""The arguments that several subcommands share."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]

# The help of each dataset key that names one column, and of each that names several.
SINGLE_COLUMN_HELP = {
    "id": "the item id",
    "text": "the annotated text",
    "annotator": "the annotator id",
    "label": "the vote, or the question's name",
    "split": "train, dev or test",
    "group": "items with the same value stay in one split, such as a conversation's",
}
MULTI_COLUMN_HELP = {
    "votes": "one per annotator (wide), class (counts, indicators) or item (survey)",
    "context": "read after the text, and truncated first",
    "prefix": "read before the text, and never truncated",
}
FILE_FORMAT_KEYS = ("encoding", "sheet", "quotes")


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run",
        type=Path,
        metavar="RUN",
        help="a run directory, its parent mode directory for all seeds, or an export",
    )


def add_force_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")


def add_file_format_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", type=_parse_encoding, help="default: UTF-8")
    parser.add_argument("--sheet", help="the sheet to read, in a workbook that has several")
    parser.add_argument(
        "--no-quotes",
        dest="quotes",
        action="store_const",
        const=False,
        help="treat quotation marks as ordinary characters",
    )


def format_flag(config_key: str) -> str:
    return "--" + config_key.replace("_", "-")


def get_specified_values(options: argparse.Namespace, keys: Iterable[str]) -> dict[str, Any]:
    """Return the values of those `keys` whose flags are on the command line."""
    return {key: value for key in keys if (value := getattr(options, key)) is not None}


def _parse_encoding(name: str) -> str:
    from dissensus.config import normalize_encoding

    try:
        return normalize_encoding(name)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
