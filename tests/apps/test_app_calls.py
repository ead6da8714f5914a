"""What crosses between a host and an app that it has mounted."""

import asyncio
import json
import logging
import threading
import time

import pytest
from support.processes import eventually
from toolhaft import Decision, Toolkit


@pytest.fixture
def mount(app):
    """Takes the host's keywords, and gives its kit with the app mounted."""
    kits = []

    def mounted(app_settings=None, prefix=None, permission=None, **keywords):
        kits.append(Toolkit(**keywords))
        env = {"APP_SETTINGS": json.dumps(app_settings or {})}
        kits[-1].mount(Toolkit.from_app(app, env=env), prefix, permission=permission)
        return kits[-1]

    yield mounted
    for kit in kits:
        kit.close()


def test_values_pictures_and_error_codes_come_back_as_they_were(mount, caplog):
    kit = mount()
    for value in None, 0, 1.5, "7", "", [1, None], {"result": 3}, {"a": {"b": "é😀"}}:
        outcome = kit.call("echo", {"value": value})
        assert (outcome.status, outcome.value) == ("ok", value)
    assert kit.call("picture").content == [{"type": "image", "data": "iVBORw0KGgo=", "mime_type": "image/png"}]
    for code in "not_found", "sold_out":
        failure = kit.call("fail", {"code": code})
        assert (failure.error.code, failure.text) == (code, "Error: out of stock.")
    assert kit.call("pay", {"cents": "many"}).error.code == "invalid_arguments"

    bug = kit.call("fail")
    assert (bug.error.code, "a bug" in bug.text) == ("failed", False)
    eventually(lambda: kit.call("echo").ok and "a bug" in caplog.text)
    assert {record.levelno for record in caplog.records} == {logging.WARNING}


def test_the_caller_and_a_tools_permission_cross(mount, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "from-the-host")
    kit = mount()
    ann = kit.bind(user_id="ann", session_id="s1", principal=["shop.read"])
    seen = ann.run("whoami")
    assert seen == {"user": "ann", "session": "s1", "writes": True, "key": "from-the-host", "pid": seen["pid"]}
    assert [tool["name"] for tool in ann.definitions()] == ["whoami"]
    assert ann.call("echo").error.code == kit.bind(principal=[]).call("whoami").error.code == "denied"
    assert kit.bind(read_only=True).run("whoami")["writes"] is False


def test_a_mounts_permission_stands_in_for_one_that_a_tool_lacks(mount):
    kit = mount(permission="shop", read_only=True)
    assert kit.bind(principal=["shop"]).run("echo", value=1) == 1
    assert kit.bind(principal=["shop"]).call("whoami").error.code == "denied"
    assert kit.bind(principal=["shop", "shop.read"]).run("whoami")["writes"] is False


def test_a_callers_roots_bind_the_apps_file_tools(mount, project):
    (project / "ann").mkdir()
    (project / "other.txt").write_text("not hers")
    ann = mount({"toolsets": ["files"]}).bind(user_id="ann", roots=["ann"])
    assert ann.call("write", {"path": "a.txt", "content": "hers"}).ok
    assert (project / "ann/a.txt").read_text() == "hers"
    assert ann.call("read", {"path": "../other.txt"}).error.code == "denied"


def test_the_hosts_approver_decides_for_the_app(mount, project):
    asked, records = [], []

    def approver(request):
        asked.append((request.tool, request.arguments, request.message, request.user_id))
        if request.tool == "ship":
            # This is longer than the tool's time limit, which stands still on both sides.
            time.sleep(1.5)
            return True
        return Decision("allow", arguments={"cents": 5}, by="bob") if request.arguments["cents"] < 10 else False

    ann = mount({"audit_log": "app.jsonl"}, approver=approver, on_audit=records.append).bind(user_id="ann")
    assert (ann.check("pay", {"cents": 1}), ann.check("echo"), asked) == ("ask", "allow", [])
    assert ann.run("pay", cents=9) == 5
    assert ann.call("pay", {"cents": 99}).text.startswith("Error: the approver denied `pay`.")
    assert ann.run("ship") == "shipped"
    assert asked == [
        ("pay", {"cents": 9}, "Pay 9 cents?", "ann"),
        ("pay", {"cents": 99}, "Pay 99 cents?", "ann"),
        ("ship", {}, "Ship it?", "ann"),
    ]
    deciders = [(record.get("approved_by"), record.get("denied_by")) for record in records]
    assert deciders == [("bob", None), (None, "approver"), ("approver", None)]
    in_app = json.loads((project / "app.jsonl").read_text().splitlines()[0])
    assert (in_app["parent_id"], in_app["user_id"], in_app["approved_by"]) == (records[0]["call_id"], "ann", "bob")


