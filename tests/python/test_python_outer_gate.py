"""What a kit promises holds for the tools that it mounts too."""

import asyncio

import pytest
from support.builds import NATIVE
from support.processes import eventually
from toolhaft import ToolContext, Toolkit


def inner_kit(root):
    kit = Toolkit(toolsets=["files", "shell"], roots=[root])

    @kit.tool
    def refund() -> str:
        return "refunded"

    @kit.tool(read_only=True)
    def relay(ctx: ToolContext, tool: str, arguments: dict | None = None) -> dict:
        outcome = ctx.call(tool, arguments)
        return {"code": outcome.error and outcome.error.code, "may_write": ctx.enable_write}

    return kit


def holding(root, **settings):
    kit = Toolkit(**settings)
    kit.mount(inner_kit(root), prefix="in_")
    return kit


@pytest.mark.parametrize(
    ("settings", "code"),
    [({}, None), ({"ask": ["in_refund"]}, "denied"), ({"allowlist": ["in_relay", "in_cmd"]}, "unknown_tool")],
)
def test_a_mounted_tools_own_calls_pass_the_outer_rules(root, settings, code):
    with holding(root, **settings) as kit:
        assert kit.run("in_relay", tool="refund")["code"] == code
        assert kit.call("in_cmd", {"command": [{"tool": "refund", "input": {}}]}).ok == (code is None)


def test_the_outer_hooks_and_approver_see_those_calls(root):
    seen = []
    hooks = {"before": [lambda _, call: seen.append(call.tool)]}
    kit = holding(root, hooks=hooks, ask=["in_refund"], approver=lambda request: not seen.append(f"{request.tool}?"))
    assert kit.run("in_relay", tool="refund")["code"] is None
    assert seen == ["in_relay", "in_refund", "in_refund?"]


def test_read_only_binds_them(root):
    got = holding(root, read_only=True).run("in_relay", tool="write", arguments={"path": "a", "content": ""})
    assert got == {"code": "unknown_tool", "may_write": False}
    assert not (root / "a").exists()


def test_mounted_tools_keep_off_the_outer_kits_own_files(root):
    (root / "kit.json").write_text('{"audit_log": "log", "store": "file:store.db"}')
    kit = holding(root, config=root / "kit.json")
    for name in "kit.json", "log", "store.db":
        assert kit.call("in_write", {"path": name, "content": ""}).error.code == "denied"
    assert len((root / "log").read_text().splitlines()) == 3


def test_an_outer_approver_sees_the_diff_and_it_binds(root):
    def approver(request):
        assert "-old\n+new" in request.diff
        (root / "a").write_text("other\n")
        return True

    (root / "a").write_text("old\n")
    outcome = holding(root, ask=["in_write"], approver=approver).call("in_write", {"path": "a", "content": "new\n"})
    assert (outcome.error.code, (root / "a").read_text()) == ("conflict", "other\n")


def test_going_back_to_a_mark_fails_if_a_mounted_kit_changed_files(root):
    kit = holding(root, toolsets=["files"], roots=[root])
    kit.run("in_write", path="before", content="")
    mark = kit.checkpoint()
    kit.run("write", path="own", content="")
    assert kit.undo(to=mark).ok
    kit.run("in_write", path="theirs", content="")
    outcome = kit.undo(to=mark)
    assert outcome.error.code == "unsupported" and "`in_write`" in outcome.text


def test_an_outer_time_limit_binds_a_tool_that_has_none(root):
    def wait(ctx: ToolContext) -> None:
        eventually(lambda: ctx.cancelled)

    kit = Toolkit(limits={"call_timeout": 0.05})
    kit.mount(Toolkit("inner", [wait]))
    assert asyncio.run(kit.acall("wait")).error.code == "timeout"


def test_built_in_tools_behave_the_same_behind_another_toolhaft(root):
    (root / "a").write_text("one\n")
    with Toolkit.from_mcp(command=[NATIVE, "serve", "--toolsets", "files,shell", root]) as kit:
        assert kit.run("read", file_path="a")["text"] == "one\n"
        assert kit.definitions("openai-strict") == Toolkit(toolsets=["files", "shell"]).definitions("openai-strict")
