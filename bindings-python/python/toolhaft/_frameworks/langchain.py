"""A kit's tools in LangChain."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from pydantic import PrivateAttr

from .langgraph import Position, is_control_flow, position
from .offers import Offer, offers, raised
from .order import await_for, wait_for
from .parts import Media, parts

if TYPE_CHECKING:
    from .._calling import Arguments, BoundToolkit
    from .._outcome import Outcome


class KitTool(BaseTool):
    _offer: Offer = PrivateAttr()
    _siblings: list[KitTool] = PrivateAttr()
    """The tools that were made with it. Their names are read at each call, since a host may change them."""

    def _to_args_and_kwargs(self, tool_input: Any, tool_call_id: str | None) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Keeps the arguments whole, and brings the id that a message with both a status and an artifact needs."""
        return (tool_input, tool_call_id), {}

    def _run(self, arguments: Arguments, call_id: str | None) -> object:
        at = self._position(call_id)
        with at.place.taken():
            wait_for(at.ahead)
            at.pause_with_those_ahead()
            outcome = self._offer.refusal(at.ending, at.is_last_call) or self._offer.call(arguments)
            return self._answer(outcome, call_id)

    async def _arun(self, arguments: Arguments, call_id: str | None) -> object:
        at = self._position(call_id)
        with at.place.taken():
            await await_for(at.ahead)
            at.pause_with_those_ahead()
            outcome = self._offer.refusal(at.ending, at.is_last_call) or await self._offer.acall(arguments)
            return self._answer(outcome, call_id)

    def _position(self, call_id: str | None) -> Position:
        read_only = {tool.name: tool._offer.read_only for tool in self._siblings}
        return position(call_id, self._offer.read_only, read_only)

    def _answer(self, outcome: Outcome, call_id: str | None) -> object:
        if (cause := raised(outcome)) and is_control_flow(cause):
            raise cause
        # LangGraph turns a result that has an audio block into JSON text, base64 and all.
        text, media = parts(self._offer.kit, outcome, audio=False)
        content: str | list[Any] = [{"type": "text", "text": text}, *map(_block, media)] if media else text
        if call_id is None:
            return content
        status = "success" if outcome.ok else "error"
        return ToolMessage(content, tool_call_id=call_id, name=self.name, status=status, artifact=outcome.to_dict())


def tools(kit: BoundToolkit) -> list[BaseTool]:
    made = [_tool(offer) for offer in offers(kit)]
    for tool in made:
        tool._siblings = made
    return list(made)


def _tool(offer: Offer) -> KitTool:
    metadata = offer.annotations or None
    tool = KitTool(name=offer.name, description=offer.description, args_schema=offer.schema, metadata=metadata)
    tool._offer = offer
    return tool


def _block(media: Media) -> dict[str, Any]:
    block: dict[str, Any] = {"type": media.kind, "base64": media.base64, "mime_type": media.mime_type}
    if media.kind == "file":
        block["extras"] = {"filename": media.name}
    return block
