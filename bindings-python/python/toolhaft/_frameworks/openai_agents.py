"""Gives a kit's tools to the OpenAI Agents SDK."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import agents
from agents import FunctionTool, Tool, ToolOutputFileContent, ToolOutputImage, ToolOutputText

from .media import Media, text_and_media
from .offered import OfferedTool, offered_tools, root_cause
from .order import await_earlier, queue_of

if TYPE_CHECKING:
    from .._handle import PublicKit
    from .._outcome import Outcome

_call_numbers = itertools.count()

# A guardrail raises these to stop the run.
_TRIPWIRES = (
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)


def tools(kit: PublicKit) -> list[Tool]:
    return [_tool(offered) for offered in offered_tools(kit)]


def _tool(offered: OfferedTool) -> FunctionTool:
    async def call(context: object, arguments: str) -> object:
        status = getattr(getattr(context, "tool_call", None), "status", None)
        outcome = offered.refusal(status, is_last_call=True) or await _call_in_order(offered, context, arguments)
        if isinstance(cause := root_cause(outcome), _TRIPWIRES):
            raise cause
        text, media = text_and_media(offered.kit._handle, outcome, audio=False)
        return [ToolOutputText(text=text), *map(_output, media)] if media else text

    # Strict mode cannot express a map, such as a command's `env`, and the kit validates in any case.
    return FunctionTool(offered.name, offered.description, offered.schema, call, strict_json_schema=False)


async def _call_in_order(offered: OfferedTool, context: object, arguments: str) -> Outcome:
    """Makes the call once the earlier ones of its reply have ended. The SDK starts them in their order."""
    # Each call has a context of its own, but all of them share the run's usage, which therefore identifies the run.
    usage = getattr(context, "usage", None)
    if usage is None:
        return await offered.acall(arguments)
    queue = queue_of(usage, id(getattr(context, "agent", None)))
    number = next(_call_numbers)
    slot = queue.slot(number, offered.read_only)
    try:
        with slot.running():
            await await_earlier(queue.ahead_of(number))
            return await offered.acall(arguments)
    finally:
        queue.leave(number)


def _output(media: Media) -> ToolOutputImage | ToolOutputFileContent:
    url = f"data:{media.mime_type};base64,{media.base64}"
    if media.kind == "image":
        return ToolOutputImage(image_url=url)
    return ToolOutputFileContent(file_data=url, filename=media.name)
