"""What a LangGraph run tells a LangChain tool about the reply that its call is part of."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import ensure_config

from .order import Place, queue_of


@dataclass(slots=True)
class Position:
    """Where a call stands in its reply. Outside a graph, it stands alone."""

    place: Place
    ahead: list[Place] = field(default_factory=list)
    ending: object = None
    """The provider's word for why the reply ended."""
    is_last_call: bool = True

    def pause_with_those_ahead(self) -> None:
        """A call behind an interrupt runs when the graph resumes, and not before."""
        errors = sys.modules.get("langgraph.errors")
        for other in self.ahead:
            if errors and isinstance(other.error, errors.GraphInterrupt):
                # A node reports the first exception of its calls, and the graph reports one for each node.
                raise other.error if other.task == self.place.task else errors.GraphInterrupt()


def position(call_id: str | None, read_only: bool, tools: Mapping[str, bool]) -> Position:
    """`tools` has the names of the kit's tools, each with whether it is read-only."""
    run = ensure_config().get("configurable", {})
    messages = _reply_and_later(run, call_id)
    if not messages:
        return Position(Place(read_only))

    reply, *later = messages
    ids = [call["id"] for call in reply.tool_calls]
    queue = queue_of(reply, tuple(run.get("checkpoint_map", {}).values()))
    answered = {message.tool_call_id for message in later if isinstance(message, ToolMessage)}
    own = ids.index(call_id)
    # Threads may bring the earlier calls later, so their places are kept for them.
    for number, call in enumerate(reply.tool_calls[:own]):
        if call["name"] in tools and call["id"] not in answered:
            queue.place(number, tools[call["name"]])
    place = queue.place(own, read_only)
    place.task = run.get("checkpoint_ns")
    return Position(place, queue.ahead_of(own), _ending(reply.response_metadata), call_id == ids[-1])


def is_control_flow(error: BaseException | None) -> bool:
    """LangChain works without LangGraph, and nothing can have raised its exceptions unless it is loaded."""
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


def _ending(metadata: Mapping[str, Any]) -> object:
    for key in ("finish_reason", "stop_reason", "stopReason", "done_reason"):
        if metadata.get(key):
            return metadata[key]
    # The rest is for OpenAI's Responses. Another integration may mean anything by `status`.
    if reason := (metadata.get("incomplete_details") or {}).get("reason"):
        return reason
    status = metadata.get("status")
    return status if status in ("incomplete", "failed", "cancelled") else None
