"""The example agent, on the real SDK, against a stand-in for the provider."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest
from stand_in import anthropic_reply
from support.builds import REPOSITORY
from support.processes import eventually, marked, new_marker
from support.programs import run

EXAMPLE = REPOSITORY / "examples/coding_agent.py"
COMMAND = [sys.executable, EXAMPLE, "Fix the greeting"]
PROMPT = "what to do instead: "
EDIT = ("edit", {"path": "greet.txt", "old_string": "helo", "new_string": "hello"})


@pytest.fixture(autouse=True)
def project(root, provider, monkeypatch):
    (root / "greet.txt").write_text("helo\n")
    monkeypatch.chdir(root)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "stand-in")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)


def script(provider, *calls):
    turns = [anthropic_reply("Working.", [(f"toolu_{number}", *call)]) for number, call in enumerate(calls)]
    provider.replies += [*turns, anthropic_reply("All done.")]


def results(provider):
    return [request["messages"][-1]["content"][0] for request in provider.requests[1:]]


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process = descriptor, process

    def until(self, text):
        shown = b""
        while not shown.endswith(text.encode()):
            try:
                shown += os.read(self.descriptor, 1)
            except OSError:
                pytest.fail(f"the agent ended before {text!r}:\n{shown.decode()}")
        return shown.decode()

    def type(self, line):
        os.write(self.descriptor, f"{line}\n".encode())


@contextlib.contextmanager
def on_a_terminal():
    ours, theirs = os.openpty()
    process = subprocess.Popen(
        COMMAND,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    try:
        yield Terminal(ours, process)
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def test_it_is_under_a_hundred_lines():
    assert len(EXAMPLE.read_text().splitlines()) < 100


def test_it_shows_the_diff_and_the_command_and_then_live_output(provider, root):
    command = "cat greet.txt; until [ -e seen ]; do sleep 0.05; done"
    script(provider, ("read", {"path": "greet.txt"}), EDIT, ("cmd", {"command": command, "timeout": 0}))
    with on_a_terminal() as terminal:
        assert "-helo\r\n+hello" in terminal.until(PROMPT)
        assert (root / "greet.txt").read_text() == "helo\n"
        terminal.type("y")
        assert command in terminal.until(PROMPT)
        terminal.type("y")
        # The command cannot end until its output has been seen.
        terminal.until("hello")
        (root / "seen").touch()
        terminal.until("All done.")
        assert terminal.process.wait() == 0
    assert provider.requests[0]["messages"] == [{"role": "user", "content": "Fix the greeting"}]
    assert [result["is_error"] for result in results(provider)] == [False] * 3
    assert "hello" in results(provider)[2]["content"]


def test_a_refusal_and_the_end_of_input_change_nothing(provider, root):
    script(provider, EDIT, ("bash", {"command": "rm greet.txt"}))
    assert "All done." in run(*COMMAND, input="Leave that file alone\n").stdout
    assert (root / "greet.txt").read_text() == "helo\n"
    edit, command = results(provider)
    assert edit["is_error"] and "Leave that file alone" in edit["content"] and command["is_error"]


def test_always_is_asked_once(provider, root):
    script(provider, *(("write", {"path": name, "content": name}) for name in "ab"))
    assert run(*COMMAND, input="a\n").stdout.count(PROMPT) == 1
    assert (root / "b").read_text() == "b"


def test_a_command_cannot_redraw_its_own_prompt(provider):
    script(provider, ("cmd", {"command": "rm greet.txt #\x1b[2K\rls"}))
    shown = run(*COMMAND, input="n\n").stdout
    assert "rm greet.txt" in shown and "\x1b" not in shown


def test_ctrl_c_ends_the_agent_and_its_command(provider):
    marker = new_marker()
    script(provider, ("cmd", {"command": f"sleep {marker}", "timeout": 0}))
    with on_a_terminal() as terminal:
        terminal.until(PROMPT)
        terminal.type("y")
        eventually(lambda: marked(marker))
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.process.wait() == 130
    assert not marked(marker)


def test_a_call_that_was_cut_off_does_not_run(provider, root):
    provider.replies.append(anthropic_reply("Working.", [("toolu_0", *EDIT)], "max_tokens"))
    assert "max_tokens" in run(*COMMAND, input="y\n", code=1).stderr
    assert (root / "greet.txt").read_text() == "helo\n"


def test_it_says_why_it_cannot_go_on(provider):
    assert "ANTHROPIC_API_KEY" in run(*COMMAND, env={"ANTHROPIC_API_KEY": ""}, code=1).stderr
    assert not provider.requests
    assert run(*COMMAND, code=1).stderr.startswith("The provider failed: ")
