"""Label Studio's JSON export: a task per item, with each annotator's answers to its questions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from dissensus.config import ReaderConfig
from dissensus.corpus.exclusions import SKIPPED
from dissensus.corpus.formats.cells import format_nested
from dissensus.corpus.formats.file import SourceFile, format_cell, select_unique_name
from dissensus.corpus.formats.records import Record, build_record_table, iter_json_records
from dissensus.corpus.layouts.annotations import (
    ParsedAnnotations,
    build_annotations,
    build_vote_table,
    list_required_columns,
)
from dissensus.errors import UserError

ANSWER_LIST_KEYS = ("annotations", "completions")  # the second before release 1.0
# The types of result that are votes, each with the key of its `value` that has the answer.
ANSWER_KEYS = {
    "choices": "choices",
    "rating": "rating",
    "number": "number",
    "taxonomy": "taxonomy",
    "pairwise": "selected",
}


class Answer(NamedTuple):
    row_number: int
    annotator: str
    exclusion_reason: str
    choices: tuple[tuple[str, str], ...]  # (question, label)


def read_annotations(
    file: SourceFile, config: ReaderConfig, extra_columns: Sequence[str]
) -> ParsedAnnotations:
    answers: list[Answer] = []
    types_by_question: dict[str, str] = {}

    def iter_tasks() -> Iterator[Record]:
        for row_number, task in iter_json_records(file):
            answers.extend(_parse_answers(file, row_number, task, types_by_question))
            yield row_number, task

    columns = list_required_columns(config, *extra_columns)
    table = build_record_table(file, iter_item_records(file, iter_tasks()), columns, config.skip)
    question = config.label or ""
    if types_by_question and question not in file.optional_columns:
        names = sorted(types_by_question)
        question = select_unique_name(file, names, config.label, "question", "label")
    values_by_choices = {}
    for choices in {answer.choices for answer in answers}:
        labels = [label for name, label in choices if name.lower() == question.lower()]
        values_by_choices[choices] = format_nested(labels) if labels else ""
    votes = build_vote_table(
        file,
        ((row, annotator, values_by_choices[choices]) for row, annotator, _, choices in answers),
    )
    votes["reason"] = [answer.exclusion_reason for answer in answers]
    return build_annotations(table, config, votes.astype("str"), extra_columns)


def list_questions(file: SourceFile) -> dict[str, str]:
    """Return the type of each question that has an answer, such as "choices" or "rating"."""
    types_by_question: dict[str, str] = {}
    for row_number, task in iter_json_records(file):
        _parse_answers(file, row_number, task, types_by_question)
    return types_by_question


def matches_record(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and not record.keys().isdisjoint(ANSWER_LIST_KEYS)


def iter_item_records(file: SourceFile, tasks: Iterable[Record]) -> Iterator[Record]:
    """Yield each task's `data`, with the task's id if `data` has none."""
    for row_number, task in tasks:
        if not isinstance(task.get("data"), dict):
            raise UserError(
                f"{file.format_location(row_number)} has no `data`. Export from Label Studio as "
                "JSON. Its JSON-MIN and CSV exports have a row per vote, which is the long layout."
            )
        yield row_number, {"id": task.get("id")} | task["data"]


def _parse_answers(
    file: SourceFile, row_number: int, task: dict[str, Any], types_by_question: dict[str, str]
) -> list[Answer]:
    """Return the answers to `task`, and add their questions to `types_by_question`."""
    answers = []
    try:
        for annotation in next(filter(None, map(task.get, ANSWER_LIST_KEYS)), ()):
            reason = _get_exclusion_reason(annotation)
            choices = []
            for result in [] if reason else annotation["result"]:
                if key := ANSWER_KEYS.get(result.get("type")):
                    question = result["from_name"]
                    types_by_question[question] = result["type"]
                    choices += [(question, label) for label in _list_labels(result["value"][key])]
            annotator = annotation.get("completed_by")
            if isinstance(annotator, dict):
                annotator = annotator.get("id") or annotator.get("email")
            answers.append(Answer(row_number, format_cell(annotator), reason, tuple(choices)))
    except (AttributeError, KeyError, TypeError):
        raise UserError(
            f"{file.format_location(row_number)} has `annotations` that are not in Label Studio's "
            "format. Export the project again, as JSON."
        ) from None
    return answers


def _get_exclusion_reason(annotation: dict[str, Any]) -> str:
    if annotation.get("was_cancelled") or annotation.get("skipped"):
        return SKIPPED
    is_rejected = annotation.get("last_action") == "rejected"
    return f"{SKIPPED}: rejected in review" if is_rejected else ""


def _list_labels(answer: Any) -> list[str]:
    """Return the labels of an answer. A choice in a taxonomy is a path, joined with slashes."""
    choices = answer if isinstance(answer, list) else [answer]
    return ["/".join(path) if isinstance(path, list) else format_cell(path) for path in choices]
