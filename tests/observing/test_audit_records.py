"""What an audit record says besides the call's name and status, and `on_audit`."""

import asyncio
import json
import signal
import threading

import pytest
from support.processes import eventually
from support.programs import commit
from toolhaft import Decision, SetupError, ToolContext, Toolkit


def pick(record, *keys):
    return [record.get(key) for key in keys]


def test_on_audit_gets_the_logs_lines_before_the_call_returns(root, tmp_path):
    records = []

    async def keep(record):
        await asyncio.sleep(0.01)
        records.append(record)

    async def main():
        await kit.acall("write", {"path": "a", "content": "secret"})
        assert len(records) == 1
        await kit.acall("nothing")

    kit = Toolkit(toolsets=["files"], roots=[root], audit_log=tmp_path / "audit.jsonl", on_audit=keep)
    asyncio.run(main())
    assert records == [json.loads(line) for line in (tmp_path / "audit.jsonl").read_text().splitlines()]
    assert [pick(record, "code", "changed") for record in records] == [[None, ["a"]], ["unknown_tool", None]]


def test_a_listener_that_fails_costs_the_call_nothing_and_is_logged(caplog):
    kit = Toolkit(tools={"one": lambda: 1}, on_audit=lambda record: 1 / 0)
    assert kit.run("one") == 1
    assert "was not taken: `on_audit` failed with ZeroDivisionError" in caplog.text
    with pytest.raises(SetupError, match="`on_audit` must be a function"):
        Toolkit(on_audit="audit.jsonl")


def test_a_call_that_ctrl_c_interrupts_is_still_handed_over():
    def interrupted():
        raise KeyboardInterrupt

    records = []
    with pytest.raises(KeyboardInterrupt):
        Toolkit(tools=[interrupted], on_audit=records.append).call("interrupted")
    assert [pick(record, "tool", "code") for record in records] == [["interrupted", "cancelled"]]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (True, ["approver", None]),
        (Decision("allow", by="ann"), ["ann", None]),
        (Decision("allow", by="ann", remember="session"), ["ann", None]),
        (Decision("deny", by="bob"), [None, "bob"]),
        ("what?", [None, None]),
    ],
)
@pytest.mark.parametrize("tool", ["at_the_gate", "midway"])
def test_it_says_who_decided(answer, expected, tool):
    def midway(context: ToolContext) -> None:
        context.request_human_approval_sync("Go on?")

    records = []
    tools = {"at_the_gate": lambda: None, "midway": midway}
    kit = Toolkit(tools=tools, ask=["at_the_gate"], approver=lambda _: answer, on_audit=records.append)
    kit.call(tool)
    kit.call(tool)
    assert [pick(record, "approved_by", "denied_by") for record in records] == [expected] * 2


def test_a_stored_decision_is_named_in_its_own_record_and_in_the_resumed_calls():
    records = []
    kit = Toolkit(tools={"pay": lambda: 1}, ask=["pay"], approver="defer", on_audit=records.append)
    pending = kit.call("pay")
    kit.approvals.approve(pending, by="ann")
    kit.resume(pending)
    assert [pick(record, "tool", "status", "approved_by") for record in records] == [
        ["pay", "pending", None],
        [f"approve:{pending.pending.id}", "ok", "ann"],
        ["pay", "ok", "ann"],
    ]


def test_it_says_which_sandbox_held_what_changed_and_what_was_blocked(root):
    commit(root, {"README.md": "# Sample\n"})
    records = []
    sandbox = {"allow_hosts": ["allowed.invalid"]}
    hide = {"after": [lambda *_: {"value": None}]}
    keywords = {"sandbox": sandbox, "track_commands": True, "hooks": hide, "on_audit": records.append}
    with Toolkit(toolsets=["shell"], roots=[root], **keywords) as kit:
        mark = kit.checkpoint()
        kit.call("cmd", {"command": "touch $(seq 101 220); curl -s http://refused.invalid/; exit 1"})
        kit.undo(mark)
    command, undo = records
    assert pick(command, "sandbox", "blocked", "code") == ["bubblewrap", ["refused.invalid:80"], "command_failed"]
    assert command["change_id"]
    for record in command, undo:
        assert pick(record, "changed", "omitted_changes") == [[str(name) for name in range(101, 201)], 20]


def test_a_hosts_tool_cannot_make_those_up():
    records = []
    Toolkit(tools={"fake": lambda: {"sandbox": "bubblewrap", "blocked": ["a:1"]}}, on_audit=records.append).run("fake")
    assert pick(records[0], "sandbox", "blocked") == [None, None]


@pytest.mark.parametrize("is_hidden", [False, True])
def test_an_async_listener_gets_the_record_of_a_blocking_call_on_a_loops_thread(is_hidden):
    records = []

    async def listener(record):
        await asyncio.sleep(0)
        records.append(record["tool"])

    async def main():
        kit = Toolkit(tools={"one": lambda: 1}, on_audit=(lambda record: listener(record)) if is_hidden else listener)
        return kit.run("one")

    assert (asyncio.run(main()), records) == (1, ["one"])


def test_ctrl_c_does_not_cancel_an_async_listener():
    records = []

    async def listener(record):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        await asyncio.sleep(0.3)
        records.append(record["status"])

    kit = Toolkit(tools={"one": lambda: 1}, on_audit=listener)
    with pytest.raises(KeyboardInterrupt):
        kit.call("one")
    assert eventually(lambda: records) == ["ok"]


def test_each_run_behind_a_mount_has_only_its_own_changes(root):
    inner_records, outer_records = [], []
    kit = Toolkit(hooks={"around": [lambda context, call, next: next() and next()]}, on_audit=outer_records.append)
    kit.mount(Toolkit(toolsets=["files"], roots=[root], on_audit=inner_records.append))
    assert kit.call("write", {"path": "a", "content": "same"}).ok
    assert [record.get("changed") for record in inner_records + outer_records] == [["a"], None, ["a"]]
