"""Adapts the host's approver and hooks to the core's requests and answers."""

from __future__ import annotations

import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any

from ._callables import map_result
from ._context import ToolContext
from ._functions import Function
from ._outcome import Outcome, read_outcome
from ._trust import ApprovalRequest, Decision, ToolCall

Approver = Callable[[ApprovalRequest], Decision | bool | Awaitable[Decision | bool]]
Resolver = Callable[[ToolContext, str], Any]
Locator = Callable[[ToolContext], Any]


def as_approver(approver: Approver) -> Function:
    def run(context: ToolContext) -> Any:
        request = context._request
        question = ApprovalRequest(
            id=request["approval_id"],
            tool=request["tool"],
            arguments=request["arguments"],
            message=request["message"],
            diff=request["diff"],
            user_id=context.user_id,
            session_id=context.session_id,
            expires_in=request["expires_in"],
        )
        return map_result(approver(question), _decision_as_json)

    return Function("approver", approver, run)


def _decision_as_json(decision: object) -> object:
    return dataclasses.asdict(decision) if isinstance(decision, Decision) else decision


def as_hook(hook: Callable[..., Any]) -> Function:
    """A hook may return a replacement for the call or the outcome, or else change the one that it was given."""

    def run(context: ToolContext) -> Any:
        request = context._request
        call = ToolCall(request["tool"], request["arguments"])
        given: ToolCall | Outcome
        if "outcome" in request:
            given = read_outcome(request["outcome"])
            result = hook(context, call, given)
        else:
            given = call
            result = hook(context, call)
        return map_result(result, lambda returned: _replacement_as_json(given if returned is None else returned))

    return Function("hook", hook, run)


def _replacement_as_json(replacement: object) -> object:
    if isinstance(replacement, Outcome):
        return {"text": replacement.text, "value": replacement.value, "content": replacement.content}
    if isinstance(replacement, ToolCall):
        return replacement.arguments
    return replacement
