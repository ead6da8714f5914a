"""A mounted child ends with its host, and belongs to the process that started it."""

import gc
import json
import subprocess
import sys

import pytest
from support.machine import has_keeper
from support.processes import eventually, marked, new_marker
from support.programs import run
from toolhaft import SetupError, Toolkit

HOST = """
import json, os, sys
from toolhaft import Toolkit
kit = Toolkit(mcp_servers={"raw": json.loads(input())})
"""


@pytest.fixture
def marker():
    return new_marker()


@pytest.fixture
def stubborn(start_raw, marker):
    """It outlives its input, and ignores SIGTERM."""
    return start_raw("stdio", "stubborn", marker).entry


def test_close_returns_once_the_whole_tree_is_gone(mount, stubborn, marker):
    kit = mount(stubborn)
    kit.run("spawn", marker=marker)
    assert len(marked(marker)) >= 2
    kit.close()
    assert not marked(marker)


def test_dropping_the_kit_ends_the_tree(stubborn, marker):
    kit = Toolkit(mcp_servers={"raw": stubborn})
    kit.run("raw_spawn", marker=marker)
    del kit
    gc.collect()
    eventually(lambda: not marked(marker))


def test_a_start_that_fails_leaves_no_other_server_behind(stubborn, marker):
    with pytest.raises(SetupError, match=r"mcp_servers\.second"):
        Toolkit(mcp_servers={"first": stubborn, "second": {"command": "false"}, "third": stubborn})
    eventually(lambda: not marked(marker))


@pytest.mark.parametrize("ending", ["pass", "os._exit(0)", "os.kill(os.getpid(), 9)"])
def test_the_tree_ends_however_the_host_does(stubborn, marker, ending):
    program = f"{HOST}kit.run('raw_spawn', marker=input()); print('spawned', flush=True); {ending}"
    given = f"{json.dumps(stubborn)}\n{marker}\n"
    ended = subprocess.run([sys.executable, "-c", program], input=given, capture_output=True, text=True, timeout=60)
    assert (ended.stdout, ended.stderr) == ("spawned\n", "")
    eventually(lambda: not marked(marker))


def test_what_a_dead_server_left_behind_is_ended(mount, stubborn, marker):
    kit = mount(stubborn)
    kit.run("spawn", marker=marker)
    assert "exit code 7" in kit.call("die").text
    # The process has a session of its own, and has lost its parent.
    assert not marked(marker) or not has_keeper()


def test_a_forked_host_connects_for_itself_and_leaves_its_parents_server_alone(raw):
    program = f"""{HOST}
first = kit.run("raw_about")["pid"]
if os.fork() == 0:
    assert kit.call("raw_about").ok
    kit.close()
    sys.exit(0)
assert os.wait()[1] == 0
assert kit.run("raw_about")["pid"] == first
"""
    run(sys.executable, "-c", program, input=json.dumps(raw.entry))
    assert len(raw.heard("initialize")) == 2
