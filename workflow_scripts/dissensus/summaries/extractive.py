"""The `extractive` backend: selects sentences by maximal marginal relevance over TF-IDF."""

from collections.abc import Sequence

import numpy as np
import regex
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from tokenizers import Tokenizer

from dissensus.summaries.chunking import (
    count_tokens,
    join_within_budget,
    split_into_chunks,
    split_sentences,
)
from dissensus.summaries.records import BackendResults, Document

PASSAGE_TOKENS = 48  # the segment length in a text without sentence boundaries
# Similarity to the whole document breaks ties, and is the only criterion without a query.
CENTRALITY_WEIGHT = 0.25
REDUNDANCY_WEIGHT = 0.3
STEM_LENGTH = 6  # language-independent stemming: "vaccine" matches "vaccination"
# Chinese and Japanese have no spaces, so each character is a term.
TERM_PATTERN = regex.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")


def summarize_documents(
    documents: Sequence[Document], counter: Tokenizer, token_budget: int
) -> BackendResults:
    for document in documents:
        segments = _split_segments(counter, document.text, token_budget)
        # Each segment has at least one token, so at most `token_budget` of them fit.
        ranked_indices = _rank_segments(segments, document.query, max_count=token_budget)
        yield document, join_within_budget(counter, segments, ranked_indices, token_budget)


def _split_segments(counter: Tokenizer, text: str, token_budget: int) -> list[str]:
    """Return the distinct sentences of `text`, splitting those over `token_budget` further."""
    segments = []
    for sentence in split_sentences(text):
        if count_tokens(counter, sentence) <= token_budget:
            segments.append(sentence)
        else:
            segments += split_into_chunks(counter, sentence, min(PASSAGE_TOKENS, token_budget // 2))
    return list(dict.fromkeys(segments))


def _extract_terms(text: str) -> list[str]:
    words = TERM_PATTERN.findall(text.lower())
    return [word[:STEM_LENGTH] for word in words if word not in ENGLISH_STOP_WORDS]


def _rank_segments(segments: list[str], query: str, max_count: int) -> list[int]:
    """Return the indices of the best `max_count` segments, by maximal marginal relevance."""
    terms = [_extract_terms(segment) for segment in segments]
    if not any(terms):
        return list(range(len(segments)))
    # Fitted on this document alone, so that its summary does not depend on other documents.
    vectorizer = TfidfVectorizer(analyzer=list, sublinear_tf=True)
    vectors = vectorizer.fit_transform(terms)  # (segments, terms), with unit rows
    query_vector = vectorizer.transform([_extract_terms(query)]).toarray()[0]
    centrality = _scale_by_max(vectors @ np.asarray(vectors.sum(axis=0))[0])
    relevance = _scale_by_max(
        _scale_by_max(vectors @ query_vector) + CENTRALITY_WEIGHT * centrality
    )

    ranked_indices, redundancy = [], np.zeros(len(segments))
    for _ in range(min(max_count, len(segments))):
        best_index = int(np.argmax(relevance - REDUNDANCY_WEIGHT * redundancy))
        ranked_indices.append(best_index)
        relevance[best_index] = -np.inf
        redundancy = np.maximum(redundancy, vectors @ vectors[best_index].toarray()[0])
    return ranked_indices


def _scale_by_max(scores: np.ndarray) -> np.ndarray:
    return np.asarray(scores / (scores.max() or 1))
