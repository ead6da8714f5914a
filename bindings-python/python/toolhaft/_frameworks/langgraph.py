"""Reads from a LangGraph run where a LangChain tool's call stands in the model's reply, and interrupts that run."""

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
    shares_task: bool = False
    """Whether the reply's calls run in one task, all of which the graph runs again when it resumes."""

    @property
    def may_be_resumed_alone(self) -> bool:
        return bool(self.ahead) and not self.shares_task

    def release_ahead(self) -> None:
        """For a call that is resumed alone. Those ahead ended before its interrupt, so nobody need wait for them."""
        for other in self.ahead:
            other.skip()

    def raise_earlier_interrupt(self) -> None:
        """Stops this call if an earlier one was interrupted. It then runs when the graph resumes, and not before."""
        errors = sys.modules.get("langgraph.errors")
        for other in self.ahead:
            if errors and isinstance(other.error, errors.GraphInterrupt):
                # A node reports the first exception of its calls, and the graph reports one for each node.
                if other.task == self.slot.task:
                    raise other.error
                raise errors.GraphInterrupt()


def position(call_id: str | None, arguments: object, may_overlap: bool, tools: Mapping[str, bool]) -> Position:
    """Finds the call in the graph's state. `tools` says of each of the kit's tools whether it may overlap."""
    config = ensure_config()
    run = config.get("configurable", {})
    messages = _reply_and_later(run, call_id)
    if not messages:
        return Position(Slot(may_overlap))

    reply, *later = messages
    ids = [call["id"] for call in reply.tool_calls]
    queue = queue_of(reply, tuple(run.get("checkpoint_map", {}).values()))
    answered = {message.tool_call_id for message in later if isinstance(message, ToolMessage)}
    # Some models give every call the same id. But middleware may have changed the arguments, so they only break a tie.
    numbers = [number for number, other in enumerate(ids) if other == call_id]
    own = next((number for number in numbers if reply.tool_calls[number]["args"] == arguments), numbers[0])
    # The threads of earlier calls may start after this one, so slots are reserved for them.
    for number, call in enumerate(reply.tool_calls[:own]):
        if call["name"] in tools and call["id"] not in answered:
            queue.slot(number, tools[call["name"]])
    slot = queue.slot(own, may_overlap)
    slot.task = run.get("checkpoint_ns")
    # A task that `Send` has started holds one call.
    shares_task = len(ids) > 1 and "__pregel_push" not in config.get("metadata", {}).get("langgraph_path", ())
    reason = _finish_reason(reply.response_metadata)
    return Position(slot, queue.ahead_of(own), reason, own == len(ids) - 1, shares_task)


def task_name() -> str | None:
    """Names the graph's running task, alike in any process that resumes it. Outside a graph, it is None."""
    name: str | None = ensure_config().get("configurable", {}).get("checkpoint_ns")
    return name


def runtime() -> object:
    """The graph's `Runtime`. Outside a graph, it is None."""
    return ensure_config().get("configurable", {}).get("__pregel_runtime")


def ask(name: str, arguments: object, request: Mapping[str, Any]) -> Mapping[str, Any]:
    """Interrupts the graph as LangChain's human-in-the-loop middleware does, and gives the decision on resuming."""
    from langgraph.types import interrupt

    allowed = ["approve", "edit", "reject"]
    action = {"name": name, "args": arguments, "description": request["description"]}
    action |= {"message": request["message"], "diff": request["diff"]}
    review = {"action_name": name, "allowed_decisions": allowed}
    question = {"action_requests": [action], "review_configs": [review]}
    decision = _decision_in(interrupt(question), name)
    # The graph keeps an answer once it is given, so an exception would be raised again at every later resume.
    while decision is None:
        error = f"Resume with {{'decisions': [one]}}, whose `type` is among {allowed}. An edit keeps the tool's name."
        decision = _decision_in(interrupt({**question, "error": error}), name)
    return decision


def _decision_in(answer: object, name: str) -> Mapping[str, Any] | None:
    match answer:
        case {"decisions": [{"type": "approve"} as decision]} if "edited_action" not in decision:
            return dict(decision)
        case {"decisions": [{"type": "reject"} as decision]} if isinstance(decision.get("message") or "", str):
            return dict(decision)
        case {"decisions": [{"type": "edit", "edited_action": {"args": dict()} as edited} as decision]}:
            return dict(decision) if edited.get("name", name) == name else None
    return None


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
