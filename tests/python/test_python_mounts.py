"""Kits and MCP servers mounted in a kit, and `locations`."""

import asyncio
import gc
import shlex
import sys
import threading
import weakref
from pathlib import Path

import pytest
from support.processes import eventually, marked, new_marker
from toolhaft import SetupError, ToolContext, ToolError, Toolkit

HOST = [sys.executable, str(Path(__file__).with_name("serving_host.py"))]


def test_a_child_servers_tools_pass_the_kits_gate_and_end_with_it(root):
    marker, events, seen = new_marker(), [], []
    with Toolkit(on_event=events.append, hooks={"before": [lambda _, call: seen.append(call.tool)]}) as kit:
        kit.mount(Toolkit.from_mcp(command=[*HOST, marker], cwd=root, env={"SHOP": "nuts"}), "h_", permission="host")
        gc.collect()
        assert kit.bind(principal=["host"]).run("h_shout", text="hi") == "HI"
        assert kit.bind(principal=[]).call("h_shout", {"text": "hi"}).error.code == "denied"
        assert kit.run("h_cmd", command="echo $SHOP; pwd")["stdout"] == f"nuts\n{root}\n"
        assert kit.call("h_read", {"path": "absent"}).error.code == "not_found"
        kit.run("h_count")
        assert [event.message for event in events][-2:] == ["step 1", "step 2"]
        assert seen == ["h_shout", "h_cmd", "h_read", "h_count"] and marked(marker)
    assert not marked(marker)


@pytest.mark.parametrize("server", [HOST, shlex.join(HOST), {"command": HOST[0], "args": HOST[1:]}])
def test_a_command_can_be_given_by_position(server, root):
    with Toolkit.from_mcp(server, cwd=root, allowlist=["shout"]) as kit:
        assert [name for name, _ in kit.items()] == ["shout"]


def test_cancelling_a_call_reaches_the_child(root):
    async def main():
        async with await Toolkit.afrom_mcp(command=HOST, cwd=root) as kit:
            waiting = asyncio.ensure_future(kit.acall("wait"))
            await asyncio.to_thread(eventually, (root / "started").exists)
            waiting.cancel()
            await asyncio.to_thread(eventually, (root / "cancelled").exists)

    asyncio.run(main())


def test_a_dropped_kit_ends_the_children_of_its_mounts(root):
    marker, kit = new_marker(), Toolkit()
    kit.mount(Toolkit.from_mcp([*HOST, marker], cwd=root))
    assert kit.run("shout", text="a") == "A"
    del kit
    eventually(lambda: not marked(marker))


def test_mcp_servers_are_mounted_under_their_names(root):
    with Toolkit(None, {"ping": lambda: "pong"}, http_token="walnut") as far:
        url = far.serve(port=0, wait=False).url
        servers = {"far": {"url": url, "headers": {"Authorization": "Bearer walnut"}}, "near": {"command": HOST}}
        with Toolkit(mcp_servers=servers) as kit:
            assert (kit.run("far_ping"), kit.run("near_shout", text="a")) == ("pong", "A")
        with pytest.raises(ToolError, match=r"401|token"):
            Toolkit.from_mcp(url)


def test_a_server_that_is_not_reached_is_named(root):
    with pytest.raises(ToolError, match="absent"):
        Toolkit.from_mcp(command=[root / "absent"])
    with pytest.raises(ToolError, match="did not answer"):
        Toolkit.from_mcp(command=["sleep", new_marker()], timeout=0.1)
    with pytest.raises(ToolError, match="`url`"):
        Toolkit.from_mcp()
    with pytest.raises(SetupError, match=r"mcp_servers\.gone"):
        Toolkit(mcp_servers={"gone": {"command": root / "absent"}})


@pytest.mark.parametrize("is_async", [False, True])
def test_each_kit_on_the_way_runs_its_own_functions(is_async):
    log = []

    def layer(name):
        def before(ctx, call):
            log.append((name, call.tool, ctx.user_id))

        return Toolkit(None, {"name": lambda: name}, hooks={"before": [before]})

    outer, middle, inner = layer("outer"), layer("middle"), layer("inner")
    outer.mount(middle, prefix="m_")
    middle.mount(inner, prefix="i_")
    me = outer.bind(user_id="u1")
    assert (asyncio.run(me.arun("m_i_name")) if is_async else me.run("m_i_name")) == "inner"
    assert log == [("outer", "m_i_name", "u1"), ("middle", "i_name", "u1"), ("inner", "name", "u1")]
    assert [me.run("name"), me.run("m_name")] == ["outer", "middle"]
    outer.close()
    assert inner.call("name").error.code == "cancelled"


