"""Reads from a LangGraph run where a LangChain tool's call stands in the model's reply."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import ensure_config

from .order import Slot, queue_of


@dataclass(slots=True)
class Position:
    """Where a call stands in its reply. Outside a graph, it stands alone."""

    slot: Slot
    ahead: list[Slot] = field(default_factory=list)
    finish_reason: object = None
    """The provider's word for why the reply ended."""
    is_last_call: bool = True

    def raise_earlier_interrupt(self) -> None:
        """Stops this call if an earlier one was interrupted. It then runs when the graph resumes, and not before."""
        errors = sys.modules.get("langgraph.errors")
        for other in self.ahead:
            if errors and isinstance(other.error, errors.GraphInterrupt):
                # A node reports the first exception of its calls, and the graph reports one for each node.
                if other.task == self.slot.task:
                    raise other.error
                raise errors.GraphInterrupt()


def position(call_id: str | None, read_only: bool, tools: Mapping[str, bool]) -> Position:
    """Finds the call in the graph's state. `tools` says of each of the kit's tools whether it is read-only."""
    run = ensure_config().get("configurable", {})
    messages = _reply_and_later(run, call_id)
    if not messages:
        return Position(Slot(read_only))

    reply, *later = messages
    ids = [call["id"] for call in reply.tool_calls]
    queue = queue_of(reply, tuple(run.get("checkpoint_map", {}).values()))
    answered = {message.tool_call_id for message in later if isinstance(message, ToolMessage)}
    own = ids.index(call_id)
    # The threads of earlier calls may start after this one, so slots are reserved for them.
    for number, call in enumerate(reply.tool_calls[:own]):
        if call["name"] in tools and call["id"] not in answered:
            queue.slot(number, tools[call["name"]])
    slot = queue.slot(own, read_only)
    slot.task = run.get("checkpoint_ns")
    return Position(slot, queue.ahead_of(own), _finish_reason(reply.response_metadata), call_id == ids[-1])


def is_control_flow(error: BaseException | None) -> bool:
    """Whether the exception is one that steers LangGraph."""
    # LangChain works without LangGraph, and nothing can have raised its exceptions unless it is loaded.
    errors = sys.modules.get("langgraph.errors")
    return errors is not None and isinstance(error, errors.GraphBubbleUp)


def _reply_and_later(run: Mapping[str, Any], call_id: str | None) -> list[Any]:
    """The reply that holds the call and the messages after it, from whichever list in the graph's state has them.

    `ToolNode` reads the state in the same way. Asking it to inject the state would put that among the arguments.
    """
    read: Any = run.get("__pregel_read")
    bound: tuple[Any, ...] = getattr(read, "args", ())
    channels = bound[1] if len(bound) > 1 and isinstance(bound[1], Mapping) else {}
    for channel in sorted(channels, key=lambda name: name != "messages"):
        messages = read(channel, False)
        if not isinstance(messages, list):
            continue
        replies = [index for index, message in enumerate(messages) if isinstance(message, AIMessage)]
        if replies and any(call["id"] == call_id for call in messages[replies[-1]].tool_calls):
            return messages[replies[-1] :]
    return []


def _finish_reason(metadata: Mapping[str, Any]) -> object:
    for key in ("finish_reason", "stop_reason", "stopReason", "done_reason"):
        if metadata.get(key):
            return metadata[key]
    # The rest is for OpenAI's Responses. Another integration may mean anything by `status`.
    if reason := (metadata.get("incomplete_details") or {}).get("reason"):
        return reason
    status = metadata.get("status")
    return status if status in ("incomplete", "failed", "cancelled") else None
