"""Where the sources' messages go."""

import logging

from swaplens.text import printable

log = logging.getLogger("swaplens")


class _SafeFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def show_log(timestamps: bool = False) -> None:
    """Print what the sources have to say on standard error."""
    handler = logging.StreamHandler()
    prefix = "%(asctime)s %(levelname)s" if timestamps else "swaplens:"
    handler.setFormatter(_SafeFormatter(f"{prefix} %(message)s"))
    log.handlers = [handler]
    log.propagate = False
    log.setLevel(logging.INFO)


def hide_log() -> None:
    """For commands that show the sources' troubles in their own way."""
    log.handlers, log.propagate = [logging.NullHandler()], False
