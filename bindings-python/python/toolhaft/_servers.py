"""A kit's tools on another library's MCP server. Their calls still take the kit's pipeline."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from ._blocks import for_mcp
from ._native import SetupError
from ._outcome import Event, ToolError

if TYPE_CHECKING:
    from ._calling import BoundToolkit, Listener
    from ._outcome import Outcome

CODE = "toolhaft/code"
# Where a failure's value goes if the tool has an output schema.
_VALUE = "toolhaft/value"
# The name that Codex gives in its greeting.
_CODEX = "codex-mcp-client"
# Many clients give up on a call that says nothing for a minute.
_REPORT_EVERY = 2

Report = Callable[[float, float | None, str | None], Awaitable[None]]
Run = Callable[[dict[str, Any], Report | None, Any], Awaitable[Any]]
"""Takes the arguments, where progress goes, and the server's context, if there is one."""


def add_to_server(server: Any, kit: BoundToolkit) -> None:
    if "fastmcp" in sys.modules and isinstance(server, sys.modules["fastmcp"].FastMCP):
        add = _add_to_fastmcp
    elif hasattr(server, "_tool_manager"):
        add = _add_to_sdk
    else:
        raise SetupError(f"`register` takes a Toolkit, a FastMCP or an MCPServer, not {type(server).__name__}.")
    for definition in kit.definitions():
        add(server, definition, _runner(kit, definition))


def wraps_its_value(schema: dict[str, Any]) -> bool:
    """Whether an output schema, as MCP lists it, only stands around `result`."""
    properties = schema.get("properties", {})
    return schema.get("required") == ["result"] == list(properties) and isinstance(properties["result"], dict)


def _runner(kit: BoundToolkit, definition: dict[str, Any]) -> Run:
    from mcp.types import CallToolResult

    name, listed = definition["name"], definition.get("outputSchema")
    own = kit._functions.tools.get(name)
    is_wrapped = listed is not None and (listed != own.spec["output_schema"] if own else wraps_its_value(listed))

    async def run(arguments: dict[str, Any], report: Report | None, context: Any) -> CallToolResult:
        outcome = await (_reporting(kit, name, arguments, report) if report else _to_its_end(kit, name, arguments))
        value, lines = outcome.value, outcome.text.splitlines()
        is_blocks_alone = value is None and bool(outcome.content)
        # A tool that returns only a picture has no words, just the label that stands in for it.
        is_labels = len(lines) == len(outcome.content) and all(line[:1] + line[-1:] == "[]" for line in lines)
        words = [] if is_blocks_alone and is_labels else [{"type": "text", "text": outcome.text}]
        result: dict[str, Any] = {"content": [*words, *map(for_mcp, outcome.content)], "isError": not outcome.ok}
        if outcome.error:
            result["_meta"] = {CODE: outcome.error.code}
        has_value = value is not None or (outcome.ok and (listed or not is_blocks_alone))
        # Codex shows its model structured content and nothing else, which would hide a picture or a failure's message.
        if (outcome.error or outcome.content) and _client_name(context) == _CODEX:
            has_value = False
        if has_value and outcome.error and listed:
            # Version 1 of the TypeScript SDK would check it against the schema, and then throw the message away.
            result["_meta"][_VALUE] = value
        elif has_value:
            result["structuredContent"] = value if isinstance(value, dict) and not is_wrapped else {"result": value}
        return CallToolResult.model_validate(result)

    return run


def _client_name(context: Any) -> str | None:
    try:
        return str(context.session.client_params.client_info.name)
    except (AttributeError, RuntimeError, ValueError):
        # The tool is run outside any request, or a stateless client gave no name.
        return None


async def _to_its_end(kit: BoundToolkit, name: str, arguments: dict[str, Any], tell: Listener | None = None) -> Outcome:
    """A client cannot resume a pending call, so it waits. If it gives up, so does the call."""
    outcome, rounds = await kit.acall(name, arguments), itertools.count()
    while pending := outcome.pending:
        if tell:
            awaited = f"approval: {pending.id}" if pending.kind == "approval" else pending.message
            tell(Event("progress", pending.id, next(rounds), message=f"Waiting for {awaited}"))
        try:
            outcome = await kit.aresume(pending, wait=_REPORT_EVERY)
        except asyncio.CancelledError:
            # Not awaited, since the server's cancel scope would cancel that too.
            with contextlib.suppress(ToolError):
                if pending.kind == "approval":
                    kit.approvals.deny(pending, reason="its caller stopped waiting.")
                else:
                    kit.tasks.cancel(pending.id)
            raise
    return outcome


async def _reporting(kit: BoundToolkit, name: str, arguments: dict[str, Any], report: Report) -> Outcome:
    """A client takes progress only in order, and before the result."""
    loop, events = asyncio.get_running_loop(), asyncio.Queue[Event | None]()

    def listen(event: Event) -> None:
        if event.type == "progress" and not calling.done():
            loop.call_soon_threadsafe(events.put_nowait, event)

    calling = asyncio.ensure_future(_to_its_end(kit._with(((None, None, listen),)), name, arguments, listen))
    calling.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            await report(event.progress or 0, event.total, event.message)
        return calling.result()
    finally:
        calling.cancel()


def _add_to_fastmcp(server: Any, definition: dict[str, Any], run: Run) -> None:
    from fastmcp.server.dependencies import get_context
    from fastmcp.tools import Tool, ToolResult

    class KitTool(Tool):
        async def run(self, arguments: dict[str, Any]) -> ToolResult:
            try:
                context = get_context()
            except RuntimeError:
                # The tool is run by itself, outside any request.
                return ToolResult.from_mcp_result(await run(arguments, None, None))
            return ToolResult.from_mcp_result(await run(arguments, context.report_progress, context))

    shared = {key: definition.get(key) for key in ("name", "description", "annotations")}
    schemas = {"parameters": definition["inputSchema"], "output_schema": definition.get("outputSchema")}
    server.add_tool(KitTool.model_validate(shared | schemas))


def _add_to_sdk(server: Any, definition: dict[str, Any], run: Run) -> None:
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
        run=lambda arguments, context=None, *_, **__: run(arguments, None, context),
    )
