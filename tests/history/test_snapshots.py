"""The snapshot stays right when its watcher falls short, and all undo data stays private and within its limits."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from support.builds import DIST, NATIVE
from support.files import put, snapshot
from support.machine import require_backend
from support.programs import run
from toolhaft import ToolError
from tracked import applied, as_git_sees, changes_of, listed, state_folder, stored_bytes, tracking, undo

only_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a watcher")
watched = pytest.mark.parametrize("any_kit", ["watched"], indirect=True)


def watch_count():
    count = 0
    for descriptor in Path("/proc/self/fdinfo").iterdir():
        # Another thread, or the garbage collector, may close a descriptor that has been listed.
        with contextlib.suppress(FileNotFoundError):
            count += descriptor.read_text().count("inotify wd:")
    return count


@only_linux
@watched
def test_a_large_tree_is_watched_until_the_kit_is_closed(any_kit):
    assert watch_count() == 13
    any_kit.run("cmd", command="rm -r padding/1; mv padding/2 two")
    assert watch_count() == 12
    any_kit.close()
    assert watch_count() == 0


@only_linux
@watched
@pytest.mark.parametrize("by", ["the command", "a person"])
def test_nothing_is_missed_when_the_watchers_queue_overflows(any_kit, root, by):
    limit = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    flood = f"import os; [os.utime(f'padding/0/{{n % 2}}') for n in range({limit + 1})]"
    command = f'{sys.executable} -c "{flood}"; printf x > padding/3/300'
    if by == "a person":
        run("sh", "-c", command, cwd=root)
        command = "echo y >> padding/3/300"
    assert changes_of(any_kit, command) == ["update padding/3/300"]
    undo(any_kit)
    assert (root / "padding/3/300").read_text() == ("x" if by == "a person" else "")


WITH_FEW_WATCHES = """
import sys
from pathlib import Path
from toolhaft import Toolkit
Path("/proc/sys/user/max_inotify_watches").write_text("3")
with Toolkit(toolsets=["shell"], roots=[sys.argv[1]], track_commands=True, sandbox={"mode": "off"}) as kit:
    for number in range(3):
        print(len(kit.run("cmd", command=f"for folder in */; do echo {number} > $folder/0; done")["changes"]))
