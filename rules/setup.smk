# Loads the config, and defines how every rule calls run_job.py.
#
# Each rule has two params, both JSON:
#     settings  the config values that shape its outputs, which are part of the job's fingerprint
#     call      the stage, its files, its threads and its runtime options

import re
from dataclasses import asdict

from snakemake.settings.types import DeploymentMethod

SCRIPTS = Path(workflow.basedir) / "workflow_scripts"
# A study that runs from elsewhere leaves nothing in the checkout, not even bytecode.
WRITES_BYTECODE = Path.cwd().is_relative_to(SCRIPTS.parent.resolve())
sys.dont_write_bytecode |= not WRITES_BYTECODE
sys.path.insert(0, str(SCRIPTS))

from dissensus.config.loading import load_config
from dissensus.errors import UserError
from dissensus.io.paths import RunKey
from dissensus.migration import Migration, plan_migration
from dissensus.registries.modes import MODES
from dissensus.workflow import messages
from dissensus.workflow.environment import build_python_command
from dissensus.workflow.params import (
    get_device_options,
    get_result_paths,
    list_runs,
    serialize_params,
)
from dissensus.workflow.quiet_jobs import is_progress_displayed

try:
    # From the files and not from `config`, in which YAML has turned the label yes into True.
    CONFIG = load_config(workflow.config_settings.configfiles, workflow.config_settings.config)
    MIGRATION = plan_migration(CONFIG) if workflow.is_main_process else Migration()
except UserError as error:
    sys.exit(str(error))

DATASETS = CONFIG.study.datasets
RESULTS = get_result_paths(CONFIG)
DATASET = RESULTS.get_dataset("{dataset}")
RUN = RESULTS.get_run(RunKey("{dataset}", "{model}", "{mode}", "{seed}"))
RUNS = [RESULTS.get_run(key) for key in list_runs(CONFIG)]

ENVIRONMENT = str(SCRIPTS.parent / "envs/dissensus.yaml")
USES_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
PYTHON = build_python_command(USES_CONDA, WRITES_BYTECODE)
RUN_JOB = "{PYTHON:q} {SCRIPTS:q}/run_job.py {params.settings:q} {params.call:q} {log:q}"


def build_name_pattern(names):
    return "|".join(map(re.escape, names)) or "(?!)"


# Snakemake deletes no output: a job replaces its own. `use rule` does not inherit this default.
outputflags:
    update,


wildcard_constraints:
    dataset=build_name_pattern(CONFIG.datasets),
    model=build_name_pattern(CONFIG.models),
    mode=build_name_pattern(MODES),
    seed=r"\d+",


def list_table_files(*stems):
    return [
        RESULTS.tables / f"{stem}.{suffix}" for stem in stems for suffix in ("csv", "md", "tex")
    ]


def bind_settings(get_settings=lambda config, **wildcards: {}):
    """Return the function for `params.settings`."""
    return lambda wildcards: serialize_params(get_settings(CONFIG, **wildcards))


def bind_call(stage, label, get_options=None, get_optional_outputs=None):
    """Return the function for `params.call`.

    `get_optional_outputs` returns the outputs that depend on the wildcards or the config, which
    Snakemake cannot declare, by name, and the paths of those that the config does not ask for.
    """

    def serialize_call(wildcards, input, output, threads):
        outputs, obsolete = get_optional_outputs(wildcards) if get_optional_outputs else ({}, [])
        return serialize_params(
            {
                "stage": stage,
                "label": label.format(**wildcards),
                # A job waits for its checks, and reads nothing from them.
                "input": {name: paths for name, paths in input.items() if name != "checks"},
                "output": dict(output) | outputs,
                "obsolete": obsolete,
                "results": RESULTS.directory,
                "threads": threads,
                "options": get_options(CONFIG, **wildcards) if get_options else {},
            }
        )

    return serialize_call
