"""Tools and mounts that more than one kit holds."""

import asyncio
import gc

import pytest
from toolhaft import BaseTool, Toolkit


class Refund(BaseTool):
    name, description = "refund", "Refunds an order."

    async def call(self, ctx):
        return "refunded"


def names(kit):
    return [definition["name"] for definition in kit.definitions()]


@pytest.mark.parametrize("tool", [lambda: "refunded", Refund], ids=["function", "class"])
def test_a_tool_that_is_taken_keeps_the_guards_that_it_was_added_with(tool):
    asked, answers = [], [False, True]

    def approver(request):
        asked.append(request.tool)
        return answers.pop(0)

    with Toolkit(approver=approver) as shop:
        shop.register(tool, name="refund", permission="orders.refund", approval=True, destructive=True)
        with Toolkit(None, [shop.get("refund")], approver=approver) as agent:
            stranger, clerk = agent.bind(principal=["orders.read"]), agent.bind(principal=["orders.refund"])
            assert names(stranger) == [] and stranger.call("refund").error.code == "denied"
            assert clerk.definitions()[0]["annotations"] == {"destructiveHint": True}
            assert clerk.call("refund").error.code == "denied" and clerk.run("refund") == "refunded"
    assert asked == ["refund"] * 2


def test_a_tool_that_is_taken_keeps_its_own_time_limit():
    async def slow() -> str:
        await asyncio.sleep(0.05)
        return "done"

    with Toolkit() as shop:
        shop.tool(slow, timeout=60)
        with Toolkit(None, [shop.get("slow")], limits={"call_timeout": 0.001}) as agent:
            assert agent.run("slow") == "done"


def test_a_built_in_or_mounted_tool_that_is_taken_keeps_its_permission(root):
    with Toolkit(toolsets=["files"], roots=[root]) as source:
        source.mount(Toolkit(None, {"ping": lambda: "pong"}), permission="far")
        with Toolkit(None, map(source.get, ["tree", "write", "ping"])) as agent:
            assert names(agent.bind(principal=["files.read"])) == ["tree"]
            assert agent.bind(principal=["far"]).run("ping") == "pong"


def test_a_shared_mount_closes_with_the_last_kit_that_holds_it():
    async def loop() -> int:
        return id(asyncio.get_running_loop())

    shared, first, second, dropped = Toolkit(None, [loop]), Toolkit(), Toolkit(), Toolkit()
    for prefix in "a_", "b_":
        first.mount(shared, prefix)
    second.mount(shared)
    dropped.mount(shared)
    before = second.run("loop")
    del dropped
    gc.collect()
    first.close()
    first.close()
    assert first.call("a_loop").error.code == "cancelled" and second.run("loop") == before
    second.close()
    assert shared.call("loop").error.code == "cancelled"


def test_a_subclass_sees_the_calls_of_adapters_and_of_tools_that_are_taken():
    seen = []

    class Watched(Toolkit):
        def call(self, tool, arguments=None):
            seen.append("call")
            return super().call(tool, arguments)

        async def acall(self, tool, arguments=None):
            seen.append("acall")
            return await super().acall(tool, arguments)

    with Watched(None, {"ping": lambda: "pong"}) as kit:
        [adapted], taken = kit.to_langchain(), kit.get("ping")
        assert adapted.invoke({}) == asyncio.run(adapted.ainvoke({})) == taken() == asyncio.run(taken.call()) == "pong"
    assert seen == ["call", "acall"] * 2
