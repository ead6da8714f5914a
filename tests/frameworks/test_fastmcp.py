"""FastMCP in both directions."""

import asyncio
import base64
import contextlib
import gc
import sys
import threading

import fastmcp
import pytest
from agent_loops import PNG
from fastmcp import Client, Context, FastMCP
from fastmcp.tools import ToolResult
from fastmcp.utilities.types import Image as FastImage
from mcp.types import ToolListChangedNotification
from pydantic import BaseModel
from support.processes import eventually, marked, new_marker
from support.programs import run
from toolhaft import Image, ToolContext, ToolError, Toolkit


class Item(BaseModel):
    name: str


def with_client(server, session, **options):
    async def main():
        async with Client(server, **options) as client:
            await session(client)

    asyncio.run(main())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_kit_on_fastmcp_keeps_its_gate_errors_pictures_and_progress(new_kit, root, mode):
    (root / "dot.png").write_bytes(PNG)
    kit, reports = new_kit(name="shop", ask=["delete"]), []

    @kit.tool
    def count(ctx: ToolContext, to: int) -> Item | None:
        for step in range(to):
            ctx.progress(step + 1, to, "counting")
        return Item(name="nut")

    kit.tool(lambda: Image(PNG), name="draw")

    async def note(*report):
        reports.append(report)

    async def session(client):
        assert [tool.name for tool in await client.list_tools()] == [name for name, _ in kit.items()]
        counted = await client.call_tool("count", {"to": "20"}, progress_handler=note)
        assert counted.structured_content == {"result": {"name": "nut"}}
        await asyncio.to_thread(eventually, lambda: reports == [(step + 1, 20, "counting") for step in range(20)])
        for tool, arguments in ("read", {"path": "dot.png"}), ("draw", {}):
            assert base64.b64decode((await client.call_tool(tool, arguments)).content[-1].data) == PNG
        assert len((await client.call_tool("draw")).content) == 1
        for tool, arguments, code in [
            ("read", {"path": "../outside"}, "denied"),
            ("delete", {"path": "dot.png"}, "denied"),
            ("cmd", {"command": "exit 3"}, "command_failed"),
        ]:
            failed = await client.call_tool(tool, arguments, raise_on_error=False)
            assert (failed.is_error, failed.meta["toolhaft/code"]) == (True, code)
        assert failed.structured_content["exit_code"] == 3

    assert kit.to_fastmcp().name == "shop"
    with_client(kit.to_fastmcp(), session, mode=mode)


def test_a_fastmcp_client_cancels_a_command_of_a_mounted_view(kit):
    marker, gateway = new_marker(), FastMCP("gateway")
    gateway.mount(kit.bind(principal=["shell.run"]).to_fastmcp(), namespace="k")

    async def session(client):
        assert "k_read" not in [tool.name for tool in await client.list_tools()]
        calling = asyncio.ensure_future(client.call_tool("k_cmd", {"command": f"sleep {marker}"}))
        await asyncio.to_thread(eventually, lambda: marked(marker))
        calling.cancel()
        await asyncio.to_thread(eventually, lambda: not marked(marker))

    with_client(gateway, session)


@pytest.fixture
def log():
    return []


@pytest.fixture
def shop(log):
    @contextlib.asynccontextmanager
    async def lifespan(_):
        log.append("opened")
        try:
            yield {}
        finally:
            log.append("closed")

    shop = FastMCP("shop", lifespan=lifespan)

    @shop.tool(annotations={"readOnlyHint": True})
    async def stock(count: int, ctx: Context) -> list[Item]:
        """List the stock."""
        await ctx.report_progress(1, 2, "half")
        return [Item(name="nut")] * count

    @shop.tool
    def draw():
        return ["A dot.", FastImage(data=PNG, format="png")]

    @shop.tool
    def refuse() -> Item:
        raise fastmcp.exceptions.ToolError("sold out")

    @shop.tool
    async def wait():
        log.append("waiting")
        try:
            await asyncio.sleep(120)
        finally:
            log.append("cancelled")

    return shop


def test_a_fastmcp_servers_tools_pass_the_kits_gate(shop, log):
    events = []
    with Toolkit(on_event=events.append, ask=["s_wait"]) as kit:
        kit.mount(Toolkit.from_fastmcp(shop), prefix="s_")
        listed = kit.definitions()[0]
        assert (listed["description"], listed["annotations"]) == ("List the stock.", {"readOnlyHint": True})
        assert kit.run("s_stock", count="1") == asyncio.run(kit.arun("s_stock", count=1)) == [{"name": "nut"}]
        assert (events[0].progress, events[0].total, events[0].message) == (1, 2, "half")
        drawn = kit.call("s_draw")
        assert drawn.text == "A dot." and drawn.content == [Image(PNG).to_dict()]
        assert kit.call("s_refuse").text == "Error: sold out"
        assert [kit.call(name).error.code for name in ("s_stock", "s_wait")] == ["invalid_arguments", "denied"]
        assert log == ["opened"]
    assert log == ["opened", "closed"]


