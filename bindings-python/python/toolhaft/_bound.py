"""`BoundToolkit`: the public methods that call and serve a kit's tools, on behalf of one caller."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast, overload

from ._binding import bind
from ._direct import call_tool
from ._drive import Driver, start, start_call
from ._durable import DurableMethods
from ._frameworks import AdapterMethods
from ._handle import Handle, current
from ._handlers import Resolver
from ._outcome import Listener, Outcome, value_of
from ._serving import HttpRequest, Server, Transport, serving
from ._turn import Format, Turn, message_as_json, read_turn
from ._wire import Arguments

if TYPE_CHECKING:
    from typing_extensions import Unpack

Verdict = Literal["allow", "ask", "deny"]
Identifier = Callable[[HttpRequest], "Mapping[str, Any] | BoundToolkit | Awaitable[object] | None"]


class ServeOptions(TypedDict, total=False):
    host: str | None
    """A loopback address, unless the kit has `allow_remote`."""
    port: int | None
    """0 picks a free one."""
    caller: Identifier | None
    """Says who sent an HTTP request: `kit.bind(...)`, a mapping of that method's plain arguments, or None to refuse."""


class FileChange(TypedDict):
    """A path that has changed."""

    path: str
    action: Literal["add", "update", "delete"]


class RunningJob(TypedDict):
    """A job that still has a process."""

    id: str
    user_id: str | None
    session_id: str | None
    command: str
    seconds: float


