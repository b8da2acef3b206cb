"""Each rule's params, by stage.

A job's *settings* are exactly the resolved config values that shape its output, and are part of its
fingerprint. Its *runtime options* are paths and devices of this machine, and are not.
"""

import json
import os
from functools import cache
from itertools import product, starmap
from pathlib import Path
from typing import Any

from dissensus.config import Config
from dissensus.io.digests import hash_source
from dissensus.io.paths import ResultPaths, RunKey

type StageParams = dict[str, Any]

# Several jobs' settings hold the digest of one source, which can be large.
hash_source_once = cache(hash_source)


def serialize_params(params: StageParams) -> str:
    return json.dumps(params, sort_keys=True, default=os.fspath)


def get_result_paths(config: Config) -> ResultPaths:
    """Return the paths in one spelling, since Snakemake identifies a file by its path's text."""
    directory = Path(os.path.abspath(Path(config.results).expanduser()))  # noqa: PTH100
    if directory.is_relative_to(Path.cwd()):
        directory = directory.relative_to(Path.cwd())
    return ResultPaths(directory)


def list_runs(config: Config) -> list[RunKey]:
    study = config.study
    grid = product(study.datasets, study.models, study.modes, sorted(study.seeds))
    return list(starmap(RunKey, grid))


def get_device_options(config: Config, **_wildcards: str) -> StageParams:
    return {"device": config.device}
