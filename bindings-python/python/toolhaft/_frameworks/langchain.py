"""Gives a kit's tools to LangChain."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from pydantic import PrivateAttr

from .langgraph import Position, is_control_flow, position
from .media import Media, text_and_media
from .offered import OfferedTool, offered_tools, root_cause
from .order import await_earlier, wait_for_earlier

if TYPE_CHECKING:
    from .._handle import PublicKit
    from .._outcome import Outcome
    from .._wire import Arguments


class KitTool(BaseTool):
    _offered: OfferedTool = PrivateAttr()
    _siblings: list[KitTool] = PrivateAttr()
    """The tools that were made with it. Their names are read at each call, since a host may change them."""

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Keeps the arguments whole, and passes on the id, which a message with a status and an artifact needs."""
        return (tool_input, tool_call_id), {}

    def _run(self, arguments: Arguments, call_id: str | None) -> object:
        where = self._position(call_id)
        with where.slot.running():
            wait_for_earlier(where.ahead)
            where.raise_earlier_interrupt()
            refusal = self._offered.refusal(where.finish_reason, where.is_last_call)
            return self._answer(refusal or self._offered.call(arguments), call_id)

    async def _arun(self, arguments: Arguments, call_id: str | None) -> object:
        where = self._position(call_id)
        with where.slot.running():
            await await_earlier(where.ahead)
            where.raise_earlier_interrupt()
            refusal = self._offered.refusal(where.finish_reason, where.is_last_call)
            return self._answer(refusal or await self._offered.acall(arguments), call_id)

    def _position(self, call_id: str | None) -> Position:
        read_only = {tool.name: tool._offered.read_only for tool in self._siblings}
        return position(call_id, self._offered.read_only, read_only)

    def _answer(self, outcome: Outcome, call_id: str | None) -> object:
        if (cause := root_cause(outcome)) and is_control_flow(cause):
            raise cause
        # LangGraph turns a result that has an audio block into JSON text, base64 and all.
        text, media = text_and_media(self._offered.kit._handle, outcome, audio=False)
        content: str | list[Any] = [{"type": "text", "text": text}, *map(_block, media)] if media else text
        if call_id is None:
            return content
        status = "success" if outcome.ok else "error"
        return ToolMessage(content, tool_call_id=call_id, name=self.name, status=status, artifact=outcome.to_dict())


def tools(kit: PublicKit) -> list[BaseTool]:
    made = [_tool(offered) for offered in offered_tools(kit)]
    for tool in made:
        tool._siblings = made
    return list(made)


def _tool(offered: OfferedTool) -> KitTool:
    metadata = offered.annotations or None
    tool = KitTool(name=offered.name, description=offered.description, args_schema=offered.schema, metadata=metadata)
    tool._offered = offered
    return tool


def _block(media: Media) -> dict[str, Any]:
    block: dict[str, Any] = {"type": media.kind, "base64": media.base64, "mime_type": media.mime_type}
    if media.kind == "file":
        block["extras"] = {"filename": media.name}
    return block
