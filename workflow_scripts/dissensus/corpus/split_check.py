"""What training requires of a dataset's splits. The audit requires none of it."""

import pandas as pd

from dissensus.config import SPLITS
from dissensus.errors import UserError, format_value, format_values
from dissensus.tasks.votes import get_class_names


def check_splits(items: pd.DataFrame, dataset: str, is_ordinal: bool) -> None:
    """Raise `UserError` if a split is empty, or if an unordered class has no training vote."""
    subject = f"The dataset {format_value(dataset)} can be audited, but not trained on"
    if empty_splits := [split for split in SPLITS if not (items["split"] == split).any()]:
        raise UserError(
            f"{subject}: none of its {len(items)} items is in {format_values(empty_splits)}. "
            "Training needs all three splits: add items or groups, or name the splits in a "
            "`split` column."
        )
    train_items = items[items["split"] == "train"]
    for name in get_class_names(items):
        if not is_ordinal and not train_items[f"n_{name}"].any():
            raise UserError(
                f"{subject}: no training item has a vote for the class {format_value(name)} "
                f"(votes in all splits: {items[f'n_{name}'].sum()}). Merge it with another class "
                "in `labels`, list it under `not_votes`, or try another `split_seed`."
            )
