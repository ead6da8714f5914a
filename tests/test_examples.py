"""Each interface's example does the main job on a real repository, and leaves it as it was."""

import json
import os
import signal
import subprocess
import sys

import pytest
from support.builds import DIST, REPOSITORY, c_program
from support.files import put, snapshot
from support.processes import eventually, marked, new_marker
from support.programs import commit, run

EXAMPLES = {
    "python": lambda: [sys.executable, REPOSITORY / "examples/edit_readme.py"],
    "node": lambda: ["node", REPOSITORY / "examples/edit_readme.mjs"],
    "c": lambda: [c_program("examples/edit_readme.c", static=True)],
    "cpp": lambda: [c_program("examples/edit_readme.cpp", flags=["-fsanitize=address"])],
    "mcp": lambda: [sys.executable, REPOSITORY / "examples/mcp_client.py"],
}


@pytest.fixture(params=EXAMPLES)
def interface_name(request):
    return request.param


def run_example(interface_name, repository, code=0):
    before = snapshot(repository, skip=[".git"])
    ended = run(*EXAMPLES[interface_name](), repository, code=code, env={"PATH": f"{DIST}:{os.environ['PATH']}"})
    assert snapshot(repository, skip=[".git"]) == before
    return ended


def test_an_example_sees_its_edit_in_a_clone_of_this_project(interface_name, root):
    run("git", "clone", REPOSITORY, root)
    if not (root / "README.md").exists():
        commit(root, {"README.md": "# Toolhaft\n"})
    printed = run_example(interface_name, root).stdout
    assert "+[reviewed] " + (root / "README.md").read_text()[:5] in printed
    assert "git saw exactly the edit to README.md" in printed
    assert run("git", "status", "--porcelain", cwd=root).stdout == ""


def test_an_example_copes_with_an_awkward_readme(interface_name, root):
    text = '\ufeff\r\n=====\r\n"Café" \\ 100%s\r\n=====\r\nno final newline'
    commit(root, {"readme.rst": text})
    assert "git saw exactly the edit to readme.rst" in run_example(interface_name, root).stdout


@pytest.mark.parametrize(("changes", "complaint"), [({}, "no README"), ({"notes": "mine\n"}, "changes of its own")])
def test_an_example_says_why_it_cannot_start(interface_name, root, changes, complaint):
    commit(root, {"notes": "old\n"})
    put(root, changes)
    assert complaint in run_example(interface_name, root, code=1).stderr


def test_the_poll_loop_runs_calls_side_by_side_until_ctrl_c(root):
    marker = new_marker()
    arguments = {"command": f"echo up; sleep {marker}", "timeout": 0}
    operations = [
        {"op": "call", "tool": "cmd", "arguments": arguments, "events": True},
        {"op": "call", "tool": "clock"},
    ]
    command = [c_program("examples/poll_loop.c", flags=["-fsanitize=address"]), *map(json.dumps, operations)]
    seen = {}
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stdout:
                request = json.loads(line[2:])
                seen[line[0], request["op"]] = request
                if {("1", "output"), ("2", "end")} <= set(seen) and ("1", "done") not in seen:
                    process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()
    assert seen["1", "output"]["text"].startswith("up")
    assert seen["1", "done"]["outcome"]["error"]["code"] == "cancelled"
    assert seen["2", "done"]["outcome"]["value"] > 0
    eventually(lambda: not marked(marker))
