"""A context for a unit test that calls a tool's function itself."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import Token
from typing import TYPE_CHECKING, Any, Literal

from ._checks import check_flag
from ._context import ToolContext, current
from ._drive import Driver
from ._functions import Approver, Resolver
from ._outcome import read_outcome, value_of
from ._permissions import Paths, listed
from ._toolkit import Toolkit

if TYPE_CHECKING:
    from typing_extensions import Self

_TOOL = "tool_under_test"


class HeldContext(ToolContext):
    """The context of a real call, which stays unanswered. Inside `with`, it is also `toolhaft.context`."""

    __slots__ = ("_driver", "_tokens")

    def __init__(self, driver: Driver) -> None:
        request = driver._call.next()
        while request["op"] != "invoke":
            if request["op"] == "done":
                value_of(read_outcome(request["outcome"]))
            driver._handle(request)
            request = driver._call.next()
        super().__init__(driver._kit, request)
        self._driver = driver
        self._tokens: list[Token[ToolContext | None]] = []

    def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        super().progress(progress, total, message)
        # Nothing else drives this call.
        while (request := self._driver._call.poll()) and request["op"] not in ("done", "end"):
            self._driver._handle(request)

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
    rules = {"roots": listed(allowed_paths), "deny_paths": listed(denied_paths), "read_only": read_only}
    keywords: dict[str, Any] = {"toolsets": ["files"], **rules, **settings}
    kit = Toolkit(resources=resources, credentials=resolver, approver=approver, **keywords)
    kit.tool(lambda: None, name=_TOOL, timeout=timeout or 0)
    token = current.set(None)
    try:
        return HeldContext(kit.bind(user_id=user_id, session_id=session_id)._call(_TOOL, None, None))
    finally:
        current.reset(token)