"""


@only_linux
def test_nothing_is_missed_where_watches_run_out(root):
    if subprocess.run(["unshare", "--user", "--map-root-user", "true"]).returncode != 0:
        pytest.skip("needs user namespaces")
    put(root, {f"{number // 100}/{number % 100}": "" for number in range(2000)})
    ended = run("unshare", "--user", "--map-root-user", sys.executable, "-c", WITH_FEW_WATCHES, root)
    assert ended.stdout.split() == ["20"] * 3


def test_a_write_through_a_link_outside_the_roots_is_a_persons(any_kit, root, tmp_path):
    put(tmp_path, {"outside": "old", "root/linked": {"hardlink": "outside"}})
    any_kit.run("cmd", command="true")
    (tmp_path / "outside").write_text("person")
    assert changes_of(any_kit, "printf ' agent' >> linked") == ["update linked"]
    undo(any_kit)
    assert (root / "linked").read_text() == "person" and (root / "linked").samefile(tmp_path / "outside")


def test_a_root_that_a_person_replaces_is_read_anew(any_kit, root, tmp_path):
    put(root, {"f": "old"})
    any_kit.run("cmd", command="true")
    root.rename(tmp_path / "away")
    put(root, {"f": "person"})
    assert changes_of(any_kit, "echo agent > f") == ["update f"]
    undo(any_kit)
    assert (root / "f").read_text() == "person"


def test_a_command_that_deletes_its_root_can_be_undone(root):
    put(root, {"d/f": "text"})
    before = snapshot(root)
    with tracking(root, sandbox={"mode": "off"}) as kit:
        assert changes_of(kit, f"rm -r {root}") == ["delete d/f"]
        undo(kit)
    assert snapshot(root) == before


def test_the_next_kit_goes_on_from_the_last_ones_snapshot(root):
    put(root, {"a": "one", "b": "two", "d/c": "three", "large": "x" * 500_000})
    for number in range(3):
        with tracking(root) as kit:
            assert changes_of(kit, f"echo {number} >> a; mv d e; mv e d") == ["update a"]
        put(root, {"b": f"person {number}"})
    assert len(list(state_folder("snapshots").glob("*/*"))) == 1
    before = snapshot(root)
    with tracking(root) as kit:
        kit.run("cmd", command="rm -r a b d large")
        undo(kit)
    assert snapshot(root) == before


@pytest.mark.parametrize("part", ["listing", "pack.0", "large", "."])
@pytest.mark.parametrize("harm", ["cut", "deleted"])
def test_a_damaged_snapshot_is_taken_anew(root, part, harm):
    put(root, {"a": "one", "large": "x" * 500_000})
    before = snapshot(root)
    with tracking(root) as kit:
        kit.run("cmd", command="true")
    [path] = (slot / part for slot in state_folder("snapshots").glob("*/*"))
    for file in [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]:
        os.truncate(file, 2) if harm == "cut" else file.unlink()
    with tracking(root) as kit:
        kit.run("cmd", command="rm a large")
        undo(kit)
    assert snapshot(root) == before


def test_a_kit_goes_on_after_its_undo_data_is_deleted(kit, root):
    mark = kit.checkpoint()
    kit.run("cmd", command="echo one > a")
    shutil.rmtree(state_folder(""))
    assert changes_of(kit, "echo two > a") == ["update a"]
    assert kit.undo(to=mark).error.code == "not_found"
    undo(kit)
    assert (root / "a").read_text() == "one\n"


def test_a_content_is_stored_once(kit, root):
    put(root, {f"{size}/{number}": "x" * size for size in (100_000, 1_000_000) for number in range(10)})
    for _ in range(3):
        kit.run("cmd", command="mv 1000000 moved")
        kit.run("cmd", command="mv moved 1000000")
    assert 1_100_000 < stored_bytes("") < 1_200_000


def test_a_long_log_is_not_copied_each_time_that_it_grows(kit, root, tmp_path):
    put(root, {"log": "line\n" * 100_000})
    copy = shutil.copytree(root, tmp_path / "copy")
    before = snapshot(root)
    mark = kit.checkpoint()
    for number in range(10):
        kit.run("cmd", command=f"echo {number} >> log")
    assert stored_bytes("undo") < 20_000
    assert applied(kit.diff(mark), copy) == as_git_sees(root)
    kit.run("cmd", command="rm log")
    assert kit.diff(mark).count("-line\n") == 100_000
    undo(kit, mark)
    assert snapshot(root) == before


def test_all_undo_data_stays_within_the_limit(root):
    with tracking(root, limits={"undo_bytes": 1_000_000}) as kit:
        mark = kit.checkpoint()
        for number in range(40):
            kit.run("cmd", command="head -c 100000 /dev/urandom > small; head -c 300000 /dev/urandom > large")
            if number % 2:
                undo(kit)
            assert max(map(stored_bytes, ["undo", "snapshots", "kept"])) <= 1_000_000
        before = snapshot(root)
        assert kit.undo(to=mark).error.code == "not_found"
        with pytest.raises(ToolError, match="does not reach back"):
            tracking(root).changes(mark)
        kit.run("cmd", command="rm small large")
        undo(kit)
    assert snapshot(root) == before


def test_what_does_not_fit_the_limit_is_named_and_small_files_come_first(root):
    put(root, {f"data/{number}": str(number) * 300_000 for number in range(4)} | {"src/main": "old"})
    with tracking(root, limits={"undo_bytes": 1_000_000}) as kit:
        value = kit.run("cmd", command="rm -r data src")
        assert value["not_covered"] == [{"path": f"data/{number}", "reason": "no_room"} for number in (2, 3)]
        assert "Not covered by undo: data/2" in undo(kit).text
    assert sorted(snapshot(root)) == ["data", "data/0", "data/1", "src", "src/main"]


def test_what_has_been_idle_for_a_week_is_deleted(root, tmp_path):
    with tracking(root) as kit:
        kit.run("cmd", command="touch a b")
        undo(kit)
        kit.run("cmd", command="touch c")
    old = list(state_folder("").glob("*/*"))
    for path in state_folder("").rglob("*"):
        os.utime(path, (time.time() - 8 * 24 * 3600,) * 2)
    (tmp_path / "other").mkdir()
    with tracking(tmp_path / "other") as kit:
        kit.run("cmd", command="touch a")
        undo(kit)
    assert len(old) == 3 and not any(path.exists() for path in old)


def test_all_undo_data_is_private_whatever_the_umask(root):
    put(root, {"small": "x", "d/large": "x" * 500_000})
    script = (
        'umask 0; for call in "cmd $1" "cmd $1" undo; do "$0" call --toolsets=files,shell --track-commands $call; done'
    )
    run("sh", "-ec", script, NATIVE, '{"command":"date>>d/large"}', cwd=root)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in state_folder("").rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_a_state_folder_inside_the_root_is_not_copied(root, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(root / "state"))
    put(root, {"state/toolhaft/f": "own data"})
    with tracking(root, sandbox={"mode": "off"}) as kit:
        assert listed(kit.run("cmd", command="touch a state/toolhaft/g")["changes"]) == ["add a"]


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_even_the_first_command_cannot_read_a_denied_file_from_the_snapshot(root, backend, monkeypatch):
    require_backend(backend)
    put(root, {"keys/secret": "walnut"})
    # Commands may write to the temporary folder, where the usual state folder of a test lies.
    with tempfile.TemporaryDirectory(dir=DIST) as state:
        monkeypatch.setenv("XDG_STATE_HOME", f"{state}/not/made/yet")
        with tracking(root, deny_paths=[str(root / "keys")], sandbox={"backend": backend}) as kit:
            assert kit.run("cmd", command=f"grep -rls walnut {state}; true")["stdout"] == ""
        assert run("grep", "-rl", "walnut", state).stdout
