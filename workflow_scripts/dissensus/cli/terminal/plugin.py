"""The Snakemake logger plugin that forwards log records to a `Monitor`."""

import io
import logging
from types import ModuleType

from snakemake.logging import logger
from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

from dissensus.cli.terminal.monitor import Monitor

PLUGIN_NAME = "dissensus"


def register_plugin(monitor: Monitor) -> None:
    """Make the logger `PLUGIN_NAME` available in this process."""

    class LogHandler(LogHandlerBase):
        writes_to_stream = True
        writes_to_file = False
        has_filter = True
        has_formatter = True
        needs_rulegraph = False

        def emit(self, record: logging.LogRecord) -> None:
            try:
                monitor.handle_record(record)
            except Exception:  # it would end the logging thread, and hide all later errors
                self.handleError(record)

    # Not a top-level package, which every Snakemake process of the environment would import:
    # those of other workflows, and those on compute nodes.
    registry = LoggerPluginRegistry()
    module = ModuleType(registry.module_prefix + PLUGIN_NAME)
    vars(module)["LogHandler"] = LogHandler
    registry.register_plugin(module.__name__, module)


class LoggedOutput(io.TextIOBase):
    """A replacement for `sys.stdout` that sends complete lines through Snakemake's logger.

    Plugins receive records from a queue, so a direct `print` would overtake earlier records.
    """

    def __init__(self) -> None:
        self._pending = ""

    def write(self, text: str) -> int:
        lines, newline, self._pending = (self._pending + text).rpartition("\n")
        if newline:
            logger.info(lines, extra={"is_printed": True})
        return len(text)
