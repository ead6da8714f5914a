"""The methods that call a kit's tools."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextvars import copy_context
from typing import Any, Literal, cast

from . import _native
from ._checks import check_functions, permissions_in, resources_in
from ._context import ToolContext, current
from ._direct import begin
from ._drive import Driver
from ._frameworks import Adapters
from ._functions import Functions, Resolver
from ._listening import Listener as Listener
from ._outcome import Outcome, ToolError, value_of
from ._serving import Serving
from ._turn import Format, Turn, as_data, read_turn
from ._waiting import Waiting

Arguments = Mapping[str, Any] | str | None
Verdict = Literal["allow", "ask", "deny"]


Belongings = tuple[Mapping[str, Any] | None, Resolver | None, Listener | None]


class BoundToolkit(Adapters, Serving, Waiting):
    """A kit's calling methods, on behalf of one caller. `Toolkit.bind` makes one."""

    def __init__(self, functions: Functions) -> None:
        self._native = functions.native
        self._functions = functions
        self._callers: tuple[dict[str, Any], ...] = ()
        self._listeners: tuple[Listener, ...] = ()
        self._resources: Mapping[str, Any] = {}
        self._resolver: Resolver | None = None
        self._brought: tuple[Belongings, ...] = ()
        """What each `bind` added to the kit's own."""
        self._outer: BoundToolkit | None = None
        """For a mounted kit, the view that the call came through."""

    def bind(
        self,
        *,
        user_id: str | None = None,
        session_id: str | None = None,
        principal: Iterable[str] | None = None,
        resources: Mapping[str, Any] | None = None,
        credentials: Resolver | None = None,
        on_event: Listener | None = None,
    ) -> BoundToolkit:
        """A cheap view for one caller. It can only narrow: an id stays, and a principal only loses permissions."""
        # False is what `verbose and print` gives.
        on_event = None if cast(object, on_event) is False else on_event
        check_functions(credentials=credentials, on_event=on_event)
        held = permissions_in(principal)
        view = self._with(((resources_in(resources), credentials, on_event),))
        view._callers = (*self._callers, {"user_id": user_id, "session_id": session_id, "principal": held})
        try:
            view._callers = (view._now("caller", None),)
        except ToolError as error:
            raise _native.SetupError(f"bind: {error}") from None
        return view

    def call(self, tool: str, arguments: Arguments = None) -> Outcome:
        """Calls a tool with a mapping, or the JSON text that a model wrote. A failure is an outcome too."""
        function = self._functions.tools.get(tool)
        if (parent := current.get()) is None and function and not function.is_async:
            begun = begin(self, function, arguments)
            return begun if isinstance(begun, Outcome) else begun.finish()
        return self._call(tool, arguments, parent).finish()

    async def acall(self, tool: str, arguments: Arguments = None) -> Outcome:
        """Like `call`. Cancelling the task cancels the call."""
        function = self._functions.tools.get(tool)
        if (parent := current.get()) is None and function and function.waitless_code:
            # In a context of its own, as a task would be.
            begun = copy_context().run(begin, self, function, arguments)
            return begun if isinstance(begun, Outcome) else await begun.afinish()
        return await self._call(tool, arguments, parent).afinish()

    def run(self, tool: str, /, **arguments: Any) -> Any:
        """The tool's value. Raises `ToolError` if it fails or is pending; its `outcome` tells which."""
        return value_of(self.call(tool, arguments))

    async def arun(self, tool: str, /, **arguments: Any) -> Any:
        """Like `run`."""
        return value_of(await self.acall(tool, arguments))

    def check(self, tool: str, arguments: Arguments = None) -> Verdict:
        """What a call would be told. It runs nothing."""
        return cast(Verdict, value_of(self._start("check", current.get(), tool=tool, arguments=arguments).finish()))

    async def acheck(self, tool: str, arguments: Arguments = None) -> Verdict:
        """Like `check`."""
        checking = self._start("check", current.get(), tool=tool, arguments=arguments)
        return cast(Verdict, value_of(await checking.afinish()))

    def definitions(self, format: Format = "mcp") -> list[Any]:
        """The tools that can be called, to pass as a provider's `tools`. Raises `ToolError` if one cannot be."""
        return list(self._now("definitions", current.get(), format=format))

    def handle(self, message: object, format: Format | None = None) -> Turn:
        """Runs the tool calls in a provider's message, response or list of blocks: the SDK's objects, or dicts.

        A call that fails is answered too. Raises `ToolError` only if the message cannot be read.
        """
        driver, causes = self._handle(message, format)
        return read_turn(value_of(driver.finish()), causes)

    async def ahandle(self, message: object, format: Format | None = None) -> Turn:
        """Like `handle`. Cancelling the task cancels the calls."""
        driver, causes = self._handle(message, format)
        return read_turn(value_of(await driver.afinish()), causes)

    def checkpoint(self) -> str:
        """A mark for `undo`."""
        return str(self._now("checkpoint", current.get()))

    def undo(self, to: str | None = None) -> Outcome:
        """Takes back the file tools' changes since the mark `to`, or else the latest. Commands are not covered."""
        return self._start("undo", current.get(), to=to).finish()

    async def aundo(self, to: str | None = None) -> Outcome:
        """Like `undo`."""
        return await self._start("undo", current.get(), to=to).afinish()

    def _with(self, brought: tuple[Belongings, ...]) -> BoundToolkit:
        view = BoundToolkit(self._functions)
        view._callers, view._brought, view._outer = self._callers, self._brought + brought, self._outer
        view._resources, view._resolver, view._listeners = self._resources, self._resolver, self._listeners
        for resources, resolver, listener in brought:
            view._resources = {**view._resources, **(resources or {})}
            view._resolver = view._resolver if resolver is None else resolver
            view._listeners += (listener,) if listener is not None and listener not in view._listeners else ()
        return view

    def _through(self, outer: BoundToolkit) -> BoundToolkit:
        """This mounted kit in a call to `outer`. What `bind` brought wins, then its own, and then the outer kit's."""
        view = self._with(outer._brought)
        view._resources = {**outer._resources, **view._resources}
        view._resolver = outer._resolver if view._resolver is None else view._resolver
        view._listeners, view._outer = outer._listeners, outer
        return view

    def _owner(self, kit: int) -> BoundToolkit:
        """The kit that a request names: this one, one that it mounts, or one that it was reached through."""
        if self._functions.id == kit:
            return self
        for inner in self._functions.mounted:
            if inner._functions.holds(kit):
                return inner._through(self)._owner(kit)
        return cast(BoundToolkit, self._outer)._owner(kit)

    def _inside(self, parent: ToolContext | None) -> tuple[BoundToolkit, int | None, tuple[dict[str, Any], ...]]:
        """The view that drives what starts here, its parent request, and its callers."""
        if parent is None:
            return self, None, self._callers
        around: BoundToolkit | None = parent._kit
        while around and around._native is not self._native:
            around = around._outer
        view = around or self
        if view is not self and self._brought:
            # Narrowing inside a tool starts from its caller's resources and credentials, not from the kit's.
            view = view._with(self._brought)
        # A task that a tool left behind belongs to no call, but is still that caller's.
        return view, None if parent._returned else parent._request["id"], (parent._caller(), *self._callers)

    def _call(self, tool: str, arguments: Arguments, parent: ToolContext | None) -> Driver:
        view, request, callers = self._inside(parent)
        return Driver(self._native.call(tool, arguments, request, bool(view._listeners), callers), view)

    def _start(self, op: str, parent: ToolContext | None, **fields: Any) -> Driver:
        view, request, callers = self._inside(parent)
        options = {"parent": request, "events": bool(view._listeners), "callers": callers}
        try:
            return Driver(self._native.start({"op": op, **options, **fields}), view)
        except ValueError as error:
            raise ToolError(f"`{op}`: {error}", "invalid_arguments") from None

    def _handle(self, message: object, format: Format | None) -> tuple[Driver, dict[str, BaseException]]:
        driver = self._start("handle", current.get(), message=as_data(message), format=format)
        driver.causes = {}
        return driver, driver.causes

    def _now(self, op: str, parent: ToolContext | None, **fields: Any) -> Any:
        """For operations that never wait."""
        return value_of(self._start(op, parent, **fields).finish())
