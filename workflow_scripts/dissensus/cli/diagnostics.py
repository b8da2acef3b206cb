"""Log output and error hints for the subcommands that run outside Snakemake."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from dissensus.cli.arguments import MULTI_COLUMN_HELP, SINGLE_COLUMN_HELP, format_flag
from dissensus.errors import UserError

# In the order in which a hint lists them.
FLAGS_BY_CONFIG_KEY = {
    key: format_flag(key)
    for key in (
        *SINGLE_COLUMN_HELP,
        *MULTI_COLUMN_HELP,
        *("layout", "labels", "not_votes", "order", "encoding", "sheet"),
        *("multi_label", "label_separator", "empty_labels", "conflicting_votes", "skip"),
        *("annotator_per_file", "merge_duplicates", "items_file", "items_id", "header_rows"),
    )
} | {"quotes": "--no-quotes"}


def configure_logging() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dissensus").setLevel(logging.INFO)


@contextmanager
def suggest_flags_on_error() -> Iterator[None]:
    """Append to a `UserError` the flags for its `config_keys`, since the command has no config."""
    try:
        yield
    except UserError as error:
        flags = [flag for key, flag in FLAGS_BY_CONFIG_KEY.items() if key in error.config_keys]
        if not flags:
            raise
        raise UserError(f"{error}\nHere, pass {' or '.join(flags)}.") from None
