"""The host's limits on commands, and its view of every caller's jobs."""

import json
import sys

import pytest
from support.interfaces import open_interface
from support.machine import backends_that_close_sockets
from support.processes import eventually, marked, new_marker

SANDBOXES = ["bubblewrap", "landlock", "off"]


def hog(megabytes):
    return f"{sys.executable} -S -c 'import time; held = b\"x\" * ({megabytes} << 20); time.sleep(20)'"


@pytest.fixture(params=SANDBOXES)
def kit_with(request, make_kit):
    if request.param != "off":
        request.getfixturevalue(request.param)
    chosen = {"mode": "off"} if request.param == "off" else {"backend": request.param}
    return lambda **sandbox: make_kit(sandbox=chosen | sandbox)


@pytest.mark.keeper
@pytest.mark.parametrize(
    "command", [hog(300), f"{hog(300)}; echo fine", f"for n in 1 2 3 4; do (setsid {hog(30)} &); done; sleep 20"]
)
def test_memory_is_limited_for_the_whole_tree(kit_with, command):
    kit = kit_with(memory_mb=80)
    outcome = kit.call("bash", {"command": command})
    assert (outcome.error.code, outcome.value["status"]) == ("command_failed", "killed")
    assert outcome.value["limit"] == "sandbox.memory_mb" and "80 MB (sandbox.memory_mb)" in outcome.text
    assert kit.jobs() == []


@pytest.mark.keeper
def test_ordinary_work_within_the_limits_is_left_alone(kit_with):
    shared = 'import os, time; held = b"x" * (50 << 20); os.fork(); os.fork(); time.sleep(0.2)'
    work = f"{sys.executable} -S -c '{shared}'; node -e 1; for n in $(seq 100); do /bin/true; done"
    assert "limit" not in kit_with(memory_mb=150, processes=30).run("bash", command=work)


@pytest.mark.keeper
@pytest.mark.parametrize(
    ("kit_with", "others"),
    [(name, {}) for name in SANDBOXES] + [(name, {"sockets": []}) for name in backends_that_close_sockets()],
    indirect=["kit_with"],
)
def test_processes_are_limited_for_the_whole_tree(kit_with, others):
    marker = new_marker()
    kit = kit_with(processes=8, **others)
    outcome = kit.call("bash", {"command": f"for n in $(seq 12); do (sleep {marker} &); done; sleep 20"})
    assert (outcome.value["status"], outcome.value["limit"]) == ("killed", "sandbox.processes")
    assert not marked(marker)


@pytest.mark.parametrize("arguments", [{}, {"kill_after": 0}, {"kill_after": 100, "timeout": 0}])
def test_no_argument_lifts_the_time_limit(make_kit, arguments):
    outcome = make_kit(limits={"command_seconds": 0.2}).call("bash", {"command": "sleep 20", **arguments})
    assert (outcome.error.code, outcome.value["limit"]) == ("timeout", "limits.command_seconds")
    assert "0.2 s (limits.command_seconds)" in outcome.text


def test_the_time_limit_covers_what_a_command_leaves_behind(make_kit):
    kit = make_kit(limits={"command_seconds": 1})
    marker = new_marker()
    job = kit.run("bash", command=f"sleep {marker} > /dev/null 2>&1 &")["id"]
    eventually(lambda: not kit.jobs())
    ended = kit.call("ps", {"id": job})
    assert not marked(marker) and ended.value["status"] == "timed_out" and "limits.command_seconds" in ended.text
    own = kit.call("bash", {"command": "sleep 20", "kill_after": 0.1})
    assert "kill_after" in own.text and "limit" not in own.value


def test_the_storage_tools_name_the_limit_too(make_kit, root):
    kit = make_kit(toolsets=["storage"], locations=lambda ctx: {"sandbox": str(root)}, limits={"command_seconds": 0.2})
    outcome = kit.call("execute_command", {"command": "sleep 20"})
    assert (outcome.error.code, outcome.value["limit"]) == ("timeout", "limits.command_seconds")


def test_a_launcher_that_cannot_keep_a_limit_runs_nothing(make_kit, monkeypatch):
    monkeypatch.setenv("TOOLHAFT_LAUNCHER", "posix")
    refused = make_kit(sandbox={"memory_mb": 100}).call("bash", {"command": "true"})
    assert refused.error.code == "denied" and "sandbox.memory_mb" in refused.text


def test_the_host_lists_and_ends_every_callers_jobs(make_kit, root):
    log = root.parent / "audit"
    kit = make_kit(audit_log=log)
    views = [kit.bind(user_id=name, session_id="s") for name in "ab"]
    markers = [new_marker() for _ in views]
    ids = [
        view.run("bash", command=f"sleep {mark}", timeout=0.05)["id"] for view, mark in zip(views, markers, strict=True)
    ]
    eventually(lambda: all(map(marked, markers)))
    kit.run("bash", command="true")
    assert [(job["id"], job["user_id"], job["session_id"], job["command"]) for job in kit.jobs()] == [
        (ids[0], "a", "s", f"sleep {markers[0]}"),
        (ids[1], "b", "s", f"sleep {markers[1]}"),
    ]
    assert [job["id"] for job in views[1].jobs()] == ids[1:]
    assert views[1].kill_job(ids[0]).error.code == "not_found"
    assert views[0].bind(principal=[]).kill_job(ids[0]).error.code == "denied"
    assert kit.kill_job(ids[0]).ok and not marked(markers[0]) and marked(markers[1])
    assert views[0].run("ps", id=ids[0])["status"] == "killed"
    assert (f"kill:{ids[0]}", "ok") in [(line["tool"], line["status"]) for line in map(json.loads, log.open())]


def test_the_c_interface_lists_and_ends_jobs_and_narrows_callers(root):
    (root / "a").mkdir()
    with open_interface("c", {"toolsets": ["files", "shell"], "roots": [str(root)]}) as kit:

        def perform(op, **fields):
            return kit.send({"op": op, **fields}).result(30)

        narrowed = perform("caller", callers=[{"user_id": "u", "roots": ["a"]}])["value"]
        assert narrowed == {"user_id": "u", "roots": [str(root / "a")]}
        assert perform("call", tool="tree", arguments={"path": ".."}, callers=[narrowed])["error"]["code"] == "denied"
        perform("call", tool="cmd", arguments={"command": "sleep 100", "timeout": 0.05}, callers=[{"user_id": "u"}])
        [job] = perform("jobs")["value"]
        assert (job["user_id"], perform("kill_job", id=job["id"])["status"]) == ("u", "ok")
        assert perform("jobs")["value"] == []
