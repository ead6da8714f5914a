"""Makes the OpenAI Agents SDK's calls in order, and pauses those that need approval.

The SDK asks `needs_approval` about a call and then runs it, and does so for all of a reply's calls at once. A call
takes its place in the queue at the first of the two steps, so that its diff shows what the earlier calls have left.
"""

from __future__ import annotations

import uuid
import weakref
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agents import ToolApprovalItem

from .offered import OfferedTool
from .order import CallQueue, Slot, any_paused, await_earlier, queue_of

if TYPE_CHECKING:
    from .._outcome import Outcome
    from .._wire import Arguments

# The SDK starts each kind of call by itself, and keeps their order only within a kind. A command often tests what
# the other calls have changed, so it comes last.
_KINDS = ["function_call", "apply_patch_call", "shell_call"]
# The SDK starts all kinds at once, so a call that has not reached its tool after this long is not one of the kit's.
_START_SECONDS = 0.25

# For each run, by its queue, how many replies it had when the kit first saw it.
_first_replies: weakref.WeakKeyDictionary[CallQueue, int] = weakref.WeakKeyDictionary()


async def needs_approval(offered: OfferedTool, context: Any, call_id: str, arguments: Arguments) -> bool:
    """Stores the call's request, if it needs one. The SDK asks only about a call on which it has no decision."""
    slot, ahead = _take_place(offered, context, call_id)
    with slot.preparing():
        await await_earlier(ahead)
        offered = await offered.ain_run(context)
        request = await offered.propose(call_id, arguments, fresh=True).avalue()
    if request:
        with slot.running():
            slot.is_paused = True
    return bool(request)


async def run_call(offered: OfferedTool, context: Any, call_id: str, arguments: Arguments) -> Outcome:
    """Makes the call once the earlier ones have ended. The value of one of OpenAI's own tools is its answer."""
    slot, ahead = _take_place(offered, context, call_id)
    with slot.running():
        await await_earlier(ahead)
        offered = await offered.ain_run(context)
        if offered.approvals and call_id:
            return await _perform(offered, context, call_id, arguments, any_paused(ahead))
        if offered.is_native:
            return await _handle(offered, call_id, arguments)
        return await offered.acall(arguments)


def _take_place(offered: OfferedTool, context: object, call_id: str) -> tuple[Slot, list[Slot]]:
    """Gives the call's slot, and those of the calls that must end before it starts."""
    queue = _queue_of(context)
    earlier_kinds = _KINDS[: _KINDS.index(f"{offered.name}_call")] if offered.is_native else []
    # This private table has the run's calls before they start. Without it, they keep the order in which they do.
    invocations = getattr(context, "_tool_invocations", {})
    for kind in _KINDS:
        for other_id in [other_id for other_id, other in invocations.items() if other.invocation_type == kind]:
            number = queue.number_of(other_id)
            if invocations[other_id].completed:
                queue.leave(number)
            elif kind in earlier_kinds:
                queue.slot(number, may_overlap=False, start_seconds=_START_SECONDS)

    number = queue.number_of(call_id)
    if queue.slot(number, offered.may_overlap).ended.done():
        # The call was paused, and the run has been resumed.
        queue.leave(number)
    return queue.slot(number, offered.may_overlap), queue.ahead_of(number)


def _queue_of(context: object) -> CallQueue:
    # Each call has a context of its own, but all of them share the run's usage, which therefore identifies the run.
    usage = getattr(context, "usage", None)
    if usage is None:
        return CallQueue()
    # An agent that runs as another's tool has that usage too, but a table of its own.
    queue = queue_of(usage, id(getattr(context, "_tool_invocations", None)))
    _first_replies.setdefault(queue, usage.requests)
    return queue


async def _perform(offered: OfferedTool, context: Any, call_id: str, arguments: Arguments, overtakes: bool) -> Outcome:
    name = getattr(context, "qualified_tool_name", offered.name)
    # A decision on a function tool belongs to one agent, so the SDK wants to be told whose call this is.
    call = getattr(context, "tool_call", None)
    invocation = ToolApprovalItem(context.agent, call, context.tool_name) if call else None
    if not context.get_approval_status(name, call_id, current_invocation=invocation):
        return await offered.perform(call_id, arguments, overtakes=overtakes).afinish()
    # The SDK does not ask `needs_approval` about blank arguments. Nor does it after `always_approve`, when it has a yes
    # for any id at all. So there may be no request yet.
    is_blank = isinstance(arguments, str) and not arguments.strip()
    if is_blank or context.is_tool_approved(name, str(uuid.uuid4())):
        # A run that is resumed starts with the reply that it was paused in.
        is_resumed = context.usage.requests == _first_replies[_queue_of(context)]
        await offered.propose(call_id, arguments, fresh=not is_resumed).avalue()
    return await offered.perform(call_id, arguments, decision=offered.approval()).afinish()


async def _handle(offered: OfferedTool, call_id: str, arguments: Arguments) -> Outcome:
    field = "action" if offered.name == "shell" else "operation"
    turn = await offered.kit.ahandle([{"type": f"{offered.name}_call", "call_id": call_id, field: arguments}])
    outcome: Outcome = turn.outcomes[0]
    return replace(outcome, value=turn.messages[0])
