# The resources that the rules request from a cluster. --set-resources overrides any of them.

from dissensus.workflow.resources import (
    detect_slurm_gpus,
    estimate_model_resources,
    estimate_table_resources,
)


def uses_gpus():
    is_slurm = workflow.executor_plugin and workflow.executor_plugin.name.startswith("slurm")
    if CONFIG.device == "auto" and is_slurm:
        return detect_slurm_gpus()
    return CONFIG.device != "cpu"


def count_gpus(wildcards, rulename):
    """Return 0 if the user's `gres` requests a GPU: Slurm's plugin would also pass --gpus."""
    gres = workflow.get_rule(rulename).resources.get("gres").raw
    return int("gpu" not in str(gres) and uses_gpus())


def bind_resources(get_estimate):
    """Return the functions for `mem_mb` and `runtime`."""

    def bind_resource(name):
        def get_resource(wildcards, input, attempt):
            return get_estimate(wildcards, input).scale_for_attempt(attempt)[name]

        return get_resource

    return {name: bind_resource(name) for name in ("mem_mb", "runtime")}


def get_table_resources():
    return bind_resources(
        lambda wildcards, input: estimate_table_resources(CONFIG, wildcards.get("dataset"), input)
    )


def get_model_resources(list_models, count_passes):
    """Return the resources of a job that runs `list_models(input)` over its items."""

    def get_estimate(wildcards, input):
        pass_count = count_passes(wildcards)
        return estimate_model_resources(
            list_models(input), input.items_table, pass_count, uses_gpus()
        )

    return bind_resources(get_estimate) | {"gpu": count_gpus}
