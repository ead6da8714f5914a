"""An OpenAI Agents SDK agent edits a README.md, pauses for approval, and resumes. The change is then undone.

Run, with `toolhaft` and `openai-agents` installed: python examples/frameworks/with_openai_agents.py REPOSITORY
"""

import sys

from agents import Agent, Runner, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call
from toolhaft import Toolkit

set_tracing_disabled(True)

# Put a provider's model in the place of this scripted one.
edit = {"path": "README.md", "insert_line": 0, "new_string": "Reviewed.\n"}
model = ScriptedModel([[function_call("edit", edit, call_id="call_1")], [assistant_message("Done.")]])

with Toolkit(toolsets=["files"], roots=sys.argv[1:2] or ["."], ask=["edit"]) as kit:
    mark = kit.checkpoint()
    agent = Agent("reviewer", model=model, tools=kit.to_openai_agents(approvals=True))

    result = Runner.run_sync(agent, "Mark the README as reviewed.")
    while result.interruptions:
        state = result.to_state()
        requests = {request.tool_call_id: request for request in kit.approvals.list()}
        for item in result.interruptions:
            # The SDK also pauses at arguments that are not JSON. Such a call has no request.
            if request := requests.get(item.call_id):
                print(f"{request.message}\n\n{request.diff}")
            # Ask a person here.
            state.approve(item)
        result = Runner.run_sync(agent, state)
    print(result.final_output)

    print(kit.diff(since=mark))
    print(kit.undo(to=mark).text)
