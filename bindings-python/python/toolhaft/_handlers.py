"""Adapts the host's approver, hooks and audit listener to the core's requests and answers."""

from __future__ import annotations

import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, Literal, Protocol

from ._callables import map_result
from ._context import ToolContext
from ._drive import start
from ._functions import Function
from ._outcome import Outcome, Suspended, read_outcome
from ._trust import ApprovalRequest, Decision, ToolCall

Approver = Callable[[ApprovalRequest], Decision | bool | Awaitable[Decision | bool]]
Resolver = Callable[[ToolContext, str], Any]
Locator = Callable[[ToolContext], Any]
AuditListener = Callable[[dict[str, Any]], object]
Stage = Literal["before", "around", "after"]


class SomeStages(Protocol):
    """A mapping annotated with only some of the stages. Keys are invariant, so it is no `Mapping[Stage, ...]`."""

    def items(self) -> Iterable[tuple[Stage, Iterable[Callable[..., Any]]]]: ...


Hooks = Mapping[Stage, Iterable[Callable[..., Any]]] | SomeStages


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


def as_around_hook(hook: Callable[..., Any]) -> Function:
    """The hook gets a `next` to call, which it awaits if it is async."""

    def run(context: ToolContext) -> Any:
        request = context._request
        has_returned = False

        async def run_rest() -> Outcome:
            return await start(context._handle, "next", context).afinish()

        async def await_rest() -> Outcome:
            return _unless_suspended(await run_rest())

        def next() -> Outcome | Awaitable[Outcome]:
            # Once the hook has returned, only the coroutine that it returned can be calling.
            if has_returned:
                return await_rest()
            # The loop of a call that was cancelled may have ended, and the core refuses at once anyway.
            if (loop := request["loop"]) and not context.cancelled:
                import asyncio

                # The hook has a thread of its own, but the tool may need the loop that it was called on.
                return _unless_suspended(asyncio.run_coroutine_threadsafe(run_rest(), loop).result())
            return _unless_suspended(start(context._handle, "next", context).finish())

        result = hook(context, ToolCall(request["tool"], request["arguments"]), next)
        has_returned = True
        return result

    function = Function("hook", hook, run)
    function.present = lambda outcome: {"value": outcome.to_dict() if isinstance(outcome, Outcome) else None}
    return function


def _unless_suspended(outcome: Outcome) -> Outcome:
    """Unwinds the hook if a durable tool has stopped to wait. A cache would otherwise keep that as the result."""
    if outcome.status == "pending":
        raise Suspended
    return outcome


def as_audit_listener(listener: AuditListener) -> Function:
    function = Function("on_audit", listener, lambda context: listener(context._request["record"]))
    function.present = lambda _: {"value": None}
    return function
