"""The input and output types of a summarization backend."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Document:
    text: str
    query: str = ""


@dataclass(frozen=True)
class SummaryFailure:
    """Why one document has no summary. A cause that affects every document is a `UserError`."""

    reason: str


type SummaryResult = str | SummaryFailure
# A backend yields each result when it is ready, in any order, so that a later crash cannot lose it.
type BackendResults = Iterator[tuple[Document, SummaryResult]]
