"""Gives a kit's tools to the OpenAI Agents SDK."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import agents
from agents import (
    ApplyPatchOperation,
    ApplyPatchResult,
    ApplyPatchTool,
    FunctionTool,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellCommandRequest,
    ShellResult,
    ShellTool,
    Tool,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
)

from .media import Media, text_and_media
from .offered import CallerFunction, OfferedTool, offered_tools, root_cause
from .openai_calls import needs_approval, run_call

if TYPE_CHECKING:
    from .._handle import PublicKit

# A guardrail raises these to stop the run.
_TRIPWIRES = (
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)


def tools(kit: PublicKit, approvals: bool, caller: CallerFunction | None) -> list[Tool]:
    offers = offered_tools(kit, approvals, caller, native=True)
    return [_NATIVE[offered.name](offered) if offered.is_native else _function_tool(offered) for offered in offers]


def _function_tool(offered: OfferedTool) -> FunctionTool:
    async def call(context: Any, arguments: str) -> object:
        status = getattr(getattr(context, "tool_call", None), "status", None)
        outcome = offered.refusal(status, is_last_call=True)
        if outcome is None:
            outcome = await run_call(offered, context, getattr(context, "tool_call_id", ""), arguments)
        if isinstance(cause := root_cause(outcome), _TRIPWIRES):
            raise cause
        text, media = text_and_media(offered.kit._handle, outcome, audio=False)
        return [ToolOutputText(text=text), *map(_output, media)] if media else text

    # Strict mode cannot express a map, such as a command's `env`, and the kit validates in any case.
    tool = FunctionTool(offered.name, offered.description, offered.schema, call, strict_json_schema=False)
    if offered.approvals:
        tool.needs_approval = lambda context, arguments, call_id: needs_approval(offered, context, call_id, arguments)
    if offered.caller:
        tool.is_enabled = lambda context, _agent: offered.is_offered_in(context)
    return tool


def _shell_tool(offered: OfferedTool) -> ShellTool:
    async def execute(request: ShellCommandRequest) -> ShellResult:
        # OpenAI marks a shell call as in progress even when it is whole, so only this status says that it is not.
        raw = request.data.raw
        status = raw.get("status") if isinstance(raw, dict) else getattr(raw, "status", None)
        if status == "incomplete" and (refusal := offered.refusal(status, is_last_call=True)):
            return ShellResult([ShellCommandOutput(stderr=refusal.text, outcome=ShellCallOutcome("exit", 1))])
        outcome = await run_call(offered, request.ctx_wrapper, request.data.call_id, asdict(request.data.action))
        outputs = [
            ShellCommandOutput(output["stdout"], output["stderr"], ShellCallOutcome(**output["outcome"]))
            for output in outcome.value["output"]
        ]
        return ShellResult(outputs)

    tool = ShellTool(execute)
    if offered.approvals:
        tool.needs_approval = lambda context, action, call_id: needs_approval(offered, context, call_id, asdict(action))
    return tool


class _Editor:
    """The SDK wants a method for each type of operation. The core reads the type itself."""

    def __init__(self, offered: OfferedTool) -> None:
        self._offered = offered

    async def create_file(self, operation: ApplyPatchOperation) -> ApplyPatchResult:
        outcome = await run_call(self._offered, operation.ctx_wrapper, operation.call_id or "", _as_json(operation))
        return ApplyPatchResult(outcome.value["status"], outcome.value["output"])

    update_file = delete_file = create_file


def _apply_patch_tool(offered: OfferedTool) -> ApplyPatchTool:
    tool = ApplyPatchTool(_Editor(offered))
    if offered.approvals:
        tool.needs_approval = lambda context, given, call_id: needs_approval(offered, context, call_id, _as_json(given))
    return tool


def _as_json(operation: ApplyPatchOperation) -> dict[str, Any]:
    return {"type": operation.type, "path": operation.path, "diff": operation.diff, "move_to": operation.move_to}


_NATIVE: dict[str, Callable[[OfferedTool], Tool]] = {"shell": _shell_tool, "apply_patch": _apply_patch_tool}


def _output(media: Media) -> ToolOutputImage | ToolOutputFileContent:
    url = f"data:{media.mime_type};base64,{media.base64}"
    if media.kind == "image":
        return ToolOutputImage(image_url=url)
    return ToolOutputFileContent(file_data=url, filename=media.name)