def test_with_no_approver_on_either_side_the_call_is_denied(mount):
    kit = mount()
    for tool, arguments in ("pay", {"cents": 1}), ("ship", {}):
        assert "there is no approver" in kit.call(tool, arguments).text


def test_an_approval_for_the_session_is_remembered_for_that_caller(mount):
    asked = []
    kit = mount(approver=lambda request: asked.append(request.user_id) or Decision("allow", remember="session"))
    for user in "ann", "ann", "bob":
        assert kit.bind(user_id=user).run("pay", cents=1) == 1
    assert asked == ["ann", "bob"]


def test_a_deferred_request_waits_in_the_hosts_store(mount):
    kit = mount(approver="defer")
    decider = threading.Thread(target=lambda: kit.approvals.approve(eventually(kit.approvals.list)[0], by="bob"))
    decider.start()
    assert kit.run("pay", cents=3) == 3
    decider.join()


def test_the_hosts_approver_sees_the_diff_and_binds_the_app_to_it(mount, project):
    def approver(request):
        assert "+new" in request.diff
        if meddles:
            (project / "a.txt").write_text("someone else's\n")
        return True

    records = []
    kit = mount({"toolsets": ["files"]}, "app_", ask=["changes"], approver=approver, on_audit=records.append)
    (project / "a.txt").write_text("old\n")
    meddles = True
    assert kit.call("app_write", {"path": "a.txt", "content": "new\n"}).error.code == "conflict"
    meddles = False
    written = kit.run("app_write", path="a.txt", content="new\n")
    assert (records[-1]["changed"], records[-1]["change_id"]) == (["a.txt"], written["change_id"])


def test_a_framework_can_pause_for_the_apps_approval(mount):
    from toolhaft._drive import start

    kit = mount()
    call = {"tool": "pay", "arguments": {"cents": 4}, "id": "call_1"}
    assert start(kit._handle, "propose", **call).value()["message"] == "Pay 4 cents?"
    assert start(kit._handle, "perform", **call, decision={"decision": "allow"}).value() == 4


def test_progress_and_a_commands_output_cross_as_they_are(mount):
    events = []
    kit = mount({"toolsets": ["shell"]}, on_event=events.append)
    kit.run("count")
    kit.run("cmd", command="echo hello")
    assert [(event.progress, event.total, event.message) for event in events[:2]] == [
        (2, 2, "step 2"),
        (1, 2, "step 1"),
    ]
    assert [(event.type, event.text) for event in events[2:]] == [("output", "hello\n")]


def test_cancelling_the_call_stops_the_apps_tool(mount, project):
    async def cancel(kit):
        waiting = asyncio.ensure_future(kit.acall("wait"))
        await asyncio.to_thread(eventually, (project / "started").exists)
        assert await kit.arun("echo", value="meanwhile") == "meanwhile"
        waiting.cancel()
        await asyncio.wait([waiting])

    asyncio.run(cancel(mount()))
    eventually((project / "cancelled").exists)


def test_a_crash_is_an_error_with_its_stderr_and_the_next_call_starts_it_again(mount, app):
    kit = mount()
    first = kit.run("whoami")["pid"]
    crashed = kit.call("crash")
    assert crashed.error.code == "failed"
    for part in f"the app `{app}`", "may or may not have run", "exit code 7", "the last words":
        assert part in crashed.text
    assert kit.run("whoami")["pid"] != first


def test_a_tool_that_the_app_adds_or_defers_can_be_called(mount):
    kit = mount({"defer_tools": ["echo"]})
    kit.run("grow")
    eventually(lambda: kit.call("grown").ok)
    names = [tool["name"] for tool in kit.definitions()]
    assert ("echo" in names, "tool_search" in names) == (True, False)


def test_a_crash_does_not_show_one_user_what_the_app_wrote_for_another(mount):
    kit = mount()
    ann, bob = kit.bind(user_id="ann"), kit.bind(user_id="bob")
    assert "the last words" in ann.call("crash").text
    assert ann.call("fail").error.code == "failed"
    crashed = bob.call("crash").text
    assert ("exit code 7" in crashed, "a bug" in crashed, "the host's log" in crashed) == (True, False, True)
