"""The GPU flags that Snakemake's Slurm plugin derives from the rules' resources."""

import re
from types import SimpleNamespace

from snakemake.iocontainers import ResourceList
from snakemake_executor_plugin_slurm.utils import set_gres_string

from helpers import CHECKOUT
from helpers.workflow import run_snakemake


def test_gres_replaces_gpus_only_where_it_requests_a_gpu(tmp_path):
    (tmp_path / "resources").symlink_to(CHECKOUT / "resources")
    config = (CHECKOUT / "config.yaml").read_text()
    overrides = ["--set-resources", "fine_tune:gres=gpu:a100:1", "attribute:gres=tmpspace:10G"]
    output = run_snakemake(tmp_path, config, "--dry-run", *overrides)

    def get_flags(rule):
        line = re.search(rf"rule {rule}:.*?resources: (.*?)\n", output, re.DOTALL)[1]
        pairs = (pair.split("=") for pair in line.split(", "))
        resources = {name: int(value) if value.isdigit() else value for name, value in pairs}
        return set_gres_string(SimpleNamespace(resources=ResourceList(fromdict=resources))).split()

    assert get_flags("fine_tune") == ["--gres=gpu:a100:1"]
    assert get_flags("attribute") == ["--gres=tmpspace:10G", "--gpus=1"]
