"""What the back ends share: the way to the core, and the meaning of its failures."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from .._drive import Driver, start
from .._handle import PublicKit, current
from .._native import SetupError

if TYPE_CHECKING:
    from .._outcome import Outcome


class Backend:
    """A kit's files and commands, for a framework's own tools. Each request passes the gate as the kit's caller."""

    def __init__(self, kit: PublicKit) -> None:
        if sys.platform == "win32":
            raise SetupError("a kit can be a framework's back end only on Linux and macOS. Give it the kit's tools.")
        self._handle = kit._handle.keeping_alive(kit)

    def _start(self, action: str, **fields: Any) -> Driver:
        return start(self._handle, "backend", current.get(), action=action, **fields)

    def _start_call(self, tool: str, **arguments: Any) -> Driver:
        given = {name: value for name, value in arguments.items() if value is not None}
        return self._start("call", tool=tool, arguments=given)


def errno_of(failure: Outcome) -> str | None:
    """The name of the error that a file system would have given, such as `ENOENT`, if there is one."""
    return failure.value.get("errno") if isinstance(failure.value, dict) else None


def has_run(outcome: Outcome) -> bool:
    """Whether a command was started, so that the outcome's value has its output."""
    return isinstance(outcome.value, dict) and "stdout" in outcome.value
