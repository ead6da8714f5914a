"""How format-1-extended.db was made. It has the optional fields that the second release added to format 1."""

import asyncio
import json
import sys

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.models.test import TestModel
from toolhaft import ToolContext, Toolkit

# A saved kit names its interpreter, and this one's path means nothing elsewhere.
sys.executable = "python3"

kit = Toolkit(
    "shop",
    namespace="demo",
    store=sys.argv[1],
    approver="defer",
    roots=["/usr"],
    ask=["changes"],
    denylist=["hidden"],
    limits={"approval_timeout": 0, "command_seconds": 5},
    tasks={"retention": 0},
)


@kit.tool
def refund(ctx: ToolContext) -> list[bool]:
    return [ctx.user_id == "clerk", ctx.enable_write]


@kit.tool
def hidden() -> None:
    pass


@kit.task
def audit(ctx: ToolContext) -> bool:
    return ctx.enable_write


kit.save()
clerk = kit.bind(user_id="clerk", roots=["/usr/bin"], read_only=True)
ids = {"narrowed_call": clerk.call("refund").pending.id, "narrowed_task": clerk.defer("audit").id}
toolset = kit.bind(user_id="agent").to_pydantic_ai(approvals=True)
paused = asyncio.run(Agent(TestModel(), toolsets=[toolset], output_type=[str, DeferredToolRequests]).run("Go."))
ids["tool_call"] = paused.output.approvals[0].tool_call_id
kit.close()
print(json.dumps(ids, indent=2))
