"""Fine-tune transformers on annotators' disagreement, and compare the ways of doing it."""

__version__ = "0.6.0"
