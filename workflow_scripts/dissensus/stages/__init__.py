"""A module for each stage, whose `run_stage(job)` reads the inputs and writes the outputs.

`run_stage` may return content digests by output path. An output has one where its bytes can differ
while its content is the same, and a costly stage reads it. A module that sets `IS_RESUMABLE` finds
in `job.output` what an interrupted attempt with the same fingerprint wrote.
"""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

type ContentDigests = dict[Path, str]


@dataclass(frozen=True)
class Job:
    input: SimpleNamespace  # the rule's named files, each a Path or a list of them
    output: SimpleNamespace  # where to write, in a staging directory
    destination: SimpleNamespace  # the outputs' final paths, which still hold the previous ones
    settings: dict[str, Any]
    options: dict[str, Any]  # paths and devices of this machine, which shape no output
    threads: int
