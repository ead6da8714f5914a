"""The private handle of a kit: the native kit, the host's functions and the caller.

`Toolkit` and `BoundToolkit` wrap a handle. Contexts, tasks, saving, serving and the adapters depend on the handle, and
never on those classes. `RunningCall` is here too, because a call that starts inside another takes on its handle.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from . import _native
from ._functions import Functions
from ._outcome import Listener, Outcome, ToolError
from ._wire import Arguments, Caller, HostRequest

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")


class Binding(NamedTuple):
    """The Python objects that one `bind` adds to the kit's own."""

    resources: Mapping[str, Any] | None = None
    resolver: Callable[..., Any] | None = None
    listener: Listener | None = None


@dataclass(eq=False, repr=False)
class Handle:
    """A kit as one caller sees it. Copies for other callers share the first four fields."""

    native: _native.Kit
    functions: Functions
    context_class: type[RunningCall]
    """This is `ToolContext`. It is passed down, since it starts calls and so lies above the code that drives them."""
    mounted: list[Handle] = field(default_factory=list)

    callers: tuple[Caller, ...] = ()
    resources: Mapping[str, Any] = field(default_factory=dict)
    resolver: Callable[..., Any] | None = None
    listeners: tuple[Listener, ...] = ()
    bindings: tuple[Binding, ...] = ()
    """What `bind` has added to the three fields above. It is empty for the kit's own handle."""
    outer: Handle | None = None
    """In a call to a mounted kit, the handle that the call came through."""
    _kept: object = None

    def keeping_alive(self, kit: object) -> Handle:
        """A copy that holds the public kit, for a mount, a server or a task, which may outlast all other references.

        The host may have tied something that the tools need, such as a temporary folder, to that object's life. The
        kit's own handle cannot hold it, since the cycle would keep a dropped kit open until the collector ran.
        """
        return replace(self, _kept=kit)

    def with_bindings(self, *bindings: Binding) -> Handle:
        """A copy in which the bindings' resources and resolver win, and their listeners are added."""
        view = replace(self, bindings=self.bindings + bindings)
        for resources, resolver, listener in bindings:
            view.resources = {**view.resources, **(resources or {})}
            if resolver is not None:
                view.resolver = resolver
            if listener is not None and listener not in view.listeners:
                view.listeners += (listener,)
        return view

    def contains(self, kit_id: int) -> bool:
        """Whether this is that kit, or mounts it at any depth."""
        return self.functions.kit_id == kit_id or any(inner.contains(kit_id) for inner in self.mounted)

    def find(self, kit_id: int) -> Handle:
        """The kit that a request names: this one, one that it mounts, or one that it was reached through."""
        if self.functions.kit_id == kit_id:
            return self
        for inner in self.mounted:
            if inner.contains(kit_id):
                return inner._reached_through(self).find(kit_id)
        assert self.outer is not None
        return self.outer.find(kit_id)

    def _reached_through(self, outer: Handle) -> Handle:
        """This mounted kit in a call to `outer`. The caller's bindings win, then this kit's own, then `outer`'s."""
        view = self.with_bindings(*outer.bindings)
        view.resources = {**outer.resources, **view.resources}
        if view.resolver is None:
            view.resolver = outer.resolver
        view.listeners = outer.listeners
        view.outer = outer
        return view

    def inside(self, parent: RunningCall | None) -> tuple[Handle, int | None, tuple[Caller, ...]]:
        """For work that starts inside `parent`: the handle that drives it, the parent request's id, and its callers."""
        if parent is None:
            return self, None, self.callers
        view = parent._handle
        while view.native is not self.native:
            view = view.outer or self
        if view is not self and self.bindings:
            # A `bind` inside a tool starts from its caller's resources and credentials, and not from the kit's.
            view = view.with_bindings(*self.bindings)
        # A task that a tool left behind belongs to no call, but it still acts for that tool's caller.
        parent_id = None if parent._returned else parent._request["id"]
        return view, parent_id, (parent._caller(), *self.callers)

    def query(self, op: str, parent: RunningCall | None = None, /, **fields: Any) -> Any:
        """The value of an operation that ends at once and runs no function. `_drive.start` is for all others."""
        _, parent_id, callers = self.inside(parent)
        try:
            return self.functions.query({"op": op, "parent": parent_id, "callers": callers, **fields})
        except ValueError as error:
            raise not_json(op, error) from None


def not_json(op: str, error: ValueError) -> ToolError:
    """The failure of an operation whose fields have no JSON form."""
    return ToolError(f"`{op}`: {error}", "invalid_arguments")


class HasHandle:
    """The base of `BoundToolkit`, by which the modules below that class recognise a kit or a view of one."""

    _handle: Handle


class PublicKit(Protocol):
    """What adapters use of a kit or a view. They call its public methods, which a subclass may have overridden."""

    _handle: Handle

    def call(self, tool: str, arguments: Arguments = None) -> Outcome: ...
    async def acall(self, tool: str, arguments: Arguments = None) -> Outcome: ...
    def run(self, tool: str, /, **arguments: Any) -> Any: ...
    async def arun(self, tool: str, /, **arguments: Any) -> Any: ...
    def definitions(self) -> list[Any]: ...
    async def ahandle(self, message: object) -> Any: ...
    @property
    def bind(self) -> Callable[..., PublicKit]: ...


class ToolkitBase(HasHandle):
    """The base of `Toolkit`, by which the modules below that class tell a kit from a view of one."""


class RunningCall:
    """The state of one request while the host's function works on it. `ToolContext` adds the public methods."""

    __slots__ = ("_handle", "_request", "_returned", "_task")

    def __init__(self, handle: Handle, request: HostRequest) -> None:
        self._handle = handle
        self._request = request
        self._returned = False
        self._task: asyncio.Task[Any] | None = None
        """The task in which an async function runs."""

    def _caller(self) -> Caller:
        return self._request.get("caller") or {}

    def _is_cancelled(self) -> bool:
        return self._returned or bool(self._handle.query("is_cancelled", self))


# The call that is running in this thread or task. It is the parent of any call that starts here.
current: ContextVar[RunningCall | None] = ContextVar("toolhaft_context", default=None)


def run_as(call: RunningCall | None, work: Callable[[], T]) -> T:
    """Runs `work` with `call` as the current one."""
    # Restore with set(), because Ctrl-C can strike before a reset token is stored.
    outer = current.get()
    try:
        current.set(call)
        return work()
    finally:
        current.set(outer)


async def arun_as(call: RunningCall | None, work: Callable[[], Awaitable[T]]) -> T:
    """Like `run_as`, for an async function."""
    outer = current.get()
    try:
        current.set(call)
        return await work()
    finally:
        # The garbage collector may close an unfinished coroutine in the middle of some other call.
        if current.get() is call:
            current.set(outer)


def _detach_from_current_call() -> None:
    """A forked child cannot answer its parent's request, so the calls that it starts are its own."""
    if running := current.get():
        running._returned = True


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_detach_from_current_call)
