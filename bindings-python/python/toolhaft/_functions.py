"""A kit's table of Python functions. The core never holds a function: its requests name one in this table."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _native
from ._callables import underlying
from ._outcome import ToolError, read_outcome, value_of
from ._results import Presenter
from ._threads import BackgroundLoop
from ._wire import HostRequest

if TYPE_CHECKING:
    from concurrent.futures import Future


class Function:
    """One of the host's functions: a tool, a hook, an approver or the like."""

    __slots__ = ("inline", "is_async", "name", "present", "run", "spec")

    def __init__(self, name: str, function: Callable[..., Any], run: Callable[[Any], Any]) -> None:
        self.name = name
        self.run = run
        """Takes a `ToolContext`, and calls `function` with what its request holds."""
        source = underlying(function)
        self.is_async = inspect.iscoroutinefunction(source) or inspect.isasyncgenfunction(source)
        self.inline = False
        """Whether a plain function always runs on the thread that drives the call."""
        self.spec: dict[str, Any] = {}
        """A tool's definition, as the core holds it."""
        self.present: Presenter | None = None
        """Turns a result into an answer. Without it, the result is the value."""


class Functions:
    """The functions of one native kit, and the loop on which its async ones run if the caller has none."""

    def __init__(self, native: _native.Kit) -> None:
        self.native = native
        self.kit_id = native.id()
        self.tools: dict[str, Function] = {}
        self.handlers: dict[tuple[str, int], Function] = {}
        """The hooks and other handlers, by their requests' `stage` or `op`, and `index`."""
        self.closers: list[Callable[[], Future[None]]] = []
        """Each of these starts to close something that the tools use."""
        self.loop = BackgroundLoop()
        self.loop.stop_with(self)
        live_kits[self.kit_id] = self

    def add_tool(self, tool: Function) -> None:
        # The function is added before the core hears of it, so that a running server never finds a tool without one.
        self.tools.setdefault(tool.name, tool)
        try:
            self.native.register(_for_core(tool.spec))
        except _native.SetupError:
            if self.tools[tool.name] is tool:
                del self.tools[tool.name]
            raise

    def remove_tool(self, name: str) -> None:
        try:
            self.query({"op": "remove", "name": name})
        except ToolError as error:
            raise _native.SetupError(error.message) from None
        self.tools.pop(name, None)

    def amend_tool(self, name: str, options: dict[str, Any]) -> None:
        """Changes the options of a tool that has been added."""
        spec = self.tools[name].spec | options
        try:
            self.query({"op": "amend", "spec": _for_core(spec)})
        except ToolError as error:
            raise _native.SetupError(error.message) from None
        self.tools[name].spec = spec

    def find(self, request: HostRequest, resolver: Callable[..., Any] | None) -> Function:
        """The function that a request names. The `resolver` of credentials is the caller's, and not the kit's."""
        if request["op"] == "invoke":
            # A call may have been waiting, as for approval, when its tool was removed.
            return self.tools.get(request["tool"]) or Function(request["tool"], _refuse_removed, _refuse_removed)
        if request["op"] == "needs_approval":
            tool = self.tools.get(request["tool"])
            decide = tool.spec["approval"] if tool else _refuse_removed
            return Function("approval", decide, lambda _context: decide(request["arguments"]))
        if request["op"] == "credential":
            resolve = (lambda *_: None) if resolver is None else resolver
            return Function("credentials", resolve, lambda context: resolve(context, request["name"]))
        return self.handlers[request.get("stage", request["op"]), request.get("index", 0)]

    def query(self, operation: dict[str, Any]) -> Any:
        """The value of an operation that ends at once and runs no function. Raises `ToolError` if it fails."""
        done = self.native.start(operation).next()
        return value_of(read_outcome(done["outcome"]))


def _for_core(spec: dict[str, Any]) -> dict[str, Any]:
    """A function that says when to ask for approval stays here, and the core only learns that there is one."""
    return spec | {"approval": {"by": "function"}} if callable(spec.get("approval")) else spec


def _refuse_removed(_context: object) -> None:
    raise ToolError("the tool has been removed. Do without it.", "unknown_tool")


# The kits that have not been collected, by their ids.
live_kits: weakref.WeakValueDictionary[int, Functions] = weakref.WeakValueDictionary()
