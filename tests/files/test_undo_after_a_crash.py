"""After a kill, undo restores what the change wrote, keeps what came later, and can itself be run again."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from file_calls import call_apart, refusal, replacing
from support.builds import NATIVE
from support.files import put, snapshot
from support.processes import eventually
from toolhaft import Toolkit

needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")

# A name with a question mark need not exist on this kind of processor.
STEPS = ["?rename", "renameat", "renameat2", "pwrite64", "ftruncate", "mkdirat", "unlinkat", "fchmod"]
GIVEN = {
    "a": "one\n",
    "linked": "two\nand more\n",
    "twin": {"hardlink": "linked"},
    "c": "three\n",
    "d/run": {"text": "x", "mode": "751"},
    "d/link": {"symlink": "run"},
    "d/private": {"dir": True, "mode": "700"},
}
MIXED_PATCH = (
    "*** Begin Patch\n*** Update File: a\n*** Move to: e/a\n-one\n+1\n*** Update File: linked\n-two\n+2\n"
    "*** Delete File: c\n*** Add File: c\n+other\n*** End Patch"
)


def killing(system_call, use):
    return [
        "strace",
        "-f",
        "-o",
        os.devnull,
        f"-etrace={system_call}",
        f"-einject={system_call}:signal=KILL:when={use}",
    ]


def after_each_kill(folder, run, system_calls=STEPS):
    """Yields a fresh root after each way to kill `run(root, under)`, which says whether it was killed."""
    kills = 0
    for system_call in system_calls:
        for use in itertools.count(1):
            root = folder / f"{system_call.lstrip('?')}-{use}"
            put(root, GIVEN)
            if not run(root, killing(system_call, use)):
                break
            kills += 1
            yield root
    assert kills


def call_here(root, tool, arguments=None):
    with Toolkit(toolsets=["files"], roots=[str(root)]) as kit:
        return kit.call(tool, arguments or {})


@pytest.fixture
def original(tmp_path):
    put(tmp_path / "original", GIVEN)
    return snapshot(tmp_path / "original")


@needs_strace
@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("patch", {"patch": MIXED_PATCH}),
        ("write", {"path": "linked", "content": "much longer than it was before\n"}),
        ("write", {"path": "new/folder/file", "content": "x"}),
        ("delete", {"path": "d", "recursive": True}),
        ("move", {"source": "a", "destination": "c", "overwrite": True}),
    ],
    ids=["patch", "hard link", "creation", "deletion", "move"],
)
def test_an_undo_that_is_killed_at_any_step_is_finished_by_the_next(tmp_path, original, tool, arguments):
    def run(root, under):
        assert call_here(root, tool, arguments).ok
        return call_apart(root, "undo", {}, under=under) is None

    for root in after_each_kill(tmp_path, run):
        outcome = call_here(root, "undo")
        assert snapshot(root) == original, (root.name, outcome.text)
        assert (root / "linked").samefile(root / "twin")


@needs_strace
def test_a_killed_undo_of_a_move_between_file_systems_is_finished_by_the_next(tmp_path, original):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        flags = ["--root", other]

        def run(root, under):
            moved = call_apart(root, "move", {"source": "d", "destination": f"{other}/{root.name}"}, flags=flags)
            assert moved["status"] == "ok"
            return call_apart(root, "undo", {}, under=under, flags=flags) is None

        for root in after_each_kill(tmp_path, run):
            outcome = call_apart(root, "undo", {}, flags=flags)
            assert (snapshot(root), os.listdir(other)) == (original, []), (root.name, outcome["text"])


@needs_strace
def test_a_killed_patch_that_changes_moves_and_deletes_one_file_is_undone_with_its_mode(tmp_path, original):
    patch = "*** Begin Patch\n*** Update File: d/run\n*** Move to: e/run\n-x\n+y\n*** Delete File: e/run\n*** End Patch"

    def run(root, under):
        return call_apart(root, "patch", {"patch": patch}, under=under) is None

    for root in after_each_kill(tmp_path, run, [*STEPS[1:], "fsync"]):
        outcome = call_here(root, "undo")
        assert snapshot(root) == original, (root.name, outcome.text)


@needs_strace
def test_a_killed_patch_that_swaps_two_files_is_undone_with_both(tmp_path, original):
    patch = "diff --git a/a b/c\nrename from a\nrename to c\ndiff --git a/c b/a\nrename from c\nrename to a\n"

    def run(root, under):
        return call_apart(root, "patch", {"patch": patch}, under=under) is None

    for root in after_each_kill(tmp_path, run, ["renameat2"]):
        outcome = call_here(root, "undo")
        assert snapshot(root) == original, (root.name, outcome.text)


TO_A_MARK = """
import sys
from toolhaft import Toolkit
kit = Toolkit(toolsets=["files"], roots=[sys.argv[1]])
mark = kit.checkpoint()
for content in "second", "third":
    kit.run("write", path="a", content=content)
