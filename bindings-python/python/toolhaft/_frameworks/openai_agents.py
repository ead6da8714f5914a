"""A kit's tools in the OpenAI Agents SDK."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import agents
from agents import FunctionTool, Tool, ToolOutputFileContent, ToolOutputImage, ToolOutputText

from .offers import Offer, offers, raised
from .order import await_for, queue_of
from .parts import Media, parts

if TYPE_CHECKING:
    from .._calling import BoundToolkit
    from .._outcome import Outcome

_tickets = itertools.count()

# A guardrail raises these to stop the run.
_TRIPWIRES = (
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)


def tools(kit: BoundToolkit) -> list[Tool]:
    return [_tool(offer) for offer in offers(kit)]


def _tool(offer: Offer) -> FunctionTool:
    async def call(context: object, arguments: str) -> object:
        status = getattr(getattr(context, "tool_call", None), "status", None)
        outcome = offer.refusal(status, is_last_call=True) or await _call_in_order(offer, context, arguments)
        if isinstance(cause := raised(outcome), _TRIPWIRES):
            raise cause
        text, media = parts(offer.kit, outcome, audio=False)
        return [ToolOutputText(text=text), *map(_output, media)] if media else text

    # Strict mode cannot express a map, such as a command's `env`, and the kit validates in any case.
    return FunctionTool(offer.name, offer.description, offer.schema, call, strict_json_schema=False)


async def _call_in_order(offer: Offer, context: object, arguments: str) -> Outcome:
    """The SDK starts a reply's calls in their order. Each has a context of its own, but they share the run's usage."""
    usage = getattr(context, "usage", None)
    if usage is None:
        return await offer.acall(arguments)
    queue, ticket = queue_of(usage, id(getattr(context, "agent", None))), next(_tickets)
    place = queue.place(ticket, offer.read_only)
    try:
        with place.taken():
            await await_for(queue.ahead_of(ticket))
            return await offer.acall(arguments)
    finally:
        queue.leave(ticket)


def _output(media: Media) -> ToolOutputImage | ToolOutputFileContent:
    url = f"data:{media.mime_type};base64,{media.base64}"
    if media.kind == "image":
        return ToolOutputImage(image_url=url)
    return ToolOutputFileContent(file_data=url, filename=media.name)
