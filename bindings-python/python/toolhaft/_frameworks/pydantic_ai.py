"""A kit's tools in pydantic-ai."""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast, overload

from pydantic_ai import BinaryContent, FunctionToolset, ModelResponse, RunContext, Tool, ToolReturn, exceptions
from pydantic_ai.tools import ToolAnnotations

from .._context import current
from .offers import Offer, offers, raised
from .parts import parts

if TYPE_CHECKING:
    from pydantic_core import SchemaValidator

    from .._calling import BoundToolkit
    from .._outcome import Outcome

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


def toolset(kit: BoundToolkit) -> KitToolset:
    return KitToolset([_tool(offer) for offer in offers(kit)])


def _tool(offer: Offer) -> Tool[Any]:
    hints = offer.annotations

    async def call(context: RunContext[Any], /, **arguments: Any) -> ToolReturn[Any]:
        unread = arguments.get("arguments")
        given = unread.text if isinstance(unread, _Unread) else arguments
        outcome = _refusal(offer, context) or await offer.acall(given)
        _pass_on_control_flow(offer.kit, raised(outcome))
        text, media = parts(offer.kit, outcome)
        if not outcome.ok and not media:
            # `ModelRetry` would end the run at a tool's second failure. This one holds only text.
            raise exceptions.ToolFailed(text)
        files = [BinaryContent(base64.b64decode(item.base64), media_type=item.mime_type) for item in media]
        return ToolReturn([text, *files] if files else text, metadata=outcome.to_dict())

    tool = Tool[Any].from_schema(
        call, offer.name, offer.description, offer.schema, takes_ctx=True, sequential=not offer.read_only
    )
    tool.function_schema.validator = cast("SchemaValidator", _Unchecked())
    tool.annotations = ToolAnnotations(
        read_only=hints.get("readOnlyHint"),
        destructive=hints.get("destructiveHint"),
        idempotent=hints.get("idempotentHint"),
    )
    return tool


def _refusal(offer: Offer, context: RunContext[Any]) -> Outcome | None:
    reply = next((message for message in reversed(context.messages) if isinstance(message, ModelResponse)), None)
    ids = [call.tool_call_id for call in reply.tool_calls] if reply else []
    if reply is None or context.tool_call_id not in ids:
        return None
    return offer.refusal(reply.finish_reason, is_last_call=context.tool_call_id == ids[-1])


def _pass_on_control_flow(kit: BoundToolkit, error: BaseException | None) -> None:
    if isinstance(error, _FOR_THE_MODEL):
        # The model reads this message, which has not been through the kit's masking.
        error.message = kit._now("redact", current.get(), text=error.message)
        raise error
    if isinstance(error, _FOR_THE_RUN):
        raise error


@dataclass(slots=True)
class _Unread:
    """What a model wrote in place of a JSON object."""

    text: str


class _Unchecked:
    """Leaves every verdict to the kit. pydantic-ai's own validator ends the run over JSON that is not an object."""

    def validate_python(self, input: Any, **_: Any) -> Any:
        return input

    def validate_json(self, input: str, **_: Any) -> dict[str, Any]:
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(arguments := json.loads(input), dict):
                return arguments
        return {"arguments": _Unread(input)}
