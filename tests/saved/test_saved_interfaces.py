"""A kit that Python saved, through every other interface, and Node's through Python."""

import contextlib
import json
import os
from pathlib import Path

import pytest
from saved_scripts import ADD, REFERENCE
from support.builds import LAUNCHERS, NATIVE, REPOSITORY
from support.files import put
from support.interfaces import McpInterface, open_interface
from support.processes import eventually
from support.programs import run
from toolhaft import Toolkit

SUM = {"left": 2, "right": 3}
GUARDED = """
import os
@kit.tool(permission="who")
def who(ctx): return [ctx.user_id, ctx.session_id]
@kit.tool(approval="Sure?")
def risky(): return "ran"
@kit.tool
def pid(): return os.getpid()
"""


@pytest.fixture(params=LAUNCHERS)
def launcher(request):
    return LAUNCHERS[request.param]


@contextlib.contextmanager
def c_host():
    with open_interface("c", {}) as finder:
        saved = finder.send({"op": "kit", "kit": {"name": REFERENCE}}).result(30)["value"]
    with open_interface("c", saved["settings"]) as interface:
        assert interface.send({"op": "adopt_kit"}).result(60)["status"] == "ok"
        yield interface


def node(saver, code):
    put(saver.folder, {"host.mjs": f'import {{ Toolkit }} from "toolhaft";\n{code}'})
    (saver.folder / "node_modules").symlink_to(REPOSITORY / "node_modules")
    return run("node", "host.mjs", cwd=saver.folder).stdout


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def test_every_launcher_serves_lists_and_calls_it(saver, launcher):
    saver.save()
    store = ["--registry-db", f"file:{saver.store.rename(saver.folder / 'moved.db')}"]
    with McpInterface([launcher, "serve", "--kit", REFERENCE, *store]) as server:
        assert server.call("add", SUM)["value"] == 5
    listed = json.loads(run(launcher, "tools", "--json", "--kit", "demo/math-tools", *store).stdout)
    assert [tool["name"] for tool in listed] == ["add"]
    for flags in [], ["--allow", "add"]:
        assert run(launcher, "call", "--kit", REFERENCE, *store, *flags, "add", json.dumps(SUM)).stdout == "5\n"


def test_the_entry_from_mcp_json_works_with_no_environment(saver, launcher):
    saver.save()
    [entry] = json.loads(run(launcher, "mcp-json", "--kit", REFERENCE).stdout)["mcpServers"].values()
    with McpInterface([entry["command"], *entry["args"]], "/", {"PATH": os.environ["PATH"]}) as server:
        assert server.call("add", SUM)["value"] == 5


def test_kits_are_listed_shown_and_removed_without_running_their_code(saver, launcher):
    mark = saver.folder / "ran"
    saver.save(f"class Loud:\n    open({str(mark)!r}, 'w').close()\n@kit.tool\ndef loud(): Loud()\n{ADD}")
    mark.unlink()
    assert REFERENCE in run(launcher, "kits", "list").stdout
    shown = run(launcher, "kits", "show", REFERENCE).stdout
    assert "add(left: integer, right: integer) -> integer" in shown
    assert "return left + right" in shown
    run(launcher, "kits", "remove", REFERENCE)
    assert not mark.exists()
    assert f"has no kit {REFERENCE}" in run(launcher, "call", "--kit", REFERENCE, "add", code=2).stderr


def test_a_child_does_not_take_its_toolhaft_from_the_working_directory(saver, root):
    saver.save()
    put(root, {"toolhaft/__init__.py": "raise SystemExit('the wrong one')"})
    assert run(NATIVE, "call", "--kit", REFERENCE, "add", json.dumps(SUM), cwd=root).stdout == "5\n"


def test_c_calls_it_as_a_caller_with_permissions(saver):
    saver.save(ADD + GUARDED)
    with c_host() as interface:

        def who(*principal):
            caller = {"user_id": "u1", "session_id": "s1", "principal": principal}
            return interface.send({"op": "call", "tool": "who", "callers": [caller]}).result(30)

        assert interface.call("add", SUM)["value"] == 5
        assert who("who")["value"] == ["u1", "s1"]
        assert who("other")["error"]["code"] == "denied"
        assert interface.call("risky")["status"] == "error"


@pytest.mark.parametrize("how", ["close", "kill"])
def test_the_child_ends_with_its_host(saver, how):
    saver.save(GUARDED)
    with c_host() as interface:
        child = interface.call("pid")["value"]
        assert child != interface.process.pid
        assert is_running(child)
        interface.stop(how)
        eventually(lambda: not is_running(child))


def test_node_calls_it_and_its_approver_is_asked_once(saver):
    saver.save(ADD + GUARDED)
    printed = node(
        saver,
        """
        const asked = [];
        const kit = await Toolkit.load("demo/math-tools:1", { approver: (request) => asked.push(request.message) < 2 });
        const me = kit.bind({ userId: "u1", sessionId: "s1", principal: ["who"] });
        const values = [await kit.run("add", { left: 2, right: 3 }), await me.run("who"), await kit.run("risky")];
        console.log(JSON.stringify([...values, (await kit.call("risky")).status, asked]));
        await kit.close();
        """,
    )
    assert json.loads(printed) == [5, ["u1", "s1"], "ran", "error", ["Sure?", "Sure?"]]


def test_python_calls_a_kit_that_node_saved(saver):
    tools = 'export const who = { name: "who", permission: "who", execute: (_, context) => context.userId };'
    put(saver.folder, {"tools.mjs": tools})
    node(
        saver,
        """
        import { who } from "./tools.mjs";
        const kit = new Toolkit("people");
        kit.tool(who);
        await kit.save();
        await kit.close();
        """,
    )
    with Toolkit.load("people") as kit:
        assert kit.bind(user_id="u1", principal=["who"]).run("who") == "u1"
        assert kit.bind(user_id="u1", principal=[]).call("who").error.code == "denied"
