"""Paths, atomic writes, digests and versioned tables."""
