"""A kill or a full disk at any point loses nothing that a tracked command has replaced."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.builds import NATIVE
from support.files import put, snapshot
from support.machine import require_backend
from support.processes import eventually, marked, new_marker
from support.programs import run
from tracked import Job, listed, state_folder, tracking, undo

needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
needs_root = pytest.mark.skipif(os.geteuid() != 0 or sys.platform != "linux", reason="mounts a file system")

GIVEN = {
    "a": "one\n",
    "linked": "two\n",
    "twin": {"hardlink": "linked"},
    "large": "x" * 300_000,
    "d/run": {"text": "x", "mode": "751"},
    "d/link": {"symlink": "run"},
    "turns": "file",
}
COMMAND = "echo 1 > a; echo 2 >> linked; rm -r large d turns; mkdir turns; echo in > turns/f; ln -s a new"
CALL = [NATIVE, "call", "--toolsets=files,shell", "--track-commands", "--sandbox=off"]


def after_each_fault(folder, system_calls, fault, prepare, tool):
    """Yields a root with its mark and its first tree, after each way in which `fault` can strike a call of `tool`."""
    strikes = 0
    for system_call in system_calls:
        for use in itertools.count(1):
            root = folder / f"{system_call.lstrip('?')}-{use}"
            put(root, GIVEN)
            original = snapshot(root)
            with tracking(root) as kit:
                mark = kit.checkpoint()
                prepare(kit)
            # The command's own processes are let go, so that only the host is struck.
            trace = root.with_suffix(".trace")
            strace = ["strace", "-f", "-b", "execve", "-o", trace, f"-etrace={system_call}"]
            strace.append(f"-einject={system_call}:{fault}:when={use}")
            ended = subprocess.run([*strace, *CALL, *tool], cwd=root, capture_output=True)
            if ended.returncode != -9 and "INJECTED" not in trace.read_text():
                break
            strikes += 1
            yield root, mark, original
    assert strikes > 5


@needs_strace
@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
def test_a_fault_anywhere_in_a_tracked_call_leaves_it_undoable(tmp_path, fault):
    system_calls = ["pwrite64", "?rename", "?renameat", "linkat", "?unlink", "?mkdir", "write"]
    if fault != "signal=KILL":
        # The event loop wakes itself by writing too, and a full disk does not stop that.
        system_calls.remove("write")
    tool = ["cmd", json.dumps({"command": COMMAND})]
    for root, mark, original in after_each_fault(tmp_path, system_calls, fault, lambda kit: None, tool):
        with tracking(root) as kit:
            undo(kit, mark)
        assert snapshot(root) == original, root.name


@needs_strace
def test_a_killed_undo_of_a_command_can_be_run_again(tmp_path):
    system_calls = ["?rename", "renameat", "renameat2", "pwrite64", "ftruncate", "mkdirat", "symlinkat", "fchmod"]

    def prepare(kit):
        kit.run("cmd", command=COMMAND)

    for root, mark, original in after_each_fault(tmp_path, system_calls, "signal=KILL", prepare, ["undo"]):
        with tracking(root) as kit:
            undo(kit, mark)
        assert snapshot(root) == original, root.name


BESIDE_A_JOB = """
import sys
from toolhaft import Toolkit
kit = Toolkit(toolsets=["files", "shell"], roots=["."], track_commands=True, sandbox={"mode": "off"})
if sys.argv[1] == "its own":
    kit.run("cmd", command="sleep 60", timeout=0.01)
