"""Class-style tools: in a kit, in a unit test, and on other libraries' MCP servers."""

import asyncio
import contextlib
import dataclasses

import fastmcp
import mcp
import pytest
from mcp.server.mcpserver import MCPServer
from toolhaft import (
    BaseTool,
    FileSystemTool,
    Image,
    PermissionManager,
    SetupError,
    ToolError,
    Toolkit,
    ToolRegistry,
    auto_timeout,
    create_tool_context,
    require_human_approval,
)

GIF = "R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs="


class Repeat(BaseTool):
    permission = "text.repeat"

    @property
    def name(self):
        return "repeat"

    @property
    def description(self):
        return "Repeat a text."

    async def call(self, ctx, text: str, times: int = 2) -> str:
        """Do it.

        Args:
            ctx: The call.
            text: What to repeat.
        """
        return text * times if text else "Error: there is nothing to repeat."


class Where(FileSystemTool):
    """Resolve a path."""

    name = "where"

    async def call(self, ctx, path: str, write: bool = False):
        return self.validate_path(path, write)


@pytest.mark.parametrize("add", [lambda kit: kit.register(Repeat), lambda kit: Repeat().register(kit)])
def test_a_class_is_a_tool_like_any_other(add):
    kit = ToolRegistry()
    add(kit)
    [listed] = kit.bind(principal=["text.repeat"]).definitions()
    assert (listed["name"], listed["description"]) == ("repeat", "Repeat a text.")
    assert listed["inputSchema"]["properties"] == {
        "text": {"type": "string", "description": "What to repeat."},
        "times": {"type": "integer", "default": 2},
    }
    assert kit.run("repeat", text="a", times="3") == "aaa"


def test_a_dataclass_is_described_by_its_call_and_not_by_its_fields():
    @dataclasses.dataclass(frozen=True)
    class Pay(BaseTool):
        key: str = "walnut"

        async def call(self, ctx):
            """Pay."""

    assert Toolkit("shop", [Pay]).definitions()[0]["description"] == "Pay."


def test_only_a_class_fails_by_returning_an_error_text():
    kit = Toolkit("shop", {"repeat": Repeat, "quote": lambda: "Error: a line from a log"})
    outcome = kit.call("repeat", {"text": ""})
    assert (outcome.error.code, outcome.text) == ("failed", "Error: there is nothing to repeat.")
    assert kit.call("quote").ok


def test_a_registry_gives_every_tool_on_offer_in_one_shape(root):
    def add(left: int, right: int):
        """Add two integers."""
        return left + right

    repeat = Repeat()
    kit = ToolRegistry("shop", [repeat, add, Where], toolsets=["files"], allowlist=["tree", "repeat", "add"])
    assert [name for name, tool in kit.items() if tool.name == name and tool.description] == ["tree", "repeat", "add"]
    assert kit.get("repeat") is repeat
    assert kit.get("where") is kit.get("absent") is None
    assert kit.get("add")(left=1, right=2) == asyncio.run(kit.get("add").call(None, left=1, right=2)) == 3
    assert Toolkit("other", [kit.get("add")]).run("add", left=1, right="2") == 3


def test_what_is_no_tool_is_refused():
    for given, complaint in (BaseTool, "abstract"), (dict, "not a BaseTool"), (3, "not int"):
        with pytest.raises(SetupError, match=complaint):
            Toolkit().register(given)
    with pytest.raises(SetupError, match="not object"):
        Repeat().register(object())


def test_a_toolsets_name_among_the_tools_points_to_the_keyword_toolsets():
    with pytest.raises(SetupError, match="the keyword `toolsets`"):
        Toolkit(tools=["files"])


def test_a_path_is_judged_by_the_kit_that_runs_the_tool(root):
    (root / "out").symlink_to(root.parent)
    tool = Where()
    kit, reading = Toolkit("a", [tool], roots=[root]), Toolkit("b", [tool], roots=[root], read_only=True)
    assert kit.run("where", path="new/../a", write=True) == reading.run("where", path="a") == str(root / "a")
    assert reading.call("where", {"path": "a", "write": True}).error.code == "denied"
    for path in "../a", "out/a", ".env":
        assert kit.call("where", {"path": path}).error.code == "denied"
    assert tool.validate_path("a") == root / "a"


