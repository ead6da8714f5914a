"""Converts a provider's message for the core, and holds the answers to its tool calls."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ._outcome import Outcome, Pending, ToolError, read_outcome
from ._values import base64, plain

Format = Literal["mcp", "openai", "openai-strict", "openai-responses", "anthropic", "gemini"]

# This limits a message, and separately the arguments in it. Both together stay within the native module's limit.
_MAX_DEPTH = 50


@dataclass(slots=True)
class Turn:
    """The answers to one message's tool calls. With no calls, both lists are empty."""

    messages: list[Any]
    """What to append to the conversation, after the model's own message."""
    outcomes: list[Outcome]
    """In the order of the calls."""
    calls: list[dict[str, Any]]
    """For each outcome: the provider's `id`, the `tool`, and the `call_id` that its events and context have."""
    format: str | None

    @property
    def pending(self) -> list[Pending]:
        """The approvals and tasks that its calls wait for. Until there are none, `messages` says so to the model."""
        waiting = [outcome.pending for outcome in self.outcomes if outcome.pending]
        return [pending for pending in waiting if pending.kind != "call"] or waiting

    def to_dict(self) -> dict[str, Any]:
        """The JSON form that every language shares, and that `resume` takes in any process."""
        outcomes = [outcome.to_dict() for outcome in self.outcomes]
        return {"format": self.format, "messages": self.messages, "calls": self.calls, "outcomes": outcomes}

    @staticmethod
    def from_dict(form: Mapping[str, Any]) -> Turn:
        """Reads what `to_dict` gave."""
        try:
            return read_turn(form, {})
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ToolError(f"this is not what `Turn.to_dict` gave: {error!r}.", "invalid_arguments") from None


def read_turn(form: Mapping[str, Any], causes: Mapping[str, BaseException]) -> Turn:
    """Makes a `Turn` from its JSON form. `causes` holds what Python functions raised, by call id."""
    calls = form["calls"]
    outcomes = [
        read_outcome(outcome, causes.get(call["call_id"]))
        for call, outcome in zip(calls, form["outcomes"], strict=True)
    ]
    return Turn(form["messages"], outcomes, calls, form["format"])


def message_as_json(message: Any, depth: int = 0) -> Any:
    """Converts a message to JSON data. The SDKs' objects are pydantic models, and Gemini's hold bytes."""
    if isinstance(message, str):
        return message if message.isascii() else message.encode(errors="backslashreplace").decode()
    if depth > _MAX_DEPTH:
        raise ToolError("the message is nested too deep, or contains itself.", "invalid_arguments")
    if hasattr(message, "model_dump"):
        # The SDKs build responses without validation, so a field may not be of its declared type.
        message = message.model_dump(warnings=False)
    if isinstance(message, Mapping):
        return {message_as_json(key): _field_as_json(key, value, depth + 1) for key, value in message.items()}
    if isinstance(message, list | tuple | Iterator):
        return [message_as_json(item, depth + 1) for item in message]
    return base64(message) if isinstance(message, bytes | bytearray) else message


def _field_as_json(key: object, value: Any, depth: int) -> object:
    if key in ("input", "args", "arguments") and type(value) is dict:
        return _arguments_as_json(value)
    return message_as_json(value, depth)


def _arguments_as_json(given: dict[str, Any]) -> object:
    """Arguments that the native module would refuse are sent as JSON text, so that only their own call fails."""
    if _is_json(given, 0):
        return given
    import json

    try:
        return json.dumps(given, default=plain)
    except (TypeError, ValueError, RecursionError):
        return given


def _is_json(value: object, depth: int) -> bool:
    if isinstance(value, dict | list):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return depth < _MAX_DEPTH and all(_is_json(item, depth + 1) for item in items)
    if isinstance(value, str):
        return value.isascii() or value.encode(errors="replace").decode() == value
    if isinstance(value, int):
        return -(2**63) <= value < 2**64
    return not isinstance(value, float) or math.isfinite(value)
