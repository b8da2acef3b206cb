"""The build hook that puts the workflow into the wheel, as dissensus/bundled."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

WORKFLOW_PATTERNS = (
    "Snakefile",
    "config.yaml",
    "envs/*.yaml",
    "profiles",
    "resources",
    "rules",
    "workflow_scripts/*.py",
)


class IncludeWorkflow(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        if version == "editable":  # which runs the checkout's own files
            return
        root, included = Path(self.root), build_data["force_include"]
        for path in (path for pattern in WORKFLOW_PATTERNS for path in root.glob(pattern)):
            included[str(path)] = f"dissensus/bundled/{path.relative_to(root).as_posix()}"