@pytest.mark.parametrize("has_own", [False, True])
def test_the_nearest_approver_answers_also_for_a_nested_call(has_own):
    asked = []
    outer = Toolkit(approver=lambda request: not asked.append(("outer", request.user_id)))
    inner = Toolkit(approver=(lambda request: not asked.append(("inner", request.user_id))) if has_own else None)
    inner.tool(lambda: "wiped", name="wipe", approval=True)
    inner.tool(lambda ctx: ctx.call("wipe"), name="indirect")
    outer.mount(inner)
    assert [outer.bind(user_id="u1").run(name) for name in ("wipe", "indirect")] == ["wiped"] * 2
    assert asked == [("inner" if has_own else "outer", "u1")] * 2


def test_what_bind_brings_wins_then_the_mounted_kits_then_the_outer_ones():
    async def show(ctx: ToolContext) -> str:
        return " ".join([*map(ctx.resource, "abc"), await ctx.credentials.resolve("key")])

    outer = Toolkit(resources=dict.fromkeys("abc", "out"), credentials=lambda *_: "out")
    outer.mount(Toolkit(None, [show], resources=dict.fromkeys("ab", "in"), credentials=lambda *_: "in"))
    outer.mount(Toolkit(None, {"bare": show, "back": lambda: outer.run("show")}))
    me = outer.bind(resources={"a": "me"}, credentials=lambda *_: "me")
    assert [outer.run("show"), outer.run("bare")] == ["in in out in", "out out out out"]
    assert me.run("show") == me.run("back") == "me in out me"


def test_a_mounted_kits_async_tools_stay_on_its_own_loop():
    async def loop() -> int:
        return id(asyncio.get_running_loop())

    outer, inner = Toolkit(), Toolkit(None, [loop])
    outer.mount(inner)
    assert outer.run("loop") == inner.run("loop")


def test_a_mounted_kit_does_not_keep_the_outer_one_alive():
    resource, inner = threading.Event(), Toolkit(None, {"ping": lambda: "pong"})
    outer, held = Toolkit(resources={"a": resource}), weakref.ref(resource)
    outer.mount(inner)
    assert outer.run("ping") == "pong"
    del outer, resource
    assert held() is None and inner.run("ping") == "pong"


def test_a_mount_that_is_refused_changes_nothing():
    outer, inner = Toolkit(None, {"a": lambda: 1}), Toolkit(None, {"b": lambda: 2, "a": lambda: 3})
    for other, cause in (inner, "`a`"), (outer, "inside itself"), (inner.bind(principal=[]), "takes a Toolkit"):
        with pytest.raises(SetupError, match=cause):
            outer.mount(other)
    assert [name for name, _ in outer.items()] == ["a"]
    outer.close()
    assert inner.run("a") == 3


@pytest.mark.parametrize("is_async", [False, True])
def test_locations_gives_each_caller_its_own_folders_also_when_mounted(root, is_async):
    def plain(ctx):
        return ctx.user_id and {"storage": root / ctx.user_id}

    async def later(ctx):
        return plain(ctx)

    with Toolkit() as kit:
        kit.mount(Toolkit(locations=later if is_async else plain))
        for user in "ann", "bob":
            kit.bind(user_id=user).run("file_save", path="name", file_content=user)
            assert (root / user / "name").read_text() == user
        assert kit.call("file_load", {"path": "name"}).error.code == "denied"
    with pytest.raises(SetupError, match="`locations` must be a function"):
        Toolkit(locations=True)


def test_a_mounted_kit_lives_as_long_as_the_kit_that_holds_it():
    """A host may tie what its tools need, such as a temporary folder, to the kit's own life."""
    inner = Toolkit(None, {"ping": lambda: "pong"})
    reference = weakref.ref(inner)
    with Toolkit() as outer:
        outer.mount(inner)
        del inner
        gc.collect()
        assert reference() is not None
        assert outer.run("ping") == "pong"
