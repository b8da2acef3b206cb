"""The exception for errors that the user can fix, and functions that format its messages."""

from collections.abc import Iterable
from difflib import get_close_matches

INTERNAL_ERROR_MESSAGE = "This is a fault in Dissensus."


class UserError(Exception):
    """An error that is shown without a traceback. Its message gives location, cause and remedy.

    `config_keys` lists the dataset keys that the message tells the user to set, so that a command
    without a config file can name the equivalent flags.
    """

    def __init__(self, message: str, *, config_keys: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.config_keys = config_keys


def format_value(value: object, max_length: int = 60) -> str:
    """Return `value` quoted, on one line, and truncated to `max_length` characters."""
    text = str(value)
    if len(text) > max_length:
        text = text[: max_length - 1] + "…"
    return repr(text)


def format_values(values: Iterable[object], max_count: int = 20) -> str:
    """Return the first `max_count` values, quoted and comma-separated, and a count of the rest."""
    quoted_values = [format_value(value, 40) for value in values]
    text = ", ".join(quoted_values[:max_count])
    if len(quoted_values) > max_count:
        text += f" and {len(quoted_values) - max_count} more"
    return text


def suggest_closest_match(invalid_name: object, valid_names: Iterable[str]) -> str:
    """Return a sentence that gives the most similar valid name, or all if none is similar."""
    names = {name.lower(): name for name in valid_names}
    if matches := get_close_matches(str(invalid_name).lower(), names, n=1):
        return f"Did you mean {format_value(names[matches[0]])}?"
    return f"Choose from {format_values(names.values(), 40)}."
