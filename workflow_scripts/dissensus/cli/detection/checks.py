"""Checks a proposal against the votes that it yields: what an item is, and who an annotator is."""

import re
from itertools import permutations

import pandas as pd

from dissensus.annotation.agreement import compute_krippendorff_alpha
from dissensus.cli.detection.columns import (
    ANNOTATOR_WORDS,
    NON_VOTE_WORDS,
    ROUND_WORDS,
    SAMPLE_SIZE,
    DatasetEntry,
    count_duplicates,
    is_determined_by_key,
    is_target_name,
    tokenize_name,
)
from dissensus.cli.detection.proposal import Proposal
from dissensus.corpus.source import Source
from dissensus.errors import UserError, format_value, format_values
from dissensus.io.text_normalization import normalize_label
from dissensus.registries.layouts import LAYOUTS
from dissensus.tasks import build_task

MIN_FILE_OVERLAP = 0.05  # the share of items in several files, above which files are annotators
SESSION_TIME = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")
TOTALS_TEXT = re.compile(r"(?i)((grand )?totals?|sum|mean|average):?")
MIN_COMPARED_VOTES = 20  # fewer votes may coincide, or differ, by chance
MIN_LABEL_ROWS = 10  # if so many repeats all differ, they are the further labels of a vote
MIN_EXPLAINED_SHARE = 0.02  # the share of duplicates above which a column that explains them stops
MIN_UNEXPLAINED_SHARE = 0.2  # the share of duplicates that stops even without such a column
MIN_RATING_ALPHA = 0.05  # counts that are read as votes have a nominal alpha near or below 0
MIN_PARTITIONED_ITEMS = 10  # fewer items may be partitioned evenly by chance


def get_counted_votes(source: Source) -> pd.DataFrame:
    """Return the votes that are neither blank nor skipped, with their rows' columns."""
    votes = source.votes[(source.votes["value"] != "") & (source.votes["reason"] == "")]
    rows = source.rows[["part", "split"]].assign(item=pd.factorize(source.rows["item_id"])[0])
    has_item = (source.rows["text"] != "") | (source.rows["id"] != "")
    return votes[["value", "annotator"]].join(rows[has_item], how="inner")


def find_correction(source: Source, proposal: Proposal, user_entry: DatasetEntry) -> DatasetEntry:
    """Return the keys that correct the first inconsistency, or {}. Raise `UserError` if unsure."""
    votes = get_counted_votes(source)
    if votes.empty:
        return {}
    _check_totals(source)
    if not proposal.entry.get("labels"):
        _check_label_spellings(votes)
    if "layout" not in user_entry:
        _check_class_counts(votes, proposal.entry)
    note_count = len(proposal.notes)
    keys = (
        _check_files(source, votes, proposal, user_entry)
        or _check_duplicate_items(source, votes, proposal, user_entry)
        or _check_repeated_votes(source, votes, proposal, user_entry)
        or _check_partitioned_items(source, votes, proposal, user_entry)
    )
    if keys:  # the corrected proposal is checked again
        del proposal.notes[note_count:]
    return keys


def _check_files(
    source: Source, votes: pd.DataFrame, proposal: Proposal, user_entry: DatasetEntry
) -> DatasetEntry:
    """Return `annotator_per_file` if the files share items, and do not identify the annotators."""
    entry = proposal.entry
    is_valid_key = "annotator_per_file" in LAYOUTS[entry["layout"]].optional_keys
    if not is_valid_key or "annotator_per_file" in entry or "annotator" in user_entry:
        return {}
    file_items = votes.drop_duplicates(["part", "item"])
    parts = file_items["part"].unique()
    has_one_vote_each = len(file_items) > (1 - MIN_UNEXPLAINED_SHARE) * len(votes)
    # Without named sessions, Prodigy writes the start time in place of the annotator.
    annotator_count = sum(not SESSION_TIME.fullmatch(name) for name in votes["annotator"].unique())
    if len(parts) < 2 or annotator_count > 1:
        return {}
    _check_contained_files(source, votes)
    if not has_one_vote_each:
        return {}
    overlap = file_items["item"].duplicated().sum() / file_items["item"].nunique()
    names = [source.files[part].name for part in parts]
    stems = {re.sub(r"\d+", "", name) for name in names}
    has_rounds = len(stems) == 1 and tokenize_name(names[0]) & ROUND_WORDS
    if overlap >= MIN_FILE_OVERLAP and not has_rounds:
        if 1 < len(stems) <= len(names) / 2 and not isinstance(entry["source"], dict):
            raise UserError(
                f"{format_values(names, 4)} seem to be several files of each annotator. Join each "
                "annotator's files, or add a column of annotator ids. Or pass "
                "--annotator-per-file or --no-annotator-per-file."
            )
        return {"annotator_per_file": True, "annotator": None}
    if not isinstance(entry["source"], dict):
        proposal.notes.append(
            "The files are read as batches. If each is one annotator's, pass --annotator-per-file."
        )
    return {}


