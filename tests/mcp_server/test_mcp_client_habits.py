"""Results that Codex and the TypeScript SDK can use, from our own server and from FastMCP's."""

import asyncio
import contextlib

import fastmcp
import pytest
from mcp.types import Implementation
from mcp_client.peers import RawPeer
from toolhaft import Image, Toolkit

PNG = b"\x89PNG\r\n\x1a\n"
CODEX = "codex-mcp-client"


@pytest.fixture(params=["own", "fastmcp"])
def served(request, root, tmp_path):
    """Gives what a FastMCP client connects to."""
    with contextlib.ExitStack() as stack:
        entry = RawPeer("stdio", tmp_path / "journal", ["strict-reply"]).entry | {"prefix": ""}
        kit = stack.enter_context(Toolkit(toolsets=["shell"], roots=[root], mcp_servers={"raw": entry}))
        kit.tool(lambda: [{"width": 1}, Image(PNG)], name="draw")
        kit.tool(lambda: "a" * 50_000, name="repeat")
        kit.tool(lambda: "hello", name="greet", output_schema={"type": "string"})
        yield kit.serve(port=0, wait=False).url if request.param == "own" else kit.to_fastmcp()


def call(server, client_name, tool, arguments=None, mode="auto"):
    async def main():
        async with fastmcp.Client(
            server, client_info=Implementation(name=client_name, version="1"), mode=mode
        ) as client:
            return await client.call_tool_mcp(tool, arguments or {})

    return asyncio.run(main())


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_codex_gets_no_structured_content_that_would_hide_a_picture_or_a_message(served, mode):
    for tool, arguments in ("draw", None), ("cmd", {"command": "exit 3"}):
        for_codex, for_others = (call(served, name, tool, arguments, mode) for name in (CODEX, "other"))
        assert for_codex.structured_content is None and for_others.structured_content
        assert [block.type for block in for_codex.content] == [block.type for block in for_others.content]
    assert call(served, CODEX, "cmd", {"command": "true"}, mode).structured_content["exit_code"] == 0


@pytest.mark.parametrize("client", [CODEX, "claude-code", "Visual Studio Code - Insiders"])
def test_a_client_that_prefers_structured_content_gets_the_text_of_a_failure_or_a_long_string(served, client):
    failed = call(served, client, "cmd", {"command": "exit 3"})
    assert failed.structured_content is None and "exit code 3" in failed.content[0].text
    long = call(served, client, "repeat")
    assert long.structured_content is None and len(long.content[0].text) < 50_000
    assert call(served, "other", "repeat").structured_content == {"result": "a" * 50_000}
    assert call(served, client, "greet").structured_content == {"result": "hello"}


def test_a_failures_value_never_breaks_the_output_schema_and_still_reaches_a_kit(served):
    failure = {"isError": True, "content": [{"type": "text", "text": "sold out"}], "structuredContent": {"wait": 5}}
    arguments = {"answer": {"result": failure}}
    result = call(served, "other", "reply", arguments)
    assert result.is_error and result.structured_content is None and "sold out" in result.content[0].text
    with Toolkit.from_mcp(served) if isinstance(served, str) else Toolkit.from_fastmcp(served) as kit:
        assert kit.call("reply", arguments).value == {"wait": 5}
