"""Fingerprints: hashes of a stage's version, its settings and the content of its inputs.

No path, modification time or source code is part of one.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dissensus.io.digests import hash_text

# In a mapping of settings, lists the keys that the job receives and its fingerprint leaves out.
EXCLUDED_KEYS = "$excluded"


@dataclass(frozen=True)
class Recipe:
    """Everything that determines a job's outputs."""

    stage: str
    version: int | str
    settings: dict[str, Any]
    inputs: dict[str, str]  # the content digest of each named input

    @cached_property
    def fingerprint(self) -> str:
        parts = [self.stage, self.version, self.settings, self.inputs]
        return hash_text(json.dumps(parts, sort_keys=True))


def exclude_from_fingerprint(settings: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """Return `settings` with `keys` marked, so that `select_fingerprinted` omits them."""
    excluded_keys = sorted({*settings.get(EXCLUDED_KEYS, ()), *keys})
    return settings | {EXCLUDED_KEYS: excluded_keys} if excluded_keys else settings


def select_fingerprinted(settings: dict[str, Any]) -> dict[str, Any]:
    """Return nested `settings` without the excluded keys."""
    omitted_keys = {EXCLUDED_KEYS, *settings.get(EXCLUDED_KEYS, ())}
    return {
        key: select_fingerprinted(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key not in omitted_keys
    }


def hash_settings(settings: dict[str, Any]) -> str:
    return hash_text(json.dumps(select_fingerprinted(settings), sort_keys=True))


def strip_exclusion_marks(settings: dict[str, Any]) -> dict[str, Any]:
    """Return nested `settings` with every key, as a stage receives them."""
    return {
        key: strip_exclusion_marks(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key != EXCLUDED_KEYS
    }