exec(sys.argv[2])
"""
# strace counts for each thread, and each call may get another thread. So only one call runs under it.
CALLS = [
    'kit.run("delete", path="d/run")',
    'kit.run("write", path="linked", content="2")',
    'kit.run("patch", patch="*** Begin Patch\\n*** Update File: a\\n*** Move to: b\\n-one\\n+1\\n*** End Patch")',
    "kit.undo(to=sys.argv[3])",
]


@needs_strace
@pytest.mark.parametrize("whose", ["its own", "another kit's"])
def test_an_edit_or_an_undo_that_is_killed_beside_a_job_is_not_taken_for_that_jobs_work(tmp_path, whose):
    kills = 0
    for number, call in enumerate(CALLS):
        for use in itertools.count(1):
            root = tmp_path.resolve() / f"{number}-{use}"
            put(root, GIVEN)
            original = snapshot(root)
            with tracking(root) as kit:
                mark = tracking(root).checkpoint()
                if whose != "its own":
                    kit.run("cmd", command="sleep 60", timeout=0.01)
                for earlier in CALLS[:number]:
                    exec(earlier, {"kit": kit})
                strace = ["strace", "-f", "-b", "execve", "-o", os.devnull, "-etrace=renameat2"]
                strace.append(f"-einject=renameat2:signal=KILL:when={use}")
                ended = subprocess.run([*strace, sys.executable, "-c", BESIDE_A_JOB, whose, call, mark], cwd=root)
            with tracking(root) as kit:
                undo(kit, mark)
            assert snapshot(root) == original, (call, use)
            if ended.returncode == 0:
                break
            assert ended.returncode == -9
            kills += 1
    assert kills >= 4


HOST = """
import sys
from toolhaft import Toolkit
kit = Toolkit(toolsets=["files", "shell"], roots=["."], track_commands=True)
kit.run("cmd", command=sys.argv[1], timeout=0.1)
input()
kit.run("write", path="edited", content="text")
print(flush=True)
input()
"""


@pytest.fixture
def killed_host(root):
    """A host has been killed during a command, and after an edit. Gives a mark and the tree from before."""
    put(root, GIVEN)
    before = tracking(root).checkpoint(), snapshot(root)
    marker = new_marker()
    command = f"rm large; until rm go 2> /dev/null; do sleep 0.01; done; {COMMAND}; sleep {marker}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOST, command], cwd=root, bufsize=0, **pipes) as host:
        eventually(lambda: not (root / "large").exists())
        host.stdin.write(b"\n")
        host.stdout.readline()
        # An edit ends by recording what the command has done so far, and the rest must be left to the next host.
        (root / "go").touch()
        eventually((root / "new").exists)
        host.kill()
    eventually(lambda: not marked(marker))
    return before


def test_a_command_whose_host_was_killed_is_undone_by_the_next(killed_host, root):
    mark, original = killed_host
    put(root, {"later": "a person's"})
    assert "delete  large\n" in run(NATIVE, "changes", cwd=root).stdout
    with tracking(root) as kit:
        outcome = undo(kit, mark)
    assert "host died while it ran" in outcome.text
    assert [file.read_text() for file in Path(outcome.value["kept"]).glob("*/later")] == ["a person's"]
    assert snapshot(root) == original


def test_what_changed_well_after_a_hosts_death_is_a_persons(killed_host, root):
    mark, original = killed_host
    [note] = state_folder("snapshots").glob("*/*/*.running")
    # The command counts as ended five seconds after its last heartbeat, which this moves to the present moment.
    os.utime(note, (time.time() - 5,) * 2)
    time.sleep(0.05)
    put(root, {"later": "a person's", "a": "a person's too"})
    with tracking(root) as kit:
        outcome = undo(kit, mark)
    assert outcome.value["not_covered"] == [{"path": name, "reason": "later"} for name in ("a", "later")]
    assert [(root / name).read_text() for name in ("later", "a")] == ["a person's", "a person's too"]
    assert snapshot(root, skip=["a", "later"]) == {name: entry for name, entry in original.items() if name != "a"}


SLOW_TO_END = """
import json, sys
from toolhaft import Toolkit
kit = Toolkit(toolsets=["shell"], roots=["."], track_commands=True, sandbox=json.loads(sys.argv[1]))
kit.run("bash", command=sys.argv[2])
"""


@pytest.mark.keeper
@pytest.mark.parametrize("backend", ["none", "landlock", "bubblewrap"])
def test_what_a_command_changes_while_it_ends_after_its_hosts_death_is_undone_too(root, backend):
    sandbox = {"mode": "off"} if backend == "none" else {"backend": require_backend(backend)}
    put(root, GIVEN)
    mark, original, marker = tracking(root).checkpoint(), snapshot(root), new_marker()
    script = "trap 'sleep 0.5; echo late > a; exit' TERM; sleep 60 & touch ready; wait"
    command = f'sh -c "{script}" {marker}'
    with subprocess.Popen([sys.executable, "-c", SLOW_TO_END, json.dumps(sandbox), command], cwd=root) as host:
        eventually((root / "ready").exists)
        host.kill()
    with tracking(root) as kit:
        undo(kit, mark)
    eventually(lambda: not marked(marker))
    assert snapshot(root) == original


def test_a_silent_command_has_a_heartbeat(kit):
    Job(kit)
    [note] = state_folder("snapshots").glob("*/*/*.running")
    first = note.stat().st_mtime
    eventually(lambda: note.stat().st_mtime > first)


def test_a_dead_hosts_command_comes_before_the_next_hosts_marks_and_edits(killed_host, root):
    first_mark, original = killed_host
    with tracking(root) as kit:
        mark = kit.checkpoint()
        kit.run("write", path="a", content="edited")
        kit.run("cmd", command="touch own")
    with tracking(root) as kit:
        assert listed(kit.changes(mark)) == ["update a", "add own"]
        undo(kit, first_mark)
    assert snapshot(root) == original


ON_A_SMALL_DISK = """
import json, os, sys
from pathlib import Path
from toolhaft import Toolkit
filler = Path(os.environ["XDG_STATE_HOME"], "filler")
kit = Toolkit(toolsets=["files", "shell"], roots=["."], track_commands=True, sandbox={"mode": "off"})
mark = kit.checkpoint()
outcomes = [kit.call("cmd", {"command": f"{sys.argv[1]}; cat /dev/zero > {filler}; true"})]
outcomes += [kit.call("cmd", {"command": "touch refused"}), kit.undo(to=mark)]
filler.unlink()
outcomes.append(kit.undo(to=mark))
print(json.dumps([(outcome.ok, outcome.text) for outcome in outcomes]))
"""


@needs_root
def test_a_full_disk_is_reported_and_undo_works_once_there_is_room(root):
    put(root, GIVEN)
    original = snapshot(root)
    script = 'mount -t tmpfs -o size=2m none "$XDG_STATE_HOME" && exec "$@"'
    ended = run(
        "unshare", "--mount", "sh", "-c", script, "sh", sys.executable, "-c", ON_A_SMALL_DISK, COMMAND, cwd=root
    )
    oks, texts = zip(*json.loads(ended.stdout), strict=True)
    assert oks == (True, False, False, True), texts
    assert "update a" in texts[0] and "could not be saved" in texts[0] and "the command was not run" in texts[1]
    assert snapshot(root) == original