kit.run("move", source="a", destination="b")
kit.undo(to=mark)
"""


@needs_strace
def test_a_killed_undo_to_a_mark_is_finished_one_change_at_a_time(tmp_path, original):
    def run(root, under):
        return subprocess.run([*under, sys.executable, "-c", TO_A_MARK, root]).returncode != 0

    for root in after_each_kill(tmp_path, run, STEPS[:3]):
        while (outcome := call_here(root, "undo")).ok:
            pass
        assert outcome.error.code == "not_found", (root.name, outcome.text)
        assert {name: entry for name, entry in snapshot(root).items() if ".toolhaft-" not in name} == original


UNDO_TO = """
import sys
from toolhaft import Toolkit
Toolkit(toolsets=["files"], roots=[sys.argv[1]]).undo(to=sys.argv[2])
"""


@needs_strace
def test_finishing_a_killed_undo_removes_the_temporary_names_of_the_changes_that_it_got_through(root, original):
    put(root, GIVEN)
    with Toolkit(toolsets=["files"], roots=[root]) as kit:
        mark = kit.checkpoint()
        kit.run("delete", path="a")
        kit.run("write", path="d/run", content="new")
    # This rename would bring the deleted file back. strace counts for each thread, so the undo has a process to itself.
    subprocess.run([*killing("renameat2", 1), sys.executable, "-c", UNDO_TO, root, mark])
    assert (root / "d/run").read_text() == "x" and list(root.glob("d/.toolhaft-*"))
    assert call_here(root, "undo").ok
    assert snapshot(root) == original
    assert list(Path(os.environ["XDG_STATE_HOME"]).glob("toolhaft/undo/*/*")) == []


@needs_strace
@pytest.mark.parametrize("edited", ["a", "linked", "twin", "c"])
def test_undo_of_a_killed_patch_keeps_an_edit_to_any_of_its_files(root, edited):
    put(root, GIVEN)
    patch = replacing(("a", "one", 1), ("linked", "two", 2), ("c", "three", 3))
    assert call_apart(root, "patch", {"patch": patch}, under=killing("ftruncate", 1)) is None
    with open(root / edited, "a") as file:
        file.write("mine\n")
    before = snapshot(root)
    assert call_here(root, "undo").error.code == "conflict"
    assert snapshot(root) == before


@needs_strace
def test_a_new_file_under_a_deleted_name_is_a_conflict_and_both_contents_survive(root, original):
    put(root, GIVEN)
    call_here(root, "delete", {"path": "d", "recursive": True})
    assert call_apart(root, "undo", {}, under=killing("renameat2", 1)) is None
    put(root, {"d/run": "mine"})
    assert call_here(root, "undo").error.code == "conflict"
    assert (root / "d/run").read_text() == "mine"
    (root / "d/run").unlink()
    assert call_here(root, "undo").ok
    assert snapshot(root) == original


@needs_strace
@pytest.mark.parametrize("name", ["d/new", "d/run"])
def test_a_file_that_is_saved_in_a_folder_while_its_undo_data_is_written_stops_the_deletion(root, name):
    put(root, GIVEN)
    trace = root.parent / "trace"
    # The process stops once it has copied that file.
    strace = ["strace", "-f", "-o", trace, "-P", root / "d/run", "-etrace=close", "-einject=close:signal=STOP:when=1"]
    command = [*strace, NATIVE, "call", "--root", root, "delete", '{"path": "d", "recursive": true}']
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            eventually(lambda: trace.exists() and "stopped by SIGSTOP" in trace.read_text())
            put(root, {name: "mine"})
        finally:
            os.killpg(process.pid, signal.SIGCONT)
        assert "another program changed" in process.communicate(timeout=60)[0]
    assert (root / name).read_text() == "mine"


def test_an_undo_that_was_refused_does_not_make_the_next_one_lenient(kit, root):
    kit.run("write", path="f", content="x")
    (root / "f").unlink()
    assert [refusal(kit, "undo"), refusal(kit, "undo")] == ["conflict", "conflict"]


def test_undo_of_an_edit_keeps_a_mode_that_was_set_since(kit, root):
    put(root, {"script": {"text": "one", "mode": "644"}})
    kit.run("write", path="script", content="two")
    (root / "script").chmod(0o700)
    kit.run("undo")
    assert snapshot(root) == {"script": (0o100700, b"one")}


@pytest.mark.parametrize("stage", ["done", "begun", "rewriting"])
def test_undo_data_of_version_1_is_undone(kit, root, stage):
    put(root, {"edited": "old", "made/moved": "kept"})
    old, kept = (kit.run("read", path=name)["hash"] for name in ("edited", "made/moved"))
    new = kit.run("write", path="edited", content="new")["hash"]
    rights = {"mode": 0o640, "owner": [os.getuid(), os.getgid()]}
    saved = {"offset": 0, "length": 3, "hash": old, "rights": rights}
    steps = [
        {"step": "wrote", "path": f"{root}/edited", "before": saved, "hash": new},
        {"step": "made_dir", "path": f"{root}/made", "implied": True},
        {"step": "moved", "from": f"{root}/100%25", "to": f"{root}/made/moved", "hash": kept},
        {"step": "removed_file", "path": f"{root}/gone/file", "before": saved},
        {"step": "removed_link", "path": f"{root}/gone/link", "target": "file"},
        {"step": "removed_dir", "path": f"{root}/gone", "rights": rights | {"mode": 0o750}},
    ]
    manifest = json.dumps({"version": 1, "steps": steps}).encode()
    [file] = Path(os.environ["XDG_STATE_HOME"]).glob("toolhaft/undo/*/*")
    file.write_bytes(b"old" + manifest + len(manifest).to_bytes(8, "little"))
    file.rename(file.with_suffix(f".{stage}"))
    moved = snapshot(root)["made/moved"]

    kit.run("undo")
    assert snapshot(root) == {
        "edited": (0o100640, b"old"),
        "100%": moved,
        "gone": (0o40750, None),
        "gone/file": (0o100640, b"old"),
        "gone/link": (0o120777, "file"),
    }
