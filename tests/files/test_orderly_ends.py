"""However a host stops a change in an orderly way, it is whole or absent, and its outcome says which."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from file_calls import replacing
from support.builds import LAUNCHERS, REPOSITORY, c_program
from support.files import put
from support.interfaces import HOST_SERVERS, INTERFACES, open_interface
from toolhaft import Toolkit

NAMES = [f"{number:03}" for number in range(400)]
PATCH = {"patch": replacing(*((name, "before", "after") for name in NAMES))}


@pytest.fixture(autouse=True)
def files(root):
    put(root, dict.fromkeys(NAMES, "before\n"))


def wait_for(path, text):
    """Spins, since the change must still be running when this returns."""
    deadline = time.monotonic() + 30
    while path.read_text() != text:
        assert time.monotonic() < deadline


def wait_for_the_patch(root):
    wait_for(root / NAMES[0], "after\n")


def has_landed(root):
    """Fails unless all of the files are alike, and nothing else is left."""
    assert sorted(path.name for path in root.iterdir()) == NAMES
    [content] = {path.read_text() for path in root.iterdir()}
    return content == "after\n"


def open_on(root, name, **settings):
    file = root.parent / "settings.json"
    file.write_text(json.dumps({"toolsets": ["files"], "roots": [str(root)], **settings}))
    return open_interface(name, file)


@contextlib.contextmanager
def running(*command, stdin=b"", **options):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        try:
            process.stdin.write(stdin)
            process.stdin.close()
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("name", INTERFACES + HOST_SERVERS)
def test_sigterm_ends_any_host_only_once_its_patch_is_whole_or_absent(root, name):
    with open_on(root, name) as interface:
        interface.start("patch", PATCH)
        wait_for_the_patch(root)
        assert interface.stop("term") == -signal.SIGTERM
    has_landed(root)


@pytest.mark.parametrize("attempt", range(8))
def test_a_host_that_exits_as_soon_as_its_patch_stops_still_ends_by_the_signal(root, attempt):
    """The C host closes its kit and exits when a signal interrupts its `poll`."""
    with open_on(root, "c") as interface:
        # On one processor, the thread that waits for the patch often runs before the patch's own thread can go on.
        os.sched_setaffinity(interface.process.pid, [min(os.sched_getaffinity(0))])
        interface.start("patch", PATCH)
        wait_for_the_patch(root)
        assert interface.stop("term") == -signal.SIGTERM


@pytest.mark.parametrize("name", INTERFACES + HOST_SERVERS)
def test_the_end_of_any_hosts_input_leaves_its_patch_whole_or_absent(root, name):
    with open_on(root, name) as interface:
        interface.start("patch", PATCH)
        wait_for_the_patch(root)
        assert interface.stop("close") == 0
    has_landed(root)


@pytest.mark.parametrize("launcher", LAUNCHERS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_to_the_command_leaves_its_patch_whole_or_absent(root, launcher, number):
    command = ["env", "--default-signal", LAUNCHERS[launcher], "call", "--root", root, "patch", "-"]
    with running(*command, stdin=json.dumps(PATCH).encode()) as process:
        wait_for_the_patch(root)
        process.send_signal(number)
        code = process.wait(30)
    assert code in ((0, -number) if has_landed(root) else (-number,))


def test_sigterm_leaves_an_undo_whole_or_absent_and_it_can_still_be_made(kit, root):
    kit.run("patch", **PATCH)
    with running(LAUNCHERS["native"], "call", "--root", root, "undo") as process:
        wait_for(root / NAMES[-1], "before\n")
        process.terminate()
        process.wait(30)
    if has_landed(root):
        kit.run("undo")
    assert not has_landed(root)


PYTHON = """
import json, os, signal, sys, threading
from toolhaft import Toolkit
kit, patch = Toolkit(toolsets=["files"], roots=["."]), json.load(sys.stdin)
def in_the_middle_of_a_patch():
    threading.Thread(target=kit.call, args=("patch", patch), daemon=True).start()
    while open("000").read() != "after\\n":
        pass
"""
NODE = f"""
const {{ readFileSync }} = require("node:fs");
const {{ Toolkit }} = require({json.dumps(str(REPOSITORY / "node_modules/toolhaft"))});
new Toolkit({{ toolsets: ["files"], roots: ["."] }}).call("patch", readFileSync(0, "utf8"));
setInterval(() => readFileSync("000", "utf8") === "after\\n" && process.exit(0), 1);
"""
EXITS = {
    "python": lambda: [sys.executable, "-c", PYTHON + "in_the_middle_of_a_patch()"],
    "python interrupted": lambda: [
        sys.executable,
        "-c",
        PYTHON + "in_the_middle_of_a_patch()\nraise KeyboardInterrupt",
    ],
    "node": lambda: ["node", "-e", NODE],
    "c": lambda: [c_program("tests/files/exiting_host.c")],
}


def run_host(command, root):
    return subprocess.run(command, cwd=root, input=json.dumps(PATCH), capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("host", EXITS)
def test_a_host_that_exits_without_closing_leaves_its_patch_whole_or_absent(root, host):
    ended = run_host(EXITS[host](), root)
    assert ended.returncode == (-signal.SIGINT if "interrupted" in host else 0), ended.stderr
    if host == "c":
        (root / "written-at-exit").unlink()
    has_landed(root)


def test_keyboard_interrupt_is_raised_only_once_the_patch_is_whole_or_absent(root):
    code = """