class BoundToolkit(AdapterMethods, DurableMethods):
    """A kit's calling methods, on behalf of one caller. `Toolkit.bind` makes one."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def bind(
        self,
        *,
        user_id: str | None = None,
        session_id: str | None = None,
        principal: Iterable[str] | None = None,
        resources: Mapping[str, Any] | None = None,
        credentials: Resolver | None = None,
        on_event: Listener | None = None,
        roots: Iterable[str | os.PathLike[str]] | None = None,
        read_only: bool = False,
    ) -> BoundToolkit:
        """A cheap view for one caller. It can only narrow: an id stays, and a principal only loses permissions.

        `roots` are folders within the present ones, to which the caller's file tools and commands then keep.
        """
        handle = bind(self._handle, user_id, session_id, principal, resources, credentials, on_event, roots, read_only)
        return BoundToolkit(handle)

    def call(self, tool: str, arguments: Arguments = None) -> Outcome:
        """Calls a tool with a mapping, or the JSON text that a model wrote. A failure is an outcome too."""
        return call_tool(self._handle, tool, arguments)

    async def acall(self, tool: str, arguments: Arguments = None) -> Outcome:
        """Like `call`. Cancelling the task cancels the call."""
        return await start_call(self._handle, tool, arguments, current.get()).afinish()

    def run(self, tool: str, /, **arguments: Any) -> Any:
        """The tool's value. Raises `ToolError` if it fails or is pending; its `outcome` tells which."""
        return value_of(self.call(tool, arguments))

    async def arun(self, tool: str, /, **arguments: Any) -> Any:
        """Like `run`."""
        return value_of(await self.acall(tool, arguments))

    def check(self, tool: str, arguments: Arguments = None) -> Verdict:
        """What a call would be told. It runs nothing."""
        return cast(Verdict, self._start("check", tool=tool, arguments=arguments).value())

    async def acheck(self, tool: str, arguments: Arguments = None) -> Verdict:
        """Like `check`."""
        return cast(Verdict, await self._start("check", tool=tool, arguments=arguments).avalue())

    def definitions(self, format: Format = "mcp") -> list[Any]:
        """The tools that can be called, to pass as a provider's `tools`. Raises `ToolError` if one cannot be."""
        return list(self._handle.query("definitions", current.get(), format=format))

    def handle(self, message: object, format: Format | None = None) -> Turn:
        """Runs the tool calls in a provider's message, response or list of blocks: the SDK's objects, or dicts.

        A call that fails is answered too. Raises `ToolError` only if the message cannot be read.
        """
        driver = self._start("handle", message=message_as_json(message), format=format)
        causes = driver.runner.causes = {}
        return read_turn(driver.value(), causes)

    async def ahandle(self, message: object, format: Format | None = None) -> Turn:
        """Like `handle`. Cancelling the task cancels the calls."""
        driver = self._start("handle", message=message_as_json(message), format=format)
        causes = driver.runner.causes = {}
        return read_turn(await driver.avalue(), causes)

    def checkpoint(self) -> str:
        """A mark for `undo`, `changes` and `diff`. Any kit with the same first root takes it, in any process."""
        return str(self._handle.query("checkpoint", current.get()))

    def changes(self, since: str | None = None) -> list[FileChange]:
        """The net changes since the mark `since`, or else all that `undo` could reach, in path order."""
        return cast("list[FileChange]", self._start("changes", since=since).value())

    async def achanges(self, since: str | None = None) -> list[FileChange]:
        """Like `changes`."""
        return cast("list[FileChange]", await self._start("changes", since=since).avalue())

    def diff(self, since: str | None = None) -> str:
        """Those changes as one diff, which `git apply` takes."""
        return str(self._start("diff", since=since).value())

    async def adiff(self, since: str | None = None) -> str:
        """Like `diff`."""
        return str(await self._start("diff", since=since).avalue())

    def undo(self, to: str | None = None) -> Outcome:
        """Takes back the changes since the mark `to`, or else the latest. Commands count with `track_commands`."""
        return self._start("undo", to=to).finish()

    async def aundo(self, to: str | None = None) -> Outcome:
        """Like `undo`."""
        return await self._start("undo", to=to).afinish()

    def jobs(self) -> list[RunningJob]:
        """The jobs that still have a process: every caller's for the kit itself, and its own for a bound view."""
        return cast("list[RunningJob]", self._handle.query("jobs", current.get()))

    def kill_job(self, id: str) -> Outcome:
        """Ends one of those jobs with all that it started, and returns once its processes are gone."""
        return self._start("kill_job", id=id).finish()

    async def akill_job(self, id: str) -> Outcome:
        """Like `kill_job`."""
        return await self._start("kill_job", id=id).afinish()

    @overload
    def serve(
        self, transport: Transport | None = None, *, wait: Literal[False], **options: Unpack[ServeOptions]
    ) -> Server: ...
    @overload
    def serve(
        self, transport: Transport | None = None, *, wait: bool = True, **options: Unpack[ServeOptions]
    ) -> Server | None: ...
    def serve(self, transport: Transport | None = None, *, wait: bool = True, **options: Any) -> Server | None:
        """Serves MCP until the client goes away (stdio) or the kit is closed (HTTP).

        On stdio, `print` goes to stderr meanwhile. With `wait=False`, it returns the running HTTP server.
        """
        handle = self._handle.keeping_alive(self)
        with serving(handle, transport, wait, **options) as driver:
            served = driver.value()
        return None if wait else Server(handle, served["url"])

    @overload
    async def aserve(
        self, transport: Transport | None = None, *, wait: Literal[False], **options: Unpack[ServeOptions]
    ) -> Server: ...
    @overload
    async def aserve(
        self, transport: Transport | None = None, *, wait: bool = True, **options: Unpack[ServeOptions]
    ) -> Server | None: ...
    async def aserve(self, transport: Transport | None = None, *, wait: bool = True, **options: Any) -> Server | None:
        """Like `serve`. Async tools run on the caller's loop."""
        handle = self._handle.keeping_alive(self)
        with serving(handle, transport, wait, **options) as driver:
            served = await driver.avalue()
        return None if wait else Server(handle, served["url"])

    def to_mcp_json(
        self,
        transport: Transport = "http",
        host: str | None = None,
        port: int | None = None,
        *,
        command: Sequence[str] | None = None,
    ) -> str:
        """The JSON text to paste into an MCP client's settings.

        For stdio, the client runs `command`. The default serves the module's variable that holds this kit. If there
        is none, it runs this program, which must then call `serve`.
        """
        from ._launching import client_settings

        return client_settings(self, transport, host, port, command)

    def _start(self, op: str, **fields: Any) -> Driver:
        """Starts an operation, as part of the current call if there is one."""
        return start(self._handle, op, current.get(), **fields)
