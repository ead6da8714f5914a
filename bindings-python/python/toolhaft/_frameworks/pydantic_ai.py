"""Gives a kit's tools to pydantic-ai."""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast, overload

from pydantic_ai import BinaryContent, FunctionToolset, ModelResponse, RunContext, Tool, ToolReturn, exceptions
from pydantic_ai.tools import ToolAnnotations

from .._handle import current
from .media import text_and_media
from .offered import OfferedTool, offered_tools, root_cause

if TYPE_CHECKING:
    from pydantic_core import SchemaValidator

    from .._handle import Handle, PublicKit
    from .._outcome import Outcome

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


def toolset(kit: PublicKit) -> KitToolset:
    return KitToolset([_tool(offered) for offered in offered_tools(kit)])


def _tool(offered: OfferedTool) -> Tool[Any]:
    hints = offered.annotations

    async def call(context: RunContext[Any], /, **arguments: Any) -> ToolReturn[Any]:
        unparsed = arguments.get("arguments")
        given = unparsed.text if isinstance(unparsed, _Unparsed) else arguments
        outcome = _refusal(offered, context) or await offered.acall(given)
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
    tool.annotations = ToolAnnotations(
        read_only=hints.get("readOnlyHint"),
        destructive=hints.get("destructiveHint"),
        idempotent=hints.get("idempotentHint"),
    )
    return tool


def _refusal(offered: OfferedTool, context: RunContext[Any]) -> Outcome | None:
    reply = next((message for message in reversed(context.messages) if isinstance(message, ModelResponse)), None)
    ids = [call.tool_call_id for call in reply.tool_calls] if reply else []
    if reply is None or context.tool_call_id not in ids:
        return None
    return offered.refusal(reply.finish_reason, is_last_call=context.tool_call_id == ids[-1])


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
