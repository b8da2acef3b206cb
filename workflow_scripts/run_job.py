"""The entry point of every rule: run_job.py SETTINGS_JSON CALL_JSON LOG_FILE."""

import sys

from dissensus.stages.runner import main
from dissensus.stages.startup import allow_fast_exit

main(*sys.argv[1:])
allow_fast_exit()
