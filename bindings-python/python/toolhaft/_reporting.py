"""Tells the host's programmer what one of its functions raised."""

from __future__ import annotations

import logging
import traceback
from contextvars import ContextVar

from ._handle import RunningCall

logger = logging.getLogger("toolhaft")
logger.addHandler(logging.NullHandler())

# Nobody can read a served call's `error.cause`, so its exception must be seen even if logging is not set up. This
# logger has no handler and no parent, so Python writes its records to stderr.
_stderr_logger = logging.Logger("toolhaft")

# Whether a server made the call. Nested calls inherit this, since a tool may pass their failures on unread.
is_served = ContextVar("toolhaft.is_served", default=False)


def report(name: str, context: RunningCall, error: BaseException) -> None:
    """Logs what the function `name` raised, with the caller's credentials masked."""
    target = _stderr_logger if is_served.get() and not _is_configured() else logger
    if context._request["op"] in ("credential", "caller"):
        # These functions handle credentials that the core does not know yet, so the message is left out.
        frames = "".join(traceback.format_tb(error.__traceback__))
        target.error("`%s` failed with %s\n%s", name, type(error).__name__, frames)
        return
    text = printable("".join(traceback.format_exception(error)))
    masked = context._handle.query("redact", context, text=text)
    if masked == text:
        target.error("`%s` failed", name, exc_info=error)
    else:
        target.error("`%s` failed\n%s", name, masked)


def _is_configured() -> bool:
    """Whether the program has said where our records go, or that they go nowhere."""
    has_handler = len(logger.handlers) > 1 or bool(logging.getLogger().handlers)
    return has_handler or not logger.propagate or logger.level > logging.ERROR


def printable(value: object) -> str:
    """The value as valid Unicode text, even if its `__str__` fails."""
    try:
        return str(value).encode(errors="backslashreplace").decode()
    except Exception:
        return "(its message cannot be shown)"
