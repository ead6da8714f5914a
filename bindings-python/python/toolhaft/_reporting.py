"""Tells the host's programmer what one of its functions raised."""

from __future__ import annotations

import logging
import traceback
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._context import ToolContext

logger = logging.getLogger("toolhaft")
logger.addHandler(logging.NullHandler())

# No caller can read a served call's `error.cause`. This logger has no `NullHandler` on its way, so Python writes its
# records to stderr.
_unconfigured = logging.Logger("toolhaft")

# It reaches nested calls too, whose failure a served tool may pass on without a look at the cause.
is_served = ContextVar("toolhaft.is_served", default=False)


def report(name: str, context: ToolContext, error: BaseException) -> None:
    """An exception may quote a credential, and a resolver's or a `caller`'s may quote one that is not known."""
    target = _unconfigured if is_served.get() and not _is_configured() else logger
    if context._request["op"] in ("credential", "caller"):
        frames = "".join(traceback.format_tb(error.__traceback__))
        target.error("`%s` failed with %s\n%s", name, type(error).__name__, frames)
        return
    text = printable("".join(traceback.format_exception(error)))
    masked = context._kit._now("redact", context, text=text)
    if masked == text:
        target.error("`%s` failed", name, exc_info=error)
    else:
        target.error("`%s` failed\n%s", name, masked)


def _is_configured() -> bool:
    """Whether the program has said where our records go, or that they go nowhere."""
    has_handler = len(logger.handlers) > 1 or bool(logging.getLogger().handlers)
    return has_handler or not logger.propagate or logger.level > logging.ERROR


def printable(value: object) -> str:
    try:
        return str(value).encode(errors="backslashreplace").decode()
    except Exception:
        return "(its message cannot be shown)"