def test_in_a_unit_test_a_path_is_judged_by_the_context(root):
    ctx = create_tool_context(allowed_paths=[root])
    assert asyncio.run(Where().call(ctx, "a")) == root / "a"
    with pytest.raises(ToolError, match="outside"):
        asyncio.run(Where().call(ctx=ctx, path="../a"))
    with pytest.raises(ToolError, match="no path is allowed"):
        Where().validate_path(root / "a")


def test_a_permission_manager_has_the_cores_rules_and_narrows_a_kit(root):
    (root / "out").symlink_to(root.parent)
    manager = PermissionManager(allowed_paths=[root], denied_paths=[root / "private", "*.pem"])
    assert manager.is_allowed(root / "new/a") and manager.is_allowed("private-ish")
    denied = [f"{root}-other/a", "../a", "out/a", "private/a", "keys/a.pem", ".env", "a\0b", "\ud800"]
    assert [path for path in denied if manager.is_allowed(path)] == []
    assert not PermissionManager(allowed_paths=[]).is_allowed(root)
    kit = Toolkit("shop", [Where(manager)], roots=[root], deny_paths=["*.log"])
    assert [kit.call("where", {"path": path}).ok for path in ("a", "a.pem", "a.log")] == [True, False, False]


@pytest.fixture(params=["fastmcp", "sdk"])
def server(request):
    return fastmcp.FastMCP("shop") if request.param == "fastmcp" else MCPServer("shop")


@contextlib.asynccontextmanager
async def connected(server):
    is_fastmcp = isinstance(server, fastmcp.FastMCP)
    async with fastmcp.Client(server) if is_fastmcp else mcp.Client(server) as client:
        listed = await client.list_tools()
        yield (listed, client.call_tool_mcp) if is_fastmcp else (listed.tools, client.call_tool)


def test_on_another_librarys_server_a_call_still_takes_the_pipeline(server, root):
    class Chart(BaseTool):
        read_only = True

        @require_human_approval(message="Draw {what}?")
        async def call(self, ctx, what: str):
            return [what, Image(GIF)]

    Repeat().register(server)
    Chart().register(server, approver=lambda request: request.message == "Draw sales?")
    Where(PermissionManager([root])).register(server)

    async def main():
        async with connected(server) as (tools, call):
            [ours] = Toolkit("shop", [Repeat]).definitions()
            assert tools[0].input_schema == ours["inputSchema"]
            assert tools[0].output_schema["properties"] == ours["outputSchema"]["properties"]
            assert tools[1].annotations.read_only_hint
            assert (await call("repeat", {"text": "a", "times": "3"})).structured_content == {"result": "aaa"}
            assert (await call("where", {"path": "a"})).content[0].text == str(root / "a")
            text, picture = (await call("Chart", {"what": "sales"})).content
            assert (text.text, picture.data, picture.mime_type) == ("sales", GIF, "image/gif")
            for tool, arguments, code in [
                ("repeat", {"txet": "a"}, "invalid_arguments"),
                ("repeat", {"text": ""}, "failed"),
                ("Chart", {"what": "wages"}, "denied"),
                ("where", {"path": "../a"}, "denied"),
            ]:
                result = await call(tool, arguments)
                assert (result.is_error, result.meta["toolhaft/code"]) == (True, code)

    asyncio.run(main())


def test_a_register_of_its_own_cannot_go_around_a_guard_unnoticed(server):
    def guarded(guard):
        class Own(BaseTool):
            @guard
            async def call(self, ctx):
                pass

            def register(self, mcp_server, by_itself=True):
                if not by_itself:
                    super().register(mcp_server)

        return Own()

    guarded(require_human_approval()).register(server, by_itself=False)
    with pytest.raises(SetupError, match="goes around its `approval`"):
        guarded(require_human_approval()).register(server)
    with pytest.warns(UserWarning, match="goes around its `timeout`"):
        guarded(auto_timeout(5)).register(server)
