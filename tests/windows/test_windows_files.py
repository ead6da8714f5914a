"""Changing files that other programs hold, locks, undo and the store."""

import ctypes
import json
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.builds import NATIVE
from support.files import put, snapshot
from support.programs import run
from toolhaft import Toolkit

EDIT = {"path": "a.txt", "old_string": "old", "new_string": "new"}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_an_edit_waits_for_a_program_that_holds_the_file_briefly(kit, root):
    put(root, {"a.txt": "old\r\n"})
    with open(root / "a.txt") as held:
        threading.Timer(0.3, held.close).start()
        kit.run("edit", **EDIT)
    assert ((root / "a.txt").read_bytes(), names(root)) == (b"new\r\n", ["a.txt"])


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [("edit", EDIT), ("delete", {"path": "a.txt"}), ("move", {"source": "a.txt", "destination": "b.txt"})],
)
def test_a_file_that_stays_held_is_a_conflict_and_nothing_changes(kit, root, tool, arguments):
    put(root, {"a.txt": "old\n"})
    with open(root / "a.txt"):
        outcome = kit.call(tool, arguments)
    assert (outcome.error.code, "another program has a.txt open" in outcome.text) == ("conflict", True)
    assert ((root / "a.txt").read_bytes(), names(root)) == (b"old\n", ["a.txt"])


def test_what_the_holder_writes_meanwhile_is_not_lost(kit, root):
    put(root, {"a.txt": "old\n"})
    with open(root / "a.txt", "ab") as held:
        threading.Timer(0.5, lambda: (held.write(b"theirs\n"), held.close())).start()
        outcome = kit.call("edit", EDIT)
    assert outcome.error.code == "conflict"
    assert ((root / "a.txt").read_bytes(), names(root)) == (b"old\ntheirs\n", ["a.txt"])


def test_a_patch_that_meets_a_held_file_is_rolled_back_whole(kit, root):
    put(root, {"a.txt": "old\n", "b.txt": "old\n"})
    before = snapshot(root)
    parts = "".join(f"*** Update File: {name}\n@@\n-old\n+new\n" for name in ("a.txt", "b.txt"))
    with open(root / "b.txt"):
        assert kit.call("patch", {"patch": f"*** Begin Patch\n{parts}*** End Patch\n"}).error.code == "conflict"
    assert snapshot(root) == before


def test_a_read_only_file_is_refused_alone_and_comes_back_with_its_folder(kit, root):
    put(root, {"folder/a.txt": {"text": "old", "mode": "444"}})
    before = snapshot(root)
    assert kit.call("edit", EDIT | {"path": "folder/a.txt"}).error.code == "denied"
    kit.run("delete", path="folder", recursive=True)
    assert names(root) == []
    kit.run("undo")
    assert snapshot(root) == before


def test_a_folder_that_is_marked_read_only_is_deleted_whole(kit, root):
    put(root, {"folder/inner/a.txt": "text"})
    ctypes.windll.kernel32.SetFileAttributesW(str(root / "folder/inner"), stat.FILE_ATTRIBUTE_READONLY)
    kit.run("delete", path="folder", recursive=True)
    assert names(root) == []


def test_a_hidden_file_stays_hidden(kit, root):
    put(root, {"a.txt": "old"})
    ctypes.windll.kernel32.SetFileAttributesW(str(root / "a.txt"), stat.FILE_ATTRIBUTE_HIDDEN)
    kit.run("edit", **EDIT)
    kit.run("delete", path="a.txt")
    kit.run("undo")
    assert (root / "a.txt").stat().st_file_attributes & stat.FILE_ATTRIBUTE_HIDDEN


@pytest.mark.usefixtures("real_windows")
def test_an_edit_keeps_the_streams_and_the_access_list(kit, root):
    put(root, {"a.txt": "old", "a.txt:Zone.Identifier": "downloaded"})
    run("icacls", root / "a.txt", "/inheritance:d", "/grant", "*S-1-5-32-546:R")
    before = run("icacls", root / "a.txt").stdout
    kit.run("edit", **EDIT)
    assert (root / "a.txt:Zone.Identifier").read_text() == "downloaded"
    assert run("icacls", root / "a.txt").stdout == before


@pytest.mark.parametrize("name", ["readme.md", "folder"])
def test_a_move_can_change_only_the_case(kit, root, name):
    put(root, {"readme.md": "text", "folder/a.txt": "text"})
    kit.run("move", source=name, destination=name.upper())
    assert name.upper() in names(root)
    kit.run("undo")
    assert names(root) == ["folder", "readme.md"]


def test_processes_that_edit_one_file_lose_nothing_and_another_undoes_it(root):
    put(root, {"a.txt": "".join(f"line {number} old\n" for number in range(6))})

    def call(tool, **arguments):
        return run(NATIVE, "call", "--root", root, tool, json.dumps(arguments))

    def edit(number):
        return call("edit", path="a.txt", old_string=f"{number} old", new_string=f"{number} new")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(edit, range(6)))
    assert (root / "a.txt").read_text().count("new") == 6
    call("undo")
    assert (root / "a.txt").read_text().count("new") == 5


def test_threads_that_edit_one_file_lose_nothing(kit, root):
    put(root, {"a.txt": "".join(f"<{number}>\n" for number in range(40))})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: kit.run("edit", path="a.txt", old_string=f"<{n}>", new_string="done"), range(40)))
    assert (root / "a.txt").read_text() == "done\n" * 40


def test_undo_data_and_the_store_go_to_the_local_application_data(make_kit, root, monkeypatch):
    for name in "XDG_STATE_HOME", "XDG_DATA_HOME":
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(root.parent))
    kit = make_kit(name="shop", ask=["delete"], approver="defer")
    kit.run("write", path="a.txt", content="text")
    assert kit.call("delete", {"path": "a.txt"}).status == "pending"
    assert {"store.db", "undo"} <= set(names(root.parent / "AppData/Local/toolhaft"))


def test_an_approval_is_granted_by_another_process_and_the_store_is_hidden(root):
    put(root, {"a.txt": "old"})
    store = root / "Store.db"
    settings = {"toolsets": ["files"], "roots": [root], "ask": ["edit"], "approver": "defer", "store": store.as_uri()}
    with Toolkit("shop", **settings) as kit:
        pending = kit.call("edit", EDIT)
        [approval] = kit.approvals.list()
        subprocess.run([NATIVE, "approvals", "approve", approval.id, "--registry-db", store], check=True)
        assert kit.resume(pending).ok
        assert kit.call("read", {"path": "STORE.DB"}).error.code == "denied"
    assert (root / "a.txt").read_text() == "new"


def test_a_caller_keeps_to_its_own_roots_however_they_are_spelt(root):
    put(root, {"ann/inner/own": "mine", "bob/other": "walnut"})
    with Toolkit(toolsets=["files", "shell"], roots=[root]) as kit:
        ann = kit.bind(roots=[str(root / "ann").upper()])
        assert ann.bind(roots=["inner"]).run("read", path="own")["text"] == "mine"
        assert ann.call("read", {"path": r"..\bob\other"}).error.code == "denied"
        # Nothing could keep a command from the other's files.
        assert ann.call("cmd", {"command": "echo a"}).error.code == "denied"
