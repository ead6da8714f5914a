"""`toolhaft approvals review`."""

import os
import pty
import subprocess

import pytest
from support.builds import LAUNCHERS, NATIVE
from support.programs import run
from toolhaft import Toolkit


@pytest.fixture
def kit(root):
    with Toolkit(toolsets=["files"], roots=[root], ask=["changes"], approver="defer") as kit:
        yield kit


def write(kit, name, content="new\n"):
    return kit.call("write", {"path": name, "content": content})


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_it_shows_each_diff_and_takes_each_answer(kit, root, launcher):
    first, second, third, fourth = [write(kit, name, f"{name} line\n") for name in "abcd"]
    shown = run(LAUNCHERS[launcher], "approvals", "review", "--by", "ann", input="\nwhat\r\nA\nd\nnot b\ns\nq\n").stdout
    assert [f"+{name} line" in shown for name in "abcd"] == [True] * 4
    assert "Call 2 of 4" in shown
    assert shown.endswith("1 approved, 1 denied, 2 still waiting.\n")
    assert (kit.resume(first).ok, kit.approvals.approve(first).by) == (True, "ann")
    assert kit.resume(second).text == "Error: the approver denied `write`: not b"
    assert [approval.id for approval in kit.approvals.list()] == [third.pending.id, fourth.pending.id]
    assert os.listdir(root) == ["a"]


def test_the_end_of_the_input_decides_nothing(kit):
    assert run(NATIVE, "approvals", "review").stdout == "No call waits for approval.\n"
    write(kit, "a")
    assert run(NATIVE, "approvals", "review").stdout.endswith("0 approved, 0 denied, 1 still waiting.\n")
    assert "is for a person" in run(NATIVE, "approvals", "review", "--json", code=2).stderr


def test_it_goes_on_past_a_call_that_another_has_decided_and_takes_up_new_ones(kit):
    first = write(kit, "a")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([NATIVE, "approvals", "review"], text=True, **pipes) as review:
        while "+new" not in review.stdout.readline():
            pass
        kit.approvals.deny(first)
        second = write(kit, "b")
        _, errors = review.communicate("a\na\n", timeout=60)
    assert (review.returncode, "has already been denied" in errors) == (1, True)
    assert kit.resume(second).ok


def test_a_terminal_gets_colours_and_none_of_the_models_escapes(kit, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    write(kit, "a", "\x1b[2Jhidden\n")
    ours, theirs = pty.openpty()
    subprocess.run([NATIVE, "approvals", "review"], input=b"q\n", stdout=theirs, check=True, timeout=60)
    shown = b""
    while b"still waiting" not in shown:
        shown += os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    assert b"\x1b[32m    +\\u{1b}[2Jhidden\x1b[0m" in shown
    assert b"\x1b[2J" not in shown