def _check_contained_files(source: Source, votes: pd.DataFrame) -> None:
    """Raise `UserError` if all the votes of a file are also in another, such as a later export."""
    hashes = pd.util.hash_pandas_object(votes[["item", "value"]], index=False)
    vote_sets = {part: set(values) for part, values in hashes.groupby(votes["part"].to_numpy())}
    large_sets = [item for item in vote_sets.items() if len(item[1]) >= MIN_COMPARED_VOTES]
    for (part, vote_set), (other_part, other_set) in permutations(large_sets, 2):
        if vote_set <= other_set:
            raise UserError(
                f"Every vote in {source.files[part].name} is also in "
                f"{source.files[other_part].name}, and would count twice. If it is a copy or an "
                "earlier export, omit it. Otherwise pass --annotator-per-file or "
                "--no-annotator-per-file."
            )


def _check_totals(source: Source) -> None:
    """Raise `UserError` if a file ends with a row of totals."""
    for index, text in source.rows.drop_duplicates("part", keep="last")["text"].items():
        if TOTALS_TEXT.fullmatch(text) and source.rows["text"].str.contains(" ").mean() > 0.5:
            raise UserError(f"{source.format_location(index)} seems to hold totals. Delete it.")


def _check_label_spellings(votes: pd.DataFrame) -> None:
    """Raise `UserError` if an annotator shares no label with the others, as TRUE beside 1."""
    pairs = votes[["annotator", "value"]].drop_duplicates()
    pairs = pairs.assign(value=pairs["value"].map(normalize_label)).drop_duplicates()
    is_shared = (
        pairs.duplicated("value", keep=False).groupby(pairs["annotator"]).agg(["any", "size"])
    )
    vote_counts = votes["annotator"].value_counts()
    for annotator in is_shared.index[~is_shared["any"] & (is_shared["size"] > 1)]:
        if len(is_shared) > 1 and annotator and vote_counts[annotator] >= MIN_COMPARED_VOTES:
            is_own = pairs["annotator"] == annotator
            raise UserError(
                f"{format_value(annotator)} uses the labels {format_values(pairs['value'][is_own])}"
                f", and the others {format_values(pairs['value'][~is_own].unique())}. Give each "
                "class its spellings, as in --labels yes=1,true no=0,false."
            )


def _check_class_counts(votes: pd.DataFrame, entry: DatasetEntry) -> None:
    """Raise `UserError` if the votes may be a count for each class, with totals that vary."""
    columns = entry.get("votes") or [entry.get("label") or ""]
    is_anonymous = not entry.get("annotator") and not any(
        tokenize_name(column) & ANNOTATOR_WORDS for column in columns
    )
    if entry["layout"] not in ("lists", "wide") or not is_anonymous:
        return
    values = votes["value"].unique()
    # Columns of 0 and 1 are more likely annotators than classes.
    min_value_count = 2 if entry["layout"] == "lists" else 3
    if "0" not in values or len(values) < min_value_count or not all(map(str.isdecimal, values)):
        return
    sample = votes[votes["item"].isin(votes["item"].unique()[:SAMPLE_SIZE])]
    counts = sample.groupby(["item", "value"]).size().unstack(fill_value=0)
    if len(counts) < MIN_COMPARED_VOTES or counts.sum(axis=1).nunique() > 1 or counts.shape[1] < 2:
        return
    task = build_task(list(counts), "categorical")
    alpha = compute_krippendorff_alpha(counts.to_numpy(), task).value
    if alpha is not None and alpha < MIN_RATING_ALPHA:
        raise UserError(
            f"The numbers in {format_values(columns)} agree no more than by chance, and may be a "
            "count for each class. If so, pass --layout counts with --votes and a column for each "
            f"class. If each is one annotator's vote, pass --layout {entry['layout']}."
        )