def interrupt():
    while open("000").read() != "after\\n":
        pass
    os.kill(os.getpid(), signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt).start()
try:
    kit.call("patch", patch)
    threading.Event().wait()
except KeyboardInterrupt:
    os._exit(0)
"""
    assert run_host([sys.executable, "-c", PYTHON + code], root).returncode == 0
    has_landed(root)


def test_a_hosts_own_signal_actions_stay_whether_set_before_or_during_a_patch(root):
    code = """
def caught():
    return [line for line in open("/proc/self/status") if line.startswith(("SigCgt", "SigIgn"))]
heard = []
signal.signal(signal.SIGHUP, lambda *_: heard.append("HUP"))
signal.signal(signal.SIGTERM, lambda *_: None)
signal.signal(signal.SIGINT, signal.SIG_DFL)
kit.run("tree")
wanted = caught()
signal.signal(signal.SIGTERM, signal.SIG_DFL)
in_the_middle_of_a_patch()
signal.raise_signal(signal.SIGHUP)
signal.signal(signal.SIGTERM, lambda *_: heard.append("TERM"))
kit.run("write", path="000", content="after\\n")
signal.raise_signal(signal.SIGTERM)
print(heard, caught() == wanted)
"""
    ended = run_host([sys.executable, "-c", PYTHON + code], root)
    assert ended.stdout == "['HUP', 'TERM'] True\n", ended.stderr
    assert has_landed(root)


def mounting(kit):
    outer = Toolkit()
    outer.mount(kit)
    return outer


@pytest.mark.parametrize("way", [lambda kit: kit, mounting], ids=["own", "mounted"])
def test_close_waits_for_a_patch_whose_outcome_says_whether_it_landed(kit, root, way):
    outcomes, caller = [], way(kit)
    thread = threading.Thread(target=lambda: outcomes.append(caller.call("patch", PATCH)))
    thread.start()
    wait_for_the_patch(root)
    kit.close()
    landed = has_landed(root)
    thread.join()
    assert outcomes[0].ok == landed
    assert landed or (outcomes[0].error.code == "cancelled" and "Nothing was changed" in outcomes[0].text)


def test_stopping_an_http_server_waits_for_its_clients_patch(kit, root):
    server = kit.serve(transport="http", port=0, wait=False)
    with running(LAUNCHERS["native"], "call", "--url", server.url, "patch", "-", stdin=json.dumps(PATCH).encode()):
        wait_for_the_patch(root)
        server.close()
        has_landed(root)


@pytest.mark.parametrize("tool", ["patch", "nested"])
def test_a_cancelled_task_ends_only_once_its_patch_is_whole_or_absent(kit, root, tool):
    @kit.tool
    async def nested(patch: str) -> None:
        await kit.arun("patch", patch=patch)

    async def cancel():
        task = asyncio.ensure_future(kit.acall(tool, PATCH))
        await asyncio.to_thread(wait_for_the_patch, root)
        task.cancel()
        await asyncio.wait([task])
        has_landed(root)

    asyncio.run(cancel())


def test_a_time_limit_that_passes_in_a_patch_is_reported_only_if_nothing_changed(root):
    with open_on(root, "mcp", limits={"call_timeout": 2}) as interface:
        outcome = interface.start("patch", PATCH)
        while (root / NAMES[0]).read_text() == "before\n" and not interface.replies[-1].done():
            pass
        # The pause stands in for a slow disk.
        interface.process.send_signal(signal.SIGSTOP)
        time.sleep(2)
        interface.process.send_signal(signal.SIGCONT)
        assert (outcome(30)["status"] == "ok") == has_landed(root)


def test_a_tool_that_is_stopped_after_a_change_of_its_own_landed_says_so(kit, root):
    @kit.tool
    def save_and_close() -> None:
        kit.run("write", path=NAMES[0], content="saved")
        kit.close()

    outcome = kit.call("save_and_close", {})
    assert outcome.error.code == "cancelled"
    assert "had already changed files" in outcome.text


@pytest.mark.parametrize("is_linked", [False, True], ids=["plain", "hard link"])
def test_a_patch_that_is_taken_back_keeps_what_another_program_saved_meanwhile(kit, root, is_linked):
    if is_linked:
        (root.parent / "twin").hardlink_to(root / NAMES[0])
    outcomes = []
    thread = threading.Thread(target=lambda: outcomes.append(kit.call("patch", PATCH)))
    thread.start()
    wait_for(root / NAMES[1], "after\n")
    (root / NAMES[0]).write_text("mine")
    kit.close()
    thread.join()
    assert (root / NAMES[0]).read_text() == "mine"
    assert outcomes[0].ok or (outcomes[0].error.code == "failed" and "some files did change" in outcomes[0].text)
