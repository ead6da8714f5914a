"""A LangChain agent edits a README.md, pauses for approval, and resumes. The change is then undone.

Run, with `toolhaft` and `langchain` installed: python examples/frameworks/with_langchain.py REPOSITORY
"""

import sys

from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from scripted_chat import scripted_model
from toolhaft import Toolkit

# Put a provider's model in the place of this scripted one.
model = scripted_model("edit", {"path": "README.md", "insert_line": 0, "new_string": "Reviewed.\n"})

with Toolkit(toolsets=["files"], roots=sys.argv[1:2] or ["."], ask=["edit"]) as kit:
    mark = kit.checkpoint()
    agent = create_agent(model, kit.to_langchain(approvals=True), checkpointer=InMemorySaver())
    config: RunnableConfig = {"configurable": {"thread_id": "review"}}

    result = agent.invoke({"messages": [{"role": "user", "content": "Mark the README as reviewed."}]}, config)
    while "__interrupt__" in result:
        [interrupt] = result["__interrupt__"]
        print(interrupt.value["action_requests"][0]["description"])
        # Ask a person here.
        result = agent.invoke(Command(resume={interrupt.id: {"decisions": [{"type": "approve"}]}}), config)
    print(result["messages"][-1].text)

    print(kit.diff(since=mark))
    print(kit.undo(to=mark).text)
