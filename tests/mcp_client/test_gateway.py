"""One settings file in front of several servers: optional ones, each one's lists, and `ask = ["changes"]`."""

import json
import sys
import time

import pytest
from support.builds import NATIVE
from support.processes import eventually
from support.programs import run
from toolhaft import SetupError, Toolkit


@pytest.fixture
def files(root):
    return {"command": [NATIVE, "serve", root]}


@pytest.fixture
def late(root):
    """An entry for a server that fails to start until the file `up` exists."""
    script = 'echo >> attempts; test -e up || { echo "no database" >&2; exit 1; }; exec "$0" serve .'
    return {"command": ["sh", "-c", script, NATIVE], "cwd": root, "optional": True}


def names(kit):
    return [tool["name"] for tool in kit.definitions()]


def test_each_entry_has_its_own_lists(files):
    servers = {"a": files | {"allowlist": ["read", "m*"], "denylist": ["move"]}, "b": files | {"allowlist": ["move"]}}
    with Toolkit(mcp_servers=servers) as kit:
        assert sorted(names(kit)) == ["a_mkdir", "a_read", "b_move"]
        assert kit.call("a_write", {"path": "a", "content": ""}).error.code == "unknown_tool"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"allowlist": ["raed"]},
            "`allowlist` names `raed`, which is not one of this kit's tools. Did you mean `read`",
        ),
        ({"denylist": ["a_write"]}, "`denylist` names `a_write`"),
        ({"denylist": ["bash"]}, "`denylist` names `bash`"),
        ({"denylist": ["drop_*"], "optional": True}, "`denylist` has `drop_*`, which matches none"),
        ({"allowlist": []}, "`allowlist` is empty"),
        ({"args": ["${NOT_SET}"], "optional": True}, "the variable NOT_SET is not set"),
    ],
)
def test_a_mistake_in_an_entry_is_an_error_that_names_it(files, keys, words):
    with pytest.raises(SetupError) as raised:
        Toolkit(mcp_servers={"a": files | keys})
    assert f"`mcp_servers.a`: {words}" in str(raised.value)


def test_an_optional_server_that_is_down_is_mounted_under_its_rules_once_it_is_up(root, files, late, caplog):
    servers = {"a": files | {"allowlist": ["tree"]}, "late": late | {"allowlist": ["read", "write"]}}
    gone = {"gone": {"command": "no-such-program", "optional": True}}
    with Toolkit(mcp_servers=servers | gone, ask=["late_write", "*_delete"]) as kit:
        assert names(kit) == ["a_tree"]
        eventually(lambda: len((root / "attempts").read_text()) >= 3)
        (root / "up").touch()
        eventually(lambda: names(kit) == ["a_tree", "late_read", "late_write"])
        assert kit.call("late_read", {"path": "up"}).ok
        assert kit.check("late_write", {"path": "a", "content": ""}) == "ask"
    assert (caplog.text.count("no database"), caplog.text.count("no-such-program")) == (1, 1)


def test_a_late_server_stays_out_if_a_rule_misspells_one_of_its_tools(root, late, caplog):
    with Toolkit(mcp_servers={"late": late}, ask=["late_wirte"]) as kit:
        (root / "up").touch()
        eventually(lambda: names(kit) == [] and "Did you mean `late_write`?" in caplog.text)
        assert names(kit) == []


def test_a_name_that_cannot_be_a_late_servers_is_still_checked(late):
    with Toolkit(mcp_servers={"late": late}, ask=["other_write"]) as kit:
        assert "`ask` names `other_write`" in kit.call("anything").text


@pytest.mark.parametrize(
    ("entry", "rules"), [({"prefix": ""}, {"ask": ["wirte"]}), ({}, {"denylist": ["*_wirte", "*_read"]})]
)
def test_the_last_server_that_could_match_a_rule_stays_out_if_it_does_not(root, late, caplog, entry, rules):
    with Toolkit(mcp_servers={"late": late | entry}, **rules) as kit:
        (root / "up").touch()
        eventually(lambda: names(kit) == [] and "wirte`" in caplog.text)
        assert names(kit) == []


def test_a_late_server_with_no_prefix_does_not_have_to_match_the_hosts_own_tools(root, late):
    with Toolkit(mcp_servers={"late": late | {"prefix": ""}}, tools={"own": lambda: 1}, ask=["own"]) as kit:
        (root / "up").touch()
        eventually(lambda: "read" in names(kit))


def test_a_name_under_a_mounted_servers_longer_prefix_is_still_checked(files, late):
    with Toolkit(mcp_servers={"git": late, "git_hub": files}, ask=["git_hub_wirte"]) as kit:
        assert "Did you mean `git_hub_write`?" in kit.call("git_hub_tree").text


def test_closing_the_kit_ends_the_attempts(root, late):
    Toolkit(mcp_servers={"late": late}).close()
    time.sleep(0.5)
    attempts = (root / "attempts").read_text()
    time.sleep(1.5)
    assert (root / "attempts").read_text() == attempts


def test_a_slow_optional_server_does_not_hold_up_the_start(root):
    script = 'until test -e up; do sleep 0.1; done; exec "$0" serve .'
    with Toolkit(mcp_servers={"slow": {"command": ["sh", "-c", script, NATIVE], "cwd": root, "optional": True}}) as kit:
        assert names(kit) == []
        (root / "up").touch()
        eventually(lambda: "slow_read" in names(kit))


def test_a_gateways_client_hears_of_the_late_servers_tools(root, late):
    (root / "gateway.json").write_text(json.dumps({"toolsets": [], "mcp_servers": {"late": late}}, default=str))
    with Toolkit.from_mcp([NATIVE, "serve", "--config", root / "gateway.json"]) as client:
        assert names(client) == []
        (root / "up").touch()
        eventually(lambda: "late_read" in names(client))


def test_a_command_in_ask_is_pointed_to_its_own_setting():
    outcome = Toolkit(toolsets=["shell"], ask=["git push"]).call("cmd", {"command": "true"})
    assert "name it in `commands.ask`" in outcome.error.message


def test_changes_stands_for_every_tool_that_is_not_read_only(root, files):
    keywords = {"toolsets": ["files", "shell"], "roots": [root], "ask": ["changes"], "defer_tools": ["a_*"]}
    with Toolkit(mcp_servers={"a": files}, **keywords) as kit:
        kit.register(lambda: None, name="unmarked")
        kit.register(lambda: None, name="marked", read_only=True)
        calls = {
            "allow": [("tree", {}), ("a_tree", {}), ("marked", {}), ("tool_search", {"query": "tree"})],
            "ask": [("mkdir", {"path": "a"}), ("a_mkdir", {"path": "a"}), ("cmd", {"command": "ls"}), ("unmarked", {})],
        }
        for verdict, listed in calls.items():
            assert [kit.check(*call) for call in listed] == [verdict] * 4
        assert kit.check("tool_call", {"name": "a_tree", "arguments": {}}) == "allow"
        assert kit.check("tool_call", {"name": "a_mkdir", "arguments": {"path": "a"}}) == "ask"


def test_the_command_warns_of_a_server_that_is_down_and_goes_on(root):
    entry = {"command": [sys.executable, "-c", "exit('no database')"], "optional": True}
    (root / "gateway.json").write_text(json.dumps({"mcp_servers": {"db": entry}}))
    listed = run(NATIVE, "tools", "--config", "gateway.json", cwd=root)
    assert "read" in listed.stdout
    assert "toolhaft: warn: an optional server is left out" in listed.stderr
    assert "`mcp_servers.db`" in listed.stderr