def _check_duplicate_items(
    source: Source, votes: pd.DataFrame, proposal: Proposal, user_entry: DatasetEntry
) -> DatasetEntry:
    """Merge items that the model cannot tell apart, or find the column that distinguishes them."""
    entry, rows = proposal.entry, source.rows
    layout = LAYOUTS[entry["layout"]]
    if layout.has_implicit_ids or layout.has_row_per_annotator or entry.get("merge_duplicates"):
        return {}
    items = votes[["item", "split"]].drop_duplicates("item")
    inputs = rows.loc[items.index, ["prefix", "text", "context", "group"]]
    items["input"] = inputs.groupby(list(inputs)).ngroup().array
    items = items[items["input"].duplicated(keep=False) & (inputs["text"] != "").array]
    if items.empty:
        return {}
    share = len(items) / votes["item"].nunique()
    votes = votes[votes["item"].isin(items["item"])]
    has_single_votes = len(votes) < 1.1 * len(items)
    if share >= MIN_EXPLAINED_SHARE and "prefix" not in user_entry:
        extra = source.extra.loc[votes.index].reset_index(drop=True)
        item_codes = votes["item"].reset_index(drop=True)
        item_columns = [
            column
            for column in extra
            if not tokenize_name(column) & NON_VOTE_WORDS
            and is_determined_by_key(item_codes, extra[column])
        ]
        item_extra = source.extra.loc[items.index, item_columns]
        columns = _find_distinguishing_columns(item_extra, items["input"])
        # With one vote in each item, a column named `label` is an answer.
        targets = list(filter(is_target_name, columns)) if has_single_votes else columns
        if keys := _select_prefix(targets, entry):
            return keys
        if columns and not has_single_votes:
            finding = (
                f"{len(items):,} items share their text with another, and differ in "
                f"{format_values(columns)}. If the annotators saw that, pass it with --prefix."
            )
            if share >= MIN_UNEXPLAINED_SHARE:
                raise UserError(f"{finding} If not, pass --prefix ''.")
            proposal.notes.append(finding)

    if "id" in user_entry or "merge_duplicates" in entry or entry.get("items_file"):
        return {}
    input_codes = votes["item"].map(items.set_index("item")["input"])
    has_other_annotators = count_duplicates(input_codes, votes["annotator"]) < 0.2 * len(items)
    is_in_one_split = is_determined_by_key(items["input"], items["split"])
    if is_in_one_split and (has_single_votes or (share >= 0.5 and has_other_annotators)):
        if not layout.has_row_per_vote:
            return {"id": None, "merge_duplicates": True}
        return {"id": None} if entry.get("id") else {}
    return {}