@pytest.mark.parametrize("blocks", [False, True])
def test_cancelling_a_call_reaches_the_fastmcp_tool(shop, log, blocks):
    async def main():
        async with Toolkit.from_fastmcp(shop) if blocks else await Toolkit.afrom_fastmcp(shop) as kit:
            calling = asyncio.ensure_future(kit.acall("wait"))
            await asyncio.to_thread(eventually, lambda: "waiting" in log)
            calling.cancel()
            await asyncio.to_thread(eventually, lambda: "cancelled" in log)

    asyncio.run(main())
    assert log[-1] == "closed"


def test_a_dropped_kit_ends_its_session(shop, log):
    threads = set(threading.enumerate())
    assert Toolkit.from_fastmcp(shop).run("stock", count=0) == []
    eventually(lambda: gc.collect() is None or log == ["opened", "closed"])
    eventually(lambda: not [new for new in set(threading.enumerate()) - threads if new.name == "toolhaft-loop"])


def test_a_server_that_cannot_start_says_why():
    @contextlib.asynccontextmanager
    async def lifespan(_):
        raise OSError("no database")
        yield

    with pytest.raises(ToolError, match="no database"):
        Toolkit.from_fastmcp(FastMCP("shop", lifespan=lifespan))


def test_a_kit_comes_back_from_fastmcp_with_the_same_values(kit):
    @kit.tool
    def items() -> list[Item]:
        return [Item(name="nut")]

    kit.tool(lambda: 3, name="untyped")
    kit.tool(lambda: {"result": 3}, name="lone")
    with Toolkit.from_fastmcp(kit.to_fastmcp()) as back:
        for name in "items", "untyped", "lone", "tree":
            assert back.call(name) == kit.call(name)
        assert back.call("read", {"path": "absent"}).error == kit.call("read", {"path": "absent"}).error


def test_a_forked_child_goes_on_using_the_kit_and_both_end_quietly():
    program = """
import os, warnings, fastmcp, toolhaft
warnings.simplefilter("ignore")
shop = fastmcp.FastMCP("shop")
@shop.tool
async def pid() -> int:
    return os.getpid()
kit = toolhaft.Toolkit.from_fastmcp(shop)
child = os.fork()
assert kit.run("pid") == os.getpid()
assert not child or os.waitpid(child, 0)[1] == 0
"""
    assert run(sys.executable, "-c", program).stderr == ""


def test_a_session_outlasts_one_of_two_kits_that_mount_it(shop, log):
    shared, first, second = Toolkit.from_fastmcp(shop), Toolkit(), Toolkit()
    first.mount(shared)
    second.mount(shared)
    first.close()
    assert second.run("stock", count=0) == [] and log == ["opened"]
    second.close()
    assert log == ["opened", "closed"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_change_of_tools_is_there_when_its_call_returns_and_the_clients_own_handler_hears_it(shop, mode):
    heard = []

    async def hear(message):
        heard.append(type(message))

    @shop.tool
    async def swap(ctx: Context) -> None:
        shop.local_provider.remove_tool("draw")
        shop.tool(lambda: {"orders": 3}, name="count")
        await ctx.send_notification(ToolListChangedNotification())

    with Toolkit() as kit:
        kit.mount(Toolkit.from_fastmcp(Client(shop, message_handler=hear, mode=mode)), prefix="s_")
        kit.run("s_swap")
        assert kit.run("s_count") == {"orders": 3} and kit.call("s_draw").error.code == "unknown_tool"
    assert ToolListChangedNotification in heard


def test_odd_tools_and_failures_come_as_they_do_from_any_server():
    shop, odd = FastMCP("shop"), ["a b", "a/b", "读取", "写入", "x" * 200]
    for name in odd:
        shop.tool(lambda name=name: name, name=name)
    shop.tool(lambda: "cut \ud83d", name="cut", description="Cut \ud83d")
    shop.tool(lambda: ToolResult([], {"why": "sold out"}, is_error=True), name="refuse")
    shop.tool(lambda: {"name": 1}, name="misfit", output_schema=Item.model_json_schema())
    with Toolkit.from_fastmcp(shop) as kit:
        assert [tool() for _, tool in kit.items()[: len(odd)]] == odd
        assert (kit.get("cut").description, kit.run("cut")) == ("Cut \ufffd", "cut \ufffd")
        refused = kit.call("refuse")
        assert refused.value == {"why": "sold out"} and "sold out" in refused.error.message
        assert kit.call("misfit").error.code == "invalid_output"


def test_a_read_only_kit_offers_only_the_tools_that_the_server_marks(shop):
    with Toolkit.from_fastmcp(shop, read_only=True) as kit:
        assert [name for name, _ in kit.items()] == ["stock"]
