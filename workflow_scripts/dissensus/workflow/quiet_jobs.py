"""The environment variable by which `dissensus run` tells jobs that it displays their progress.

Every job reads it at start-up, so this module does not import the config.
"""

import os

QUIET_JOBS_VARIABLE = "DISSENSUS_QUIET_JOBS"


def is_progress_displayed() -> bool:
    """Return whether `dissensus run` shows the progress, and therefore the closing message."""
    return os.environ.get(QUIET_JOBS_VARIABLE) == "1"
