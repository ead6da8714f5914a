"""Gives a kit's tools to LangChain."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from pydantic import PrivateAttr

from .langgraph import Position, ask, is_control_flow, position, runtime, task_name
from .media import Media, text_and_media
from .offered import CallerFunction, OfferedTool, offered_tools, root_cause
from .order import await_earlier, wait_for_earlier

if TYPE_CHECKING:
    from .._drive import Driver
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
        where = self._position(call_id, arguments)
        with where.slot.running():
            offered = self._offered.in_run(runtime())
            pausing_id = call_id if offered.approvals and task_name() else None
            if pausing_id and where.may_be_resumed_alone and _stored(offered, pausing_id, arguments).value():
                where.release_ahead()
            wait_for_earlier(where.ahead)
            where.raise_earlier_interrupt()
            if refusal := offered.refusal(where.finish_reason, where.is_last_call):
                return self._answer(refusal, call_id)
            if not pausing_id:
                return self._answer(offered.call(arguments), call_id)
            request = offered.propose(pausing_id, arguments, scope=task_name()).value()
            return self._answer(self._perform(offered, pausing_id, arguments, where, request).finish(), call_id)

    async def _arun(self, arguments: Arguments, call_id: str | None) -> object:
        where = self._position(call_id, arguments)
        with where.slot.running():
            offered = await self._offered.ain_run(runtime())
            pausing_id = call_id if offered.approvals and task_name() else None
            if pausing_id and where.may_be_resumed_alone and await _stored(offered, pausing_id, arguments).avalue():
                where.release_ahead()
            await await_earlier(where.ahead)
            where.raise_earlier_interrupt()
            if refusal := offered.refusal(where.finish_reason, where.is_last_call):
                return self._answer(refusal, call_id)
            if not pausing_id:
                return self._answer(await offered.acall(arguments), call_id)
            request = await offered.propose(pausing_id, arguments, scope=task_name()).avalue()
            return self._answer(await self._perform(offered, pausing_id, arguments, where, request).afinish(), call_id)

    def _perform(
        self, offered: OfferedTool, call_id: str, arguments: Arguments, where: Position, request: Any
    ) -> Driver:
        """Starts the call, once the graph has been interrupted for its `request`, if it has one, and resumed."""
        if not request:
            return offered.perform(call_id, arguments, scope=task_name(), repeats=where.shares_task)
        answer = ask(self.name, arguments, request)
        decision: dict[str, Any] | None
        if answer["type"] == "reject":
            decision = {"decision": "deny", "reason": answer.get("message") or None}
        elif request["is_new"]:
            # The graph has an answer to a request that nobody has seen. The one that was seen is not in this store.
            decision = None
        else:
            decision = offered.approval(answer["edited_action"]["args"] if answer["type"] == "edit" else None)
        return offered.perform(call_id, arguments, scope=task_name(), decision=decision)

    def _position(self, call_id: str | None, arguments: Arguments) -> Position:
        # A call that may ask must not overtake one of another kit's that may, or it could get that one's answer.
        others = _live_asking_tools() if self._offered.approvals else []
        may_overlap = {tool.name: _may_overlap(tool._offered) for tool in (*others, *self._siblings)}
        return position(call_id, arguments, _may_overlap(self._offered), may_overlap)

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


# The tools of every kit that can interrupt a graph, by their `id`.
_asking_tools: weakref.WeakValueDictionary[int, KitTool] = weakref.WeakValueDictionary()


def _live_asking_tools() -> list[KitTool]:
    # Another thread may add a tool at any time. `valuerefs` takes its list in one step, unlike `values` and `copy`.
    references = _asking_tools.valuerefs()
    return [tool for reference in references if (tool := reference()) is not None]


def tools(kit: PublicKit, approvals: bool, caller: CallerFunction | None) -> list[BaseTool]:
    made = [_tool(offered) for offered in offered_tools(kit, approvals, caller)]
    for tool in made:
        tool._siblings = made
        if tool._offered.approvals and tool._offered.may_ask:
            _asking_tools[id(tool)] = tool
    return list(made)


def _may_overlap(offered: OfferedTool) -> bool:
    # The graph hands out answers in the order in which they are asked for, so calls that may ask take turns.
    return offered.may_overlap and not (offered.approvals and offered.may_ask)


def _stored(offered: OfferedTool, call_id: str, arguments: Arguments) -> Driver:
    """Starts to look for the call's request, which is there if the graph has been interrupted for it."""
    return offered.propose(call_id, arguments, scope=task_name(), stored=True)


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
