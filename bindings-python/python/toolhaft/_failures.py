"""From what a host's function raised to the answer that the core takes."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from typing import Any

from ._outcome import ToolError
from ._reporting import printable


def answer_for(error: BaseException) -> dict[str, Any]:
    if isinstance(error, ToolError):
        return {"error": {"code": _code_of(error), "message": printable(_message_of(error))}}
    return {"exception": {"name": type(error).__name__, "message": printable(error)}}


def is_exit(error: BaseException) -> bool:
    """Whether it is meant to unwind the program. A task's cancellation concerns only that task."""
    is_cancellation = "asyncio" in sys.modules and isinstance(error, sys.modules["asyncio"].CancelledError)
    return not isinstance(error, Exception) and not is_cancellation


def _message_of(error: ToolError) -> object:
    """A subclass may never call `ToolError.__init__`. Of a dataclass, only `repr` shows the fields."""
    with contextlib.suppress(Exception):
        return error.message
    if type(error).__str__ is not Exception.__str__:
        return error
    return repr(error) if dataclasses.is_dataclass(error) or not error.args else error


def _code_of(error: ToolError) -> str:
    """A host's own code may be a number, or a member of its own enum."""
    with contextlib.suppress(Exception):
        return printable(getattr(error.code, "value", error.code) or "failed")
    return "failed"


def not_started(name: str, error: Exception) -> ToolError:
    failure = ToolError(f"`{name}` did not start, because the host is short of resources: {error}. Try again.")
    failure.__cause__ = error
    return failure


def cancelled(name: str) -> ToolError:
    return ToolError(f"`{name}` was cancelled.", "cancelled")
