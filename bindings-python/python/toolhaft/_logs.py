"""The core's log, in Python's `logging`. The native module calls `write` whenever a call looks for its next request."""

from __future__ import annotations

import logging

from . import _native
from ._reporting import logger

_LEVELS = {"error": logging.ERROR, "warn": logging.WARNING, "info": logging.INFO, "debug": logging.DEBUG}

_wants_debug: bool | None = None


def follow_level() -> None:
    """Tells the core whether the logger wants debug records, if that has changed."""
    global _wants_debug
    wants_debug = logger.isEnabledFor(logging.DEBUG)
    if wants_debug is not _wants_debug:
        _wants_debug = wants_debug
        _native.keep_logs(wants_debug)


def write(level: str, message: str, time: float) -> None:
    if logger.isEnabledFor(_LEVELS[level]):
        record = logger.makeRecord(logger.name, _LEVELS[level], "(core)", 0, message, (), None)
        # A record that was made while no call ran has had to wait.
        record.created, record.msecs = time, time % 1 * 1000
        logger.handle(record)
