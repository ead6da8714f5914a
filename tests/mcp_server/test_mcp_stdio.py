"""Serving on standard input and output, from every launcher and every kind of host."""

import asyncio
import json
import os
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters
from support.builds import LAUNCHERS, REPOSITORY, c_program
from support.interfaces import McpInterface
from support.processes import eventually, marked, new_marker

SERVERS = {name: [launcher, "serve", "--toolsets", "files,shell"] for name, launcher in LAUNCHERS.items()}
HOSTS = {
    "python": [sys.executable, REPOSITORY / "tests/python/serving_host.py"],
    "python-async": [sys.executable, REPOSITORY / "tests/python/serving_host.py", "async"],
    "node": ["node", REPOSITORY / "tests/node/serving-host.mjs"],
}


def with_client(command, root, session, **options):
    async def connect():
        program, *words = map(str, command)
        server = StdioServerParameters(command=program, args=words, cwd=root, env=dict(os.environ))
        async with Client(server, read_timeout_seconds=60, **options) as client:
            await session(client)

    asyncio.run(connect())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("server", SERVERS)
def test_the_official_client_lists_and_calls_built_in_tools(server, mode, root):
    async def session(client):
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["read"].annotations.read_only_hint
        assert tools["write"].input_schema["required"] == ["path", "content"]
        await client.call_tool("write", {"path": "notes.txt", "content": "héllo\n"})
        result = await client.call_tool("bash", {"command": "cat notes.txt"})
        assert (result.is_error, result.structured_content["stdout"]) == (False, "héllo\n")
        assert "héllo" in result.content[0].text
        refused = await client.call_tool("read", {"path": "../outside"})
        assert (refused.is_error, refused.meta["toolhaft/code"]) == (True, "denied")
        with pytest.raises(MCPError, match="Did you mean `read`"):
            await client.call_tool("raed", {})

    with_client(SERVERS[server], root, session, mode=mode)


@pytest.mark.parametrize("host", HOSTS)
def test_the_official_client_calls_follows_and_cancels_a_hosts_tools(host, root):
    async def session(client):
        assert {"read", "shout"} <= {tool.name for tool in (await client.list_tools()).tools}
        assert (await client.call_tool("shout", {"text": "hi"})).structured_content == {"result": "HI"}

        reports = []

        async def note(*report):
            reports.append(report)

        await client.call_tool("count", progress_callback=note)
        await asyncio.to_thread(eventually, lambda: reports == [(1, 2, "step 1"), (2, 2, "step 2")])

        waiting = asyncio.ensure_future(client.call_tool("wait"))
        await asyncio.to_thread(eventually, (root / "started").exists)
        waiting.cancel()
        await asyncio.to_thread(eventually, (root / "cancelled").exists)
        assert not (await client.call_tool("read", {"path": "cancelled"})).is_error

    with_client(HOSTS[host], root, session)


def test_the_official_client_calls_a_c_hosts_tool(root):
    async def session(client):
        assert [tool.name for tool in (await client.list_tools()).tools][:2] == ["add", "refuse"]
        assert (await client.call_tool("add", {"left": 2, "right": 3})).structured_content == {"result": 5}

    with_client([c_program("tests/interfaces/driver.c"), "{}", "serve", "tools"], root, session)


@pytest.mark.parametrize("host", HOSTS)
def test_what_a_tool_prints_goes_to_stderr(host, root, capfd):
    with McpInterface(HOSTS[host], cwd=root) as interface:
        assert interface.call("shout", {"text": "one"})["value"] == "ONE"
        assert interface.call("shout", {"text": "two"})["value"] == "TWO"
        assert interface.stop("close") == 0
    assert interface.unasked == []
    assert sorted(capfd.readouterr().err.splitlines()) == ["printed by a tool"] * 2 + ["written to descriptor 1"] * 2


@pytest.mark.parametrize("server", SERVERS)
def test_a_line_that_cannot_be_read_gets_an_error_and_the_server_carries_on(server, root):
    with McpInterface(SERVERS[server], cwd=root) as interface:
        for line in "not JSON", '{"jsonrpc": "2.0", "method":', "[]", "7":
            interface.write(line)
        for content in "\ud800", json.loads("[" * 300 + "]" * 300):
            call = {"name": "write", "arguments": {"path": "new.txt", "content": content}}
            assert interface.send({"method": "tools/call", "params": call}).result(30)["error"]["code"] == -32700
        assert interface.send({"method": "no/such/method"}).result(30)["error"]["code"] == -32601
        assert [reply["error"]["code"] for reply in interface.unasked] == [-32700, -32700, -32600, -32600]
        assert interface.call("tree")["value"]["entries"] == []


@pytest.mark.parametrize("server", SERVERS)
def test_cancelling_a_call_ends_its_command_and_no_other(server, root):
    cancelled, other = new_marker(), new_marker()
    with McpInterface(SERVERS[server], cwd=root) as interface:
        for marker in other, cancelled:
            interface.start("bash", {"command": f"sleep {marker}", "timeout": 0})
        eventually(lambda: marked(cancelled) and marked(other))
        notice = {"method": "notifications/cancelled", "params": {"requestId": len(interface.replies) - 1}}
        interface.write(json.dumps({"jsonrpc": "2.0", **notice}))
        eventually(lambda: not marked(cancelled))
        assert interface.call("tree")["status"] == "ok"
        assert marked(other)
    assert not marked(other)
