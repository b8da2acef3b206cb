"""Summarization of long documents, and the scores of the summaries."""
