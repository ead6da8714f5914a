"""A command's `writable` argument."""

import json

import pytest
from support import files


@pytest.fixture
def asked():
    return []


@pytest.fixture
def outside(root):
    files.put(root.parent, {"outside/vault/key": "walnut\n", "free/a": ""})
    return root.parent / "outside"


@pytest.fixture
def kit_with(make_kit, backend, asked):
    def approver(request):
        asked.append(request)
        return True

    return lambda **more: make_kit(**{"sandbox": {"backend": backend, "on_block": "ask"}, "approver": approver} | more)


def test_the_argument_is_offered_only_with_the_setting(make_kit, kit_with):
    def offering(kit):
        return {tool["name"] for tool in kit.definitions() if "writable" in tool["inputSchema"].get("properties", {})}

    assert offering(kit_with()) - {"zsh"} == {"cmd", "bash", "shell"}
    assert offering(make_kit()) == set()
    assert make_kit().call("cmd", {"command": "true", "writable": ["/"]}).error.code == "invalid_arguments"


def test_a_folder_is_granted_once_to_one_caller_and_audited(kit_with, asked, outside, root):
    log = root.parent / "audit"
    kit = kit_with(audit_log=log)
    me = kit.bind(user_id="a")
    (root / "link").symlink_to(outside)
    call = {"command": "touch ../outside/new", "writable": ["link", "."]}
    assert me.check("cmd", call) == "ask"
    assert me.call("cmd", call).ok and me.call("cmd", call).ok and me.check("cmd", call) == "allow"
    [request] = asked
    assert (request.tool, request.arguments) == ("sandbox:write", {"writable": [str(outside)]})
    assert "touch ../outside/new" in request.message
    assert me.call("cmd", {"command": "touch ../outside/later"}).ok
    assert not kit.bind(user_id="b").call("cmd", {"command": "touch ../outside/other"}).ok
    [line] = [line for line in map(json.loads, log.read_text().splitlines()) if line["tool"] == "sandbox:write"]
    assert (line["user_id"], line["arguments"], line["approved"]) == ("a", request.arguments, True)


@pytest.mark.parametrize("approver", [None, lambda request: False])
def test_without_a_yes_nothing_runs(kit_with, outside, root, approver):
    refused = kit_with(approver=approver).call("cmd", {"command": "touch ran", "writable": [str(outside)]})
    assert refused.error.code == "denied" and not (root / "ran").exists()


def test_what_the_host_protects_is_never_put_to_the_approver(kit_with, asked, outside, root):
    files.put(root, {"a/own": "", "b/other": ""})
    kit = kit_with(deny_paths=[str(outside / "vault")], read_only_roots=[root.parent / "free"])
    for view, folder, code in [
        (kit, outside / "vault", "denied"),
        (kit, outside / "vault/missing", "denied"),
        (kit, root.parent / "free", "denied"),
        (kit, outside / "missing", "not_found"),
        (kit.bind(read_only=True), outside, "denied"),
        (kit.bind(roots=["a"]), root / "b", "denied"),
    ]:
        assert view.call("cmd", {"command": "true", "writable": [str(folder)]}).error.code == code, folder
    assert asked == []


def test_what_is_hidden_inside_a_granted_folder_stays_so(kit_with, outside, backend):
    kit = kit_with(deny_paths=[str(outside / "vault")])
    outcome = kit.call("cmd", {"command": "touch ../outside/new; cat ../outside/vault/key", "writable": [str(outside)]})
    assert "walnut" not in outcome.text and (outside / "new").exists() == (backend == "bubblewrap")
