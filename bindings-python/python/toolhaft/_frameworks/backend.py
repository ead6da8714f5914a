"""What the back ends share: the way to the core, and the meaning of its failures."""

from __future__ import annotations

import sys
from typing import Any

from .._drive import Driver, start
from .._handle import Handle, PublicKit, current
from .._native import SetupError
from .._outcome import Failure, Outcome, ToolError

# The fields of the core's operation `backend`.
Request = dict[str, Any]


class Backend:
    """A kit's files and commands, for a framework's own tools. Each request passes the gate as the kit's caller."""

    def __init__(self, kit: PublicKit) -> None:
        if sys.platform == "win32":
            raise SetupError("a kit can be a framework's back end only on Linux and macOS. Give it the kit's tools.")
        self._handle: Handle = kit._handle.keeping_alive(kit)

    def _send(self, request: Request) -> Outcome:
        started = self._start(request)
        return started if isinstance(started, Outcome) else started.finish()

    async def _asend(self, request: Request) -> Outcome:
        started = self._start(request)
        return started if isinstance(started, Outcome) else await started.afinish()

    def _start(self, request: Request) -> Driver | Outcome:
        try:
            return start(self._handle, "backend", current.get(), **request)
        except ToolError as error:
            # A model's argument has no JSON form, as half of an emoji has not. That must not end the run.
            return Outcome("error", f"Error: {error.message}", None, error=Failure("invalid_arguments", error.message))


def call(tool: str, **arguments: Any) -> Request:
    """The request to call a built-in tool."""
    given = {name: value for name, value in arguments.items() if value is not None}
    return {"action": "call", "tool": tool, "arguments": given}


def errno_of(failure: Outcome) -> str | None:
    """The name of the error that a file system would have given, such as `ENOENT`, if there is one."""
    return failure.value.get("errno") if isinstance(failure.value, dict) else None


def has_run(outcome: Outcome) -> bool:
    """Whether a command was started, so that the outcome's value has its output."""
    return isinstance(outcome.value, dict) and "stdout" in outcome.value
