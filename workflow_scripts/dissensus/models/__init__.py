"""The `Classifier` protocols, and their implementation for transformers models."""
