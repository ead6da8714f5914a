"""Mounts a FastMCP server in a kit. FastMCP's own client reaches the server, and the core reads what it says."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import json
import os
import weakref
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from fastmcp import Client
from mcp import MCPError
from mcp.types import ToolListChangedNotification

from .._context import ToolContext
from .._functions import Function, Functions
from .._outcome import ToolError
from .._threads import BackgroundLoop

T = TypeVar("T")

# The name under which the core asks for a call to the server. No tool can have it, so it clashes with none.
_FUNCTION = "mcp:call"
# How long a call's result is kept back for the new list of tools that the server announced during it.
_LIST_SECONDS = 5
# The shortest and longest pause, in seconds, before a listing that failed is tried again.
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30


class HostedServer:
    """A session with the server. It has its own loop, so that the lifespan runs once, wherever calls come from."""

    def __init__(self, server: Any, functions: Functions) -> None:
        self._template: Client[Any] = server if isinstance(server, Client) else Client(server)
        self._connections: dict[int, _Connection] = {}
        """The connection of each process, since a forked child needs a session of its own."""
        self._loop = BackgroundLoop()
        self._loop.stop_with(self)
        self._functions = weakref.ref(functions)
        functions.tools[_FUNCTION] = Function(_FUNCTION, self._call, self._call)
        functions.closers.append(self._close)

    def mount(self) -> Future[None]:
        """Connects, and gives the kit the server's tools."""

        async def mounting() -> None:
            try:
                connection = await self._connection()
                await connection.list_tools()
            except ToolError:
                raise
            except Exception as error:
                raise ToolError(f"the FastMCP server did not list its tools: {error}") from error

        return self._submit(mounting())

    async def _call(self, context: ToolContext) -> str:
        async def calling() -> str:
            connection = await self._connection()
            return await connection.call(context)

        return await asyncio.wrap_future(self._submit(calling()))

    def _close(self) -> Future[None]:
        async def closing() -> None:
            if connection := self._connections.pop(os.getpid(), None):
                await connection.close()

        closed = self._submit(closing())
        closed.add_done_callback(lambda _: self._loop.stop())
        return closed

    def _submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        # The session outlasts the call that opens it. It gets an empty context, so that it does not keep the kit alive.
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self._loop.get())

    async def _connection(self) -> _Connection:
        if os.getpid() not in self._connections:
            self._connections[os.getpid()] = _Connection(self._template, self._functions)
        connection = self._connections[os.getpid()]
        await connection.open()
        return connection


class _Connection:
    """One client, and the tasks that keep the kit's tools up to date. It must not keep the kit alive."""

    def __init__(self, template: Client[Any], functions: weakref.ref[Functions]) -> None:
        self._functions = functions
        self._is_stale = False
        self._listing: asyncio.Future[None] | None = None
        self._listening: asyncio.Future[None] | None = None
        self._opening = asyncio.Lock()
        # FastMCP has no public way to add a handler to a client that exists. `new` installs this one.
        copy = template.new()
        self._host_handler, copy._base_message_handler = copy._base_message_handler, self._on_message
        self._client = copy.new()
        # The kit checks each result against its schema, and says what is wrong with it.
        self._client._session_kwargs["validate_tool_results"] = False  # type: ignore[typeddict-unknown-key]

    async def open(self) -> None:
        async with self._opening:
            if self._client.is_connected():
                return
            await self._client.__aenter__()  # type: ignore[no-untyped-call]
            subscribed = asyncio.Event()
            self._listening = asyncio.ensure_future(self._listen(subscribed))
            await subscribed.wait()

    async def close(self) -> None:
        tasks = [task for task in (self._listing, self._listening) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        # A client that failed to connect would raise that again.
        if self._client.is_connected():
            await self._client.close()  # type: ignore[no-untyped-call]

    async def list_tools(self) -> None:
        tools = await self._client.list_tools(cache_mode="bypass")
        if (functions := self._functions()) is None:
            return
        definitions = json.dumps([_as_json(tool) for tool in tools])
        functions.query({"op": "mount_hosted", "definitions": definitions, "function": _FUNCTION})

    async def call(self, context: ToolContext) -> str:
        """The server's answer, as JSON text."""

        async def report(progress: float, total: float | None, message: str | None) -> None:
            context.progress(progress, total, message)

        request = context._request["arguments"]
        earlier_listing = self._listing
        try:
            answer = {"result": _as_json(await self._client.call_tool_mcp(**request, progress_handler=report))}
        except MCPError as error:
            answer = {"error": _as_json(error.error)}
        if self._listing and self._listing is not earlier_listing:
            await asyncio.wait([self._listing], timeout=_LIST_SECONDS)
        return json.dumps(answer)

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._note_change()
        if self._host_handler:
            await self._host_handler(message)

    async def _listen(self, subscribed: asyncio.Event) -> None:
        """Subscribes to changes, as a stateless server requires. Any other refuses, and announces them anyway."""
        try:
            with contextlib.suppress(Exception):
                async with self._client.listen(tools_list_changed=True) as changes:
                    subscribed.set()
                    async for _ in changes:
                        self._note_change()
        finally:
            subscribed.set()

    def _note_change(self) -> None:
        self._is_stale = True
        if self._listing is None or self._listing.done():
            self._listing = asyncio.ensure_future(self._list_while_stale())

    async def _list_while_stale(self) -> None:
        """The server will not repeat its announcement, so a listing that fails is tried again."""
        pause = _FIRST_PAUSE
        while self._is_stale:
            self._is_stale = False
            try:
                await self.list_tools()
            except Exception:
                self._is_stale = True
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE)


def _as_json(model: Any) -> dict[str, Any]:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))
