"""A context for a unit test that calls a tool's function itself."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import Token
from typing import TYPE_CHECKING, Any, Literal

from ._binding import bind
from ._checks import check_flag
from ._context import ToolContext
from ._declaring import add_tool
from ._drive import start_call
from ._handle import Handle, RunningCall, current, run_as
from ._handlers import Approver, Resolver
from ._lifetime import open_kit
from ._outcome import read_outcome, value_of
from ._permissions import Paths, path_settings

if TYPE_CHECKING:
    from typing_extensions import Self

_TOOL = "tool_under_test"


class HeldContext(ToolContext):
    """The context of a real call, which stays unanswered. Inside `with`, it is also `toolhaft.context`."""

    __slots__ = ("_driver", "_tokens")

    def __init__(self, handle: Handle) -> None:
        driver = start_call(handle, _TOOL, None, None)
        while (request := driver.call.next())["op"] != "invoke":
            if request["op"] == "done":
                # The call was refused before it reached the tool, so this raises.
                value_of(read_outcome(request["outcome"]))
            driver.dispatch(request)
        super().__init__(handle, request)
        self._driver = driver
        self._tokens: list[Token[RunningCall | None]] = []

    def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        super().progress(progress, total, message)
        # Nothing else drives this call, so the event is delivered here.
        while (request := self._driver.call.poll()) and request["op"] not in ("done", "end"):
            self._driver.dispatch(request)

    def __enter__(self) -> Self:
        self._tokens.append(current.set(self))
        return self

    def __exit__(self, *_: object) -> None:
        current.reset(self._tokens.pop())


def create_tool_context(
    *,
    allowed_paths: Paths | None = None,
    denied_paths: Paths | None = None,
    enable_write: bool = True,
    timeout: float | None = None,
    user_id: str | None = None,
    session_id: str | None = None,
    resources: Mapping[str, Any] | None = None,
    credentials: Resolver | Mapping[str, Any] | None = None,
    approver: Approver | Literal["defer"] | None = None,
    **settings: Any,
) -> HeldContext:
    """A working context, on a kit of its own that has the file tools. Other keywords are those of `Toolkit`."""
    resolver = (lambda _, name: credentials.get(name)) if isinstance(credentials, Mapping) else credentials
    read_only = not check_flag("enable_write", enable_write)
    defaults = {"toolsets": ["files"], **path_settings(allowed_paths, denied_paths), "read_only": read_only}
    handle = open_kit(resources=resources, credentials=resolver, approver=approver, **defaults | settings)
    add_tool(handle, lambda: None, {"name": _TOOL, "timeout": timeout or 0})
    view = bind(handle, user_id=user_id, session_id=session_id)
    # The new context must not be nested in one that the test has already entered.
    return run_as(None, lambda: HeldContext(view))
