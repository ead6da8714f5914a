"""A deep agent changes a README.md with a command of its own, which pauses for approval. The change is then undone.

Run, with `toolhaft` and `deepagents` installed: python examples/frameworks/with_deepagents.py REPOSITORY
"""

import sys
from pathlib import Path

from deepagents import create_deep_agent
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from scripted_chat import scripted_model
from toolhaft import Toolkit

# Put a provider's model in the place of this scripted one.
model = scripted_model("execute", {"command": "echo Reviewed. | cat - README.md > new && mv new README.md"})

root = Path(sys.argv[1] if sys.argv[1:] else ".").resolve()
with Toolkit(toolsets=["files", "shell"], roots=[root], track_commands=True) as kit:
    mark = kit.checkpoint()
    agent = create_deep_agent(
        model,
        backend=kit.to_deepagents(),
        system_prompt=f"The repository is in {root}.",
        interrupt_on={"execute": True},
        checkpointer=InMemorySaver(),
    )
    config: RunnableConfig = {"configurable": {"thread_id": "review"}}

    result = agent.invoke({"messages": [{"role": "user", "content": "Mark the README as reviewed."}]}, config)
    while "__interrupt__" in result:
        requests = result["__interrupt__"][0].value["action_requests"]
        print(*(request["description"] for request in requests), sep="\n")
        # Ask a person here.
        result = agent.invoke(Command(resume={"decisions": [{"type": "approve"} for _ in requests]}), config)
    print(result["messages"][-1].text)

    print(kit.diff(since=mark))
    print(kit.undo(to=mark).text)
