"""The Python functions that a kit's requests name. They stay on this side: the core never holds one."""

from __future__ import annotations

import dataclasses
import dis
import inspect
import weakref
from collections.abc import Awaitable, Callable
from types import CodeType
from typing import TYPE_CHECKING, Any

from . import _native
from ._context import ToolContext
from ._outcome import Outcome, read_outcome
from ._results import Presenter
from ._schema import Signature, underlying
from ._threads import LastingLoop
from ._trust import ApprovalRequest, Decision, ToolCall

if TYPE_CHECKING:
    from concurrent.futures import Future

    from ._calling import BoundToolkit

Approver = Callable[[ApprovalRequest], Decision | bool | Awaitable[Decision | bool]]
Resolver = Callable[[ToolContext, str], Any]
Locator = Callable[[ToolContext], Any]


class Function:
    __slots__ = ("inline", "is_async", "name", "present", "run", "signature", "spec", "waitless_code")

    def __init__(
        self, name: str, function: Callable[..., Any], run: Callable[[ToolContext], Any], inline: bool = False
    ) -> None:
        self.name = name
        self.run = run
        """Calls `function` with what the context's request holds."""
        source = underlying(function)
        self.is_async = inspect.iscoroutinefunction(source) or inspect.isasyncgenfunction(source)
        self.inline = inline
        self.waitless_code: CodeType | None = None
        """Set if it is async but has no `await`, and so needs no task."""
        self.spec: dict[str, Any] = {}
        """For a tool, its definition as the core holds it."""
        self.signature: Signature | None = None
        self.present: Presenter | None = None
        """Turns a result into an answer. Without it, the result is the value."""


def waitless_code(function: Callable[..., Any]) -> CodeType | None:
    code = getattr(underlying(function), "__code__", None)
    if not isinstance(code, CodeType) or not code.co_flags & inspect.CO_COROUTINE:
        return None
    # Every way to wait compiles to one of these.
    return None if any(dis.opname[op].startswith(("YIELD", "SEND")) for op in code.co_code[::2]) else code


class Functions:
    def __init__(self, native: _native.Kit) -> None:
        self.native = native
        self.id = native.id()
        self.tools: dict[str, Function] = {}
        self.handlers: dict[tuple[str, int], Function] = {}
        self.mounted: list[BoundToolkit] = []
        self.closers: list[Callable[[], Future[None]]] = []
        """Each starts to close something that the tools use."""
        self.loop = LastingLoop()
        weakref.finalize(self, self.loop.stop)
        living[self.id] = self

    def add(self, tool: Function) -> None:
        # First here, so that a running server never finds the tool before its function.
        self.tools.setdefault(tool.name, tool)
        try:
            self.native.register(tool.spec)
        except _native.SetupError:
            if self.tools[tool.name] is tool:
                del self.tools[tool.name]
            raise

    def amend(self, name: str, options: dict[str, Any]) -> None:
        spec = self.tools[name].spec | options
        if error := self.native.start({"op": "amend", "spec": spec}).next()["outcome"].get("error"):
            raise _native.SetupError(error["message"])
        self.tools[name].spec = spec

    def holds(self, kit: int) -> bool:
        return self.id == kit or any(inner._functions.holds(kit) for inner in self.mounted)

    def close(self) -> list[Future[None]]:
        """With those of the mounted kits that the core has closed. Returns what is left to wait for."""
        if not self.native.start({"op": "is_closed"}).next()["outcome"]["value"]:
            return []
        self.loop.stop()
        closers, self.closers = self.closers, []
        return [close() for close in closers] + [left for inner in self.mounted for left in inner._functions.close()]

    def find(self, request: dict[str, Any], resolver: Resolver | None) -> Function:
        if request["op"] == "invoke":
            return self.tools[request["tool"]]
        if request["op"] == "credential":
            resolve = (lambda *_: None) if resolver is None else resolver
            return Function("credentials", resolve, lambda context: resolve(context, request["name"]))
        return self.handlers[request.get("stage", request["op"]), request.get("index", 0)]


living: weakref.WeakValueDictionary[int, Functions] = weakref.WeakValueDictionary()


def as_approver(approver: Approver) -> Function:
    def run(context: ToolContext) -> Any:
        request = context._request
        shown = {key: request[key] for key in ("tool", "arguments", "message", "diff", "expires_in")}
        identity = request["approval_id"]
        decision = approver(ApprovalRequest(identity, user_id=context.user_id, session_id=context.session_id, **shown))
        return then(decision, lambda given: dataclasses.asdict(given) if isinstance(given, Decision) else given)

    return Function("approver", approver, run)


def as_hook(hook: Callable[..., Any]) -> Function:
    """A hook may return what it wants instead, or change what it was given."""

    def run(context: ToolContext) -> Any:
        request = context._request
        call = ToolCall(request["tool"], request["arguments"])
        if "outcome" not in request:
            return then(hook(context, call), lambda given: call.arguments if given is None else _plain(given))
        outcome = read_outcome(request["outcome"])
        return then(hook(context, call, outcome), lambda given: _plain(outcome if given is None else given))

    return Function("hook", hook, run)


def _plain(given: object) -> object:
    if isinstance(given, Outcome):
        return {"text": given.text, "value": given.value, "content": given.content}
    return given.arguments if isinstance(given, ToolCall) else given


def then(result: Any, convert: Callable[[Any], Any]) -> Any:
    async def later() -> Any:
        return convert(await result)

    return later() if inspect.isawaitable(result) else convert(result)
