"""The kinds of task. `dissensus.tasks` implements them, and is too slow to import for a config."""

from typing import Literal

TaskKind = Literal["categorical", "ordinal", "multi_label"]
# Joins the class names of a multi-label vote, in class order. The empty set is "".
CLASS_SEPARATOR = "|"
