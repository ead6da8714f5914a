"""Converts what a host's function raised to the answer that the core takes."""

from __future__ import annotations

import contextlib
import dataclasses
import sys

from ._outcome import ToolError
from ._reporting import printable
from ._wire import Answer


def answer_for(error: BaseException) -> Answer:
    if isinstance(error, ToolError):
        return {"error": {"code": _code_of(error), "message": printable(_message_of(error))}}
    return {"exception": {"name": type(error).__name__, "message": printable(error)}}


def is_exit(error: BaseException) -> bool:
    """Whether it is meant to unwind the program. A task's cancellation concerns only that task."""
    is_cancellation = "asyncio" in sys.modules and isinstance(error, sys.modules["asyncio"].CancelledError)
    return not isinstance(error, Exception) and not is_cancellation


def _message_of(error: ToolError) -> object:
    """Finds a message even for a subclass that never calls `ToolError.__init__`."""
    with contextlib.suppress(Exception):
        return error.message
    if type(error).__str__ is not Exception.__str__:
        return error
    # Only `repr` shows the fields of a dataclass, and only `repr` says anything if there are no arguments.
    if dataclasses.is_dataclass(error) or not error.args:
        return repr(error)
    return error


def _code_of(error: ToolError) -> str:
    """The error's code as text. A host's own code may be a number, or a member of its own enum."""
    with contextlib.suppress(Exception):
        return printable(getattr(error.code, "value", error.code) or "failed")
    return "failed"


def not_started(name: str, error: Exception) -> ToolError:
    """The failure of a function for which no thread or loop could be started."""
    failure = ToolError(f"`{name}` did not start, because the host is short of resources: {error}. Try again.")
    failure.__cause__ = error
    return failure


def cancelled(name: str) -> ToolError:
    return ToolError(f"`{name}` was cancelled.", "cancelled")
