"""A pydantic-ai agent edits a README.md, pauses for approval, and resumes. The change is then undone.

Run, with `toolhaft` and `pydantic-ai-slim` installed: python examples/frameworks/with_pydantic_ai.py REPOSITORY
"""

import sys

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from toolhaft import Toolkit

# Put a provider's model in the place of this scripted one.
edit = {"path": "README.md", "insert_line": 0, "new_string": "Reviewed.\n"}
replies = iter([ModelResponse([ToolCallPart("edit", edit)]), ModelResponse([TextPart("Done.")])])
model = FunctionModel(lambda _messages, _info: next(replies))

with Toolkit(toolsets=["files"], roots=sys.argv[1:2] or ["."], ask=["edit"]) as kit:
    mark = kit.checkpoint()
    agent = Agent(model, toolsets=[kit.to_pydantic_ai(approvals=True)], output_type=[str, DeferredToolRequests])

    result = agent.run_sync("Mark the README as reviewed.")
    while isinstance(result.output, DeferredToolRequests):
        decisions = DeferredToolResults()
        for call in result.output.approvals:
            request = result.output.metadata[call.tool_call_id]
            print(f"{request['message']}\n\n{request['diff']}")
            # Ask a person here.
            decisions.approvals[call.tool_call_id] = True
        result = agent.run_sync(message_history=result.all_messages(), deferred_tool_results=decisions)
    print(result.output)

    print(kit.diff(since=mark))
    print(kit.undo(to=mark).text)
