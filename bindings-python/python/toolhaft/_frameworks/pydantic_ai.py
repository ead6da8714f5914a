"""Gives a kit's tools to pydantic-ai."""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast, overload

from pydantic_ai import (
    BinaryContent,
    FunctionToolset,
    ModelResponse,
    RunContext,
    Tool,
    ToolDefinition,
    ToolReturn,
    exceptions,
)
from pydantic_ai.tools import ToolAnnotations

from .._handle import current
from .media import text_and_media
from .offered import CallerFunction, OfferedTool, offered_tools, root_cause
from .order import CallQueue, any_paused, queue_of

if TYPE_CHECKING:
    from pydantic_core import SchemaValidator

    from .._handle import Handle, PublicKit
    from .._outcome import Outcome
    from .._wire import Arguments

# A host's function raises these to steer pydantic-ai, so they are raised again after the kit has failed the call.
_FOR_THE_MODEL = (exceptions.ModelRetry, exceptions.ToolFailed)
_FOR_THE_RUN = (
    exceptions.ApprovalRequired,
    exceptions.CallDeferred,
    exceptions.SkipToolExecution,
    exceptions.RunCancelled,
)


class KitToolset(FunctionToolset[Any], Sequence[Tool[Any]]):
    """A toolset that is also the sequence of its tools, so that both `toolsets=` and `tools=` take it."""

    def __len__(self) -> int:
        return len(self.tools)

    @overload
    def __getitem__(self, index: int) -> Tool[Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[Tool[Any]]: ...
    def __getitem__(self, index: int | slice) -> Tool[Any] | list[Tool[Any]]:
        return list(self.tools.values())[index]


def toolset(kit: PublicKit, approvals: bool, caller: CallerFunction | None) -> KitToolset:
    return KitToolset([_tool(offered) for offered in offered_tools(kit, approvals, caller)])


def _tool(offered: OfferedTool) -> Tool[Any]:
    hints = offered.annotations

    async def prepare(context: RunContext[Any], definition: ToolDefinition) -> ToolDefinition | None:
        return definition if await offered.is_offered_in(context) else None

    async def call(context: RunContext[Any], /, **arguments: Any) -> ToolReturn[Any]:
        unparsed = arguments.get("arguments")
        given = unparsed.text if isinstance(unparsed, _Unparsed) else arguments
        outcome = await _call(await offered.ain_run(context), context, given)
        _pass_on_control_flow(offered.kit._handle, root_cause(outcome))
        text, media = text_and_media(offered.kit._handle, outcome)
        if not outcome.ok and not media:
            # `ModelRetry` would end the run at a tool's second failure. `ToolFailed` does not, but holds only text.
            raise exceptions.ToolFailed(text)
        files = [BinaryContent(base64.b64decode(item.base64), media_type=item.mime_type) for item in media]
        return ToolReturn([text, *files] if files else text, metadata=outcome.to_dict())

    tool = Tool[Any].from_schema(
        call, offered.name, offered.description, offered.schema, takes_ctx=True, sequential=not offered.read_only
    )
    tool.function_schema.validator = cast("SchemaValidator", _PassThroughValidator())
    if offered.caller:
        tool.prepare = prepare
    tool.annotations = ToolAnnotations(
        read_only=hints.get("readOnlyHint"),
        destructive=hints.get("destructiveHint"),
        idempotent=hints.get("idempotentHint"),
    )
    return tool


async def _call(offered: OfferedTool, context: RunContext[Any], arguments: Arguments) -> Outcome:
    reply = next((message for message in reversed(context.messages) if isinstance(message, ModelResponse)), None)
    ids = [call.tool_call_id for call in reply.tool_calls] if reply else []
    if reply is None or context.tool_call_id not in ids:
        # This is no call of the model's, so the framework could not resume it.
        return await offered.acall(arguments)
    number = ids.index(context.tool_call_id)
    # pydantic-ai has no word for some endings, such as Anthropic's `server_timeout`, and keeps only the provider's.
    reason = reply.finish_reason or (reply.provider_details or {}).get("finish_reason")
    if refusal := offered.refusal(reason, is_last_call=number == len(ids) - 1):
        return refusal
    if not offered.approvals:
        return await offered.acall(arguments)
    if context.tool_call_approved and (outcome := await _resume(offered, reply, number, arguments)):
        return outcome
    return await _pause_or_call(offered, queue_of(reply, context.run_id), number, ids[number], arguments)


async def _resume(offered: OfferedTool, reply: ModelResponse, number: int, arguments: Arguments) -> Outcome | None:
    """Runs an approved call. Gives None if the approval was for something else, such as a wrapper's own question."""
    call = reply.tool_calls[number]
    # The reply holds what the model wrote. Other arguments are a person's edit, or the work of a capability's hook.
    for proposed in (call.args or {}, arguments):
        request = await offered.propose(call.tool_call_id, proposed, stored=True).avalue()
        # A used request that is older than the reply is that of an earlier call with the same id.
        if request and (request["is_waiting"] or request["created_at"] >= reply.timestamp.timestamp()):
            is_edited = proposed is not arguments and call.args_as_dict() != arguments
            decision = offered.approval(arguments if is_edited else None)
            return await offered.perform(call.tool_call_id, proposed, decision=decision).afinish()
    return None


async def _pause_or_call(
    offered: OfferedTool, queue: CallQueue, number: int, call_id: str, arguments: Arguments
) -> Outcome:
    slot = queue.slot(number, offered.read_only)
    if request := await offered.propose(call_id, arguments, fresh=True).avalue():
        slot.is_paused = True
        raise exceptions.ApprovalRequired({key: request[key] for key in ("id", "message", "diff")})
    return await offered.perform(call_id, arguments, overtakes=any_paused(queue.ahead_of(number))).afinish()


def _pass_on_control_flow(handle: Handle, error: BaseException | None) -> None:
    if isinstance(error, _FOR_THE_MODEL):
        # The model reads this message, which has not been through the kit's masking.
        error.message = handle.query("redact", current.get(), text=error.message)
        raise error
    if isinstance(error, _FOR_THE_RUN):
        raise error


@dataclass(slots=True)
class _Unparsed:
    """What a model wrote in place of a JSON object."""

    text: str


class _PassThroughValidator:
    """Leaves validation to the kit. pydantic-ai's own validator ends the run over JSON that is not an object."""

    def validate_python(self, input: Any, **_: Any) -> Any:
        return input

    def validate_json(self, input: str, **_: Any) -> dict[str, Any]:
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(arguments := json.loads(input), dict):
                return arguments
        return {"arguments": _Unparsed(input)}
