"""A command's output as it comes: to `on_event`, and as MCP progress."""

import asyncio
import itertools
import json
import subprocess
import threading
import time

import pytest
from shell_jobs import after_file, background, numbers
from support.builds import REPOSITORY
from support.interfaces import HOST_SERVERS, outcome_of
from support.processes import eventually

CALLERS = {
    "call": lambda kit, arguments: kit.call("cmd", arguments),
    "acall": lambda kit, arguments: asyncio.run(kit.acall("cmd", arguments)),
}
each_caller = pytest.mark.parametrize("call", CALLERS.values(), ids=CALLERS)


def text_of(events, stream="stdout"):
    return "".join(event.text for event in events if event.stream == stream)


@each_caller
def test_output_is_heard_while_the_command_runs(make_kit, root, call):
    events = []

    def listen(event):
        events.append(event)
        if text_of(events) == "green\nReady? ":
            (root / "go").touch()

    command = f"printf '\\033[32mgreen\\033[m\\nReady? '; {after_file('go')}; echo yes; printf warned >&2"
    value = call(make_kit(on_event=listen), {"command": command}).value
    assert value["status"] == "succeeded"
    assert (text_of(events), text_of(events, "stderr")) == ("green\nReady? yes\n", "warned")
    assert {(event.type, event.job_id) for event in events} == {("output", value["id"])}


@each_caller
def test_output_is_still_heard_from_the_background(make_kit, root, call):
    events = []
    kit = make_kit(on_event=events.append)
    command = [after_file("go"), f"echo second; ({after_file('again')}; echo child) &"]
    assert call(kit, {"command": command, "timeout": 0.01}).value["status"] == "running"
    (root / "go").touch()
    eventually(lambda: text_of(events) == "second\n")
    (root / "again").touch()
    eventually(lambda: text_of(events) == "second\nchild\n")


def test_a_stuck_listener_does_not_stall_the_job_and_is_told_what_it_missed(make_kit, root):
    events, released = [], threading.Event()
    kit = make_kit(on_event=lambda event: (released.wait(60), events.append(event)), announce_jobs=True)
    job = background(kit, f"{after_file('go')}; seq 1000000")
    (root / "go").touch()
    status = kit.run("ps", id=job, wait=30)["status"]
    released.set()
    assert status == "succeeded"
    eventually(lambda: events and events[-1].type == "job_ended")
    assert events[-2].text.endswith("1000000\n")
    written, position = numbers(1_000_000), 0
    for event in events:
        position += event.omitted_bytes
        assert written.startswith(event.text, position)
        position += len(event.text)
    assert len(text_of(events)) < position == len(written)


@each_caller
def test_a_flood_goes_to_the_background_although_the_listener_is_slow(make_kit, call):
    kit = make_kit(on_event=lambda _: time.sleep(0.05))
    assert call(kit, {"command": "yes", "timeout": 0.2, "kill_after": 8}).value["status"] == "running"


def test_a_flood_to_a_slow_listener_leaves_the_event_loop_free(make_kit):
    heard = []
    kit = make_kit(on_event=lambda event: (heard.append(event), time.sleep(0.05)))

    async def look_meanwhile():
        call = asyncio.create_task(kit.acall("cmd", {"command": "yes", "timeout": 0, "kill_after": 8}))
        while len(heard) < 6 and not call.done():
            await asyncio.sleep(0.01)
        [job] = (await kit.arun("ps"))["jobs"]
        await kit.arun("ps", kill=job["id"])
        return (await call).value["status"]

    assert asyncio.run(look_meanwhile()) == "killed"


def test_a_flood_to_a_slow_listener_leaves_nodes_event_loop_free(settings):
    program = f"""
        import {{ Toolkit }} from "toolhaft";
        const onEvent = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);
        const kit = new Toolkit({{ ...{json.dumps(settings())}, onEvent }});
        const signal = AbortSignal.timeout(300);
        console.log((await kit.call("cmd", {{ command: "yes", kill_after: 8 }}, {{ signal }})).value.status);
    """
    command = ["node", "--input-type=module", "-e", program]
    assert subprocess.check_output(command, cwd=REPOSITORY, text=True, timeout=60) == "killed\n"


def test_a_listener_that_raises_does_not_fail_the_call(make_kit, caplog):
    assert make_kit(on_event=lambda _: 1 / 0).run("cmd", command="echo fine")["stdout"] == "fine\n"
    assert "ZeroDivisionError" in caplog.text


def with_progress(interface, **arguments):
    params = {"name": "cmd", "arguments": arguments, "_meta": {"progressToken": "watch"}}
    return interface.send({"method": "tools/call", "params": params})


def progress(interface):
    return [message["params"] for message in interface.unasked if message["method"] == "notifications/progress"]


@pytest.mark.parametrize("server", ["mcp", *HOST_SERVERS])
def test_an_mcp_client_gets_output_as_rising_progress(make_interface, root, server):
    interface = make_interface(server)
    reply = with_progress(interface, command=f"echo first; {after_file('go')}; seq 20000")
    eventually(lambda: progress(interface))
    (root / "go").touch()
    assert outcome_of(reply.result(30))["value"]["status"] == "succeeded"
    notes = progress(interface)
    assert "".join(note["message"] for note in notes) == "first\n" + numbers(20_000)
    assert all(earlier["progress"] < later["progress"] for earlier, later in itertools.pairwise(notes))
    assert {note["progressToken"] for note in notes} == {"watch"}


def test_mcp_progress_is_sent_only_when_asked_for_and_before_the_reply(make_interface, root):
    interface = make_interface("mcp")
    interface.call("cmd", {"command": "echo unasked"})
    job = outcome_of(with_progress(interface, command=f"{after_file('go')}; echo late", timeout=0.01).result(30))[
        "value"
    ]
    (root / "go").touch()
    assert interface.call("ps", {"id": job["id"], "wait": 20})["value"]["stdout"] == "late\n"
    assert interface.unasked == []


def test_a_flood_of_mcp_progress_does_not_hold_up_the_reply(make_interface):
    reply = with_progress(make_interface("mcp"), command="yes", timeout=0.2, kill_after=20)
    assert outcome_of(reply.result(30))["value"]["status"] == "running"
