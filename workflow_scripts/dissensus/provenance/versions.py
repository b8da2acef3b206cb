"""The declared version of each stage. Raising one makes the stage's stored outputs stale."""

from dissensus import __version__

# The costly stages, and those whose outputs they read. Raise a version when, and only when, the
# stage's output changes for the same inputs and settings. tests/golden checks that.
STAGE_VERSIONS = {
    "download": 1,
    "disaggregate": 2,
    "choose_members": 1,
    "choose_heads": 1,
    "fetch_model": 2,
    "check_splits": 1,
    "check_tokens": 1,
    "summarize": 1,
    "score_summaries": 1,
    "fine_tune": 1,
    "attribute": 1,
}
# Raise one of these where only that mode's models change. A mode that is not listed has version 1.
MODE_VERSIONS = {"annotator_heads": 2}
# Raise one of these where a summary's text changes. That leaves the other back ends' caches valid.
SUMMARY_BACKEND_VERSIONS = {"seq2seq": 1, "extractive": 1, "endpoint": 1}


def get_stage_version(stage: str) -> int | str:
    """Return the stage's declared version. A cheap stage follows the package version."""
    return STAGE_VERSIONS.get(stage, __version__)
