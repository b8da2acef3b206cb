"""The params of the rule that builds the report."""

from dissensus.config import Config
from dissensus.registries.modes import MODES
from dissensus.workflow.params import StageParams
from dissensus.workflow.params.explanations import list_explained_datasets


def get_report_settings(config: Config) -> StageParams:
    mode_sections = {name for mode in config.study.modes for name in MODES[mode].config_sections}
    displayed_sections = config.model_dump(include={"study", "compare", *mode_sections})
    displayed_sections["study"]["seeds"].sort()
    if explained_datasets := list_explained_datasets(config):
        displayed_sections["explain"] = config.explain.model_dump(exclude={"ids"})
    return {
        "text": config.report.text,
        "study": displayed_sections,
        "explained": explained_datasets,
    }
