"""Metrics, calibration and comparisons of stored predictions against annotators' votes."""
