"""Puts a kit's tools on another library's MCP server. Their calls still take the kit's pipeline."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from ._approvals import Approvals
from ._drive import start, start_call
from ._handle import Binding, Handle, current
from ._native import SetupError
from ._outcome import Event, Listener, Outcome, ToolError
from ._tasks import Tasks

# How often a pending call reports progress. Many clients give up on a call that says nothing for a minute.
_REPORT_SECONDS = 2

ReportProgress = Callable[[float, float | None, str | None], Awaitable[None]]


def add_to_server(server: Any, handle: Handle, definitions: list[dict[str, Any]]) -> None:
    """Adds the tools with these MCP definitions to a FastMCP server, or to one of the MCP SDK."""
    if "fastmcp" in sys.modules and isinstance(server, sys.modules["fastmcp"].FastMCP):
        add = _add_to_fastmcp
    elif hasattr(server, "_tool_manager"):
        add = _add_to_sdk
    else:
        raise SetupError(f"`register` takes a Toolkit, a FastMCP or an MCPServer, not {type(server).__name__}.")
    for definition in definitions:
        add(server, handle, definition)


def _add_to_fastmcp(server: Any, handle: Handle, definition: dict[str, Any]) -> None:
    from fastmcp.server.dependencies import get_context
    from fastmcp.tools import Tool, ToolResult

    class KitTool(Tool):
        async def run(self, arguments: dict[str, Any]) -> ToolResult:
            try:
                context = get_context()
            except RuntimeError:
                # The tool is run by itself, outside any request.
                context = None
            report = None if context is None else context.report_progress
            return ToolResult.from_mcp_result(await _answer(handle, definition["name"], arguments, context, report))

    fields = {key: definition.get(key) for key in ("name", "description", "annotations")}
    schemas = {"parameters": definition["inputSchema"], "output_schema": definition.get("outputSchema")}
    server.add_tool(KitTool.model_validate(fields | schemas))


def _add_to_sdk(server: Any, handle: Handle, definition: dict[str, Any]) -> None:
    """The SDK can only add a function, and would check its arguments itself. So a stand-in is added, and changed."""
    name = definition["name"]
    if server._tool_manager.get_tool(name):
        raise SetupError(f"tool `{name}`: the server already has a tool of that name.")
    server.add_tool(
        lambda: None, name, description=definition["description"], annotations=definition.get("annotations")
    )
    added = server._tool_manager.get_tool(name)
    vars(added).update(
        parameters=definition["inputSchema"],
        output_schema=definition.get("outputSchema"),
        run=lambda arguments, context=None, *_, **__: _answer(handle, name, arguments, context),
    )


async def _answer(
    handle: Handle, tool: str, arguments: dict[str, Any], context: Any, report: ReportProgress | None = None
) -> Any:
    """Calls the tool, and returns the MCP result that the core's own server would. `context` is the other server's."""
    from mcp.types import CallToolResult

    if report is None:
        outcome = await _call_to_the_end(handle, tool, arguments)
    else:
        outcome = await _call_with_progress(handle, tool, arguments, report)
    result = handle.query("mcp_result", tool=tool, outcome=outcome.to_dict(), client=_client_name(context))
    return CallToolResult.model_validate(result)


def _client_name(context: Any) -> str | None:
    try:
        return str(context.session.client_params.client_info.name)
    except (AttributeError, RuntimeError, ValueError):
        # The tool is run outside any request, or a stateless client gave no name.
        return None


async def _call_to_the_end(
    handle: Handle, tool: str, arguments: dict[str, Any], listener: Listener | None = None
) -> Outcome:
    """A client cannot resume a pending call, so this waits for it. If the client gives up, the call is withdrawn."""
    outcome = await start_call(handle, tool, arguments, current.get()).afinish()
    rounds = itertools.count()
    while pending := outcome.pending:
        if listener:
            awaited = f"approval: {pending.id}" if pending.kind == "approval" else pending.message
            listener(Event("progress", pending.id, next(rounds), message=f"Waiting for {awaited}"))
        try:
            outcome = await start(handle, "resume", current.get(), id=pending.id, wait=_REPORT_SECONDS).afinish()
        except asyncio.CancelledError:
            # These block, since the server's cancel scope would cancel anything that is awaited here.
            with contextlib.suppress(ToolError):
                if pending.kind == "approval":
                    Approvals(handle).deny(pending, reason="its caller stopped waiting.")
                else:
                    Tasks(handle).cancel(pending.id)
            raise
    return outcome


async def _call_with_progress(handle: Handle, tool: str, arguments: dict[str, Any], report: ReportProgress) -> Outcome:
    """A client takes progress only in order and before the result, so the events pass through one queue."""
    loop = asyncio.get_running_loop()
    events = asyncio.Queue[Event | None]()

    def listen(event: Event) -> None:
        if event.type == "progress" and not calling.done():
            loop.call_soon_threadsafe(events.put_nowait, event)

    view = handle.with_bindings(Binding(listener=listen))
    calling = asyncio.ensure_future(_call_to_the_end(view, tool, arguments, listen))
    calling.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            await report(event.progress or 0, event.total, event.message)
        return calling.result()
    finally:
        calling.cancel()