def _check_repeated_votes(
    source: Source, votes: pd.DataFrame, proposal: Proposal, user_entry: DatasetEntry
) -> DatasetEntry:
    """Find the column that explains why annotators vote several times on an item."""
    entry = proposal.entry
    votes = votes[votes["annotator"] != ""]
    pair_codes = votes.groupby(["item", "annotator"]).ngroup()
    repeat_count = count_duplicates(pair_codes)
    if not repeat_count or "conflicting_votes" in entry:
        return {}
    share = repeat_count / len(votes)
    columns = []
    alternative = (
        "If the column is part of the item, pass it with --prefix and --id ''. To exclude some of "
        "its values, pass --skip COLUMN=VALUE."
    )
    if share >= MIN_EXPLAINED_SHARE:
        extra = source.extra.loc[votes.index]
        columns = _find_distinguishing_columns(extra, pair_codes)
        if "id" not in user_entry and (keys := _select_prefix(columns, entry)):
            return keys | {"id": None}
        if _find_distinguishing_columns(votes[["part"]], pair_codes):
            columns.append("the file")
            alternative = "If each file is another annotator's, pass --annotator-per-file."
    conflict_count = repeat_count - count_duplicates(pair_codes, votes["value"])
    if not conflict_count:
        return {}
    annotator = f" in {format_value(entry['annotator'])}" if entry.get("annotator") else ""
    finding = (
        f"{repeat_count:,} of the {len(votes):,} votes repeat an annotator{annotator} on an item, "
        f"{conflict_count:,} with another label."
    )
    remedy = "--conflicting-votes first, last or drop"
    if columns:
        raise UserError(
            f"{finding} They differ in {format_values(columns)}. If these are rounds, pass "
            f"{remedy}. {alternative}"
        )
    if conflict_count == repeat_count >= MIN_LABEL_ROWS:
        raise UserError(
            f"{finding} If a vote has a row for each of its labels, join them in one cell with "
            f"'|'. If these are corrections, pass {remedy}."
        )
    if share >= MIN_UNEXPLAINED_SHARE:
        raise UserError(
            f"{finding} If these are rounds, pass {remedy}. If they are different items or "
            "annotators, pass --id, --context or --annotator."
        )
    proposal.notes.append(f"{finding} {remedy} says which counts; the default is drop.")
    return {}


def _check_partitioned_items(
    source: Source, votes: pd.DataFrame, proposal: Proposal, user_entry: DatasetEntry
) -> DatasetEntry:
    """Find a column that partitions the votes on a text into groups of one size, as targets do.

    The answers to another question would give groups of varying sizes.
    """
    entry = proposal.entry
    if "prefix" in entry or "id" in user_entry or not LAYOUTS[entry["layout"]].has_row_per_vote:
        return {}
    sample = votes[votes["item"].isin(votes["item"].unique()[:SAMPLE_SIZE])]
    for column, values in source.extra.loc[sample.index].items():
        if tokenize_name(column) & NON_VOTE_WORDS or (values == "").any():
            continue
        sizes = sample.assign(value=values.array).groupby(["item", "value"]).size()
        item_codes = sizes.index.get_level_values(0)
        if item_codes[item_codes.duplicated()].nunique() < MIN_PARTITIONED_ITEMS:
            continue
        size = sizes.mode().iloc[0]
        is_even = (sizes == size).mean() > 0.8 and values.nunique() <= len(values) / 2
        # A balanced panel is partitioned evenly by a trait.
        is_trait = entry.get("annotator") and is_determined_by_key(sample["annotator"], values)
        if not is_even or (is_trait and not is_target_name(column)):
            continue
        if (size > 1 or not entry.get("annotator")) and (keys := _select_prefix([column], entry)):
            return keys | {"id": None}
        if size > 1:
            raise UserError(
                f"A text has {size} votes for each of its values of {format_value(column)}. If the "
                "annotators saw that column, pass it with --prefix and --id ''. If not, pass "
                "--prefix ''."
            )
    return {}


def _find_distinguishing_columns(table: pd.DataFrame, keys: pd.Series) -> list[str]:
    """Return the columns that differ between rows with equal `keys`, except row ids and times."""
    max_duplicate_count = 0.1 * count_duplicates(keys)
    return [
        column
        for column in table
        if table[column].nunique() <= len(table) / 2
        and not tokenize_name(column) & (NON_VOTE_WORDS - ROUND_WORDS - {"id"})
        and count_duplicates(keys, table[column]) <= max_duplicate_count
    ]


def _select_prefix(columns: list[str], entry: DatasetEntry) -> DatasetEntry:
    """Return `prefix` if exactly one of `columns` is named as the target of the judgement."""
    # Prodigy's binary task has the target under `label`.
    targets = [name for name in columns if is_target_name(name) or name == "label"]
    if len(targets) != 1 or "prefix" in entry or entry.get("items_file"):
        return {}
    return {"prefix": targets}
