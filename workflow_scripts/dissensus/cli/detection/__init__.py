"""Proposes a study config from a file of votes, for `dissensus init`."""
