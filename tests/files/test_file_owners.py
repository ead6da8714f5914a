"""What differs between root and an ordinary user."""

import os
import tempfile
from pathlib import Path

import pytest
from file_calls import call_apart, replacing
from support.builds import NATIVE
from support.files import put, snapshot

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="acts as two users")
USER = 54321


@pytest.fixture
def root(monkeypatch):
    """Outside pytest's own folder, which only root may enter."""
    with tempfile.TemporaryDirectory() as folder:
        base = Path(folder).resolve()
        (base / "root").mkdir()
        give_away(base)
        monkeypatch.setenv("XDG_STATE_HOME", str(base / "state"))
        yield base / "root"


def give_away(folder):
    for path in [folder, *folder.rglob("*")]:
        os.lchown(path, USER, USER)


def as_user(root, tool, flags=(), **arguments):
    # By its descriptor, since the checkout may lie where the user cannot go.
    with NATIVE.open("rb") as program:
        user = {"user": USER, "group": USER, "extra_groups": [], "pass_fds": [program.fileno()], "cwd": root}
        return call_apart(root, tool, arguments, flags=flags, program=f"/proc/self/fd/{program.fileno()}", **user)


def test_root_keeps_the_owner_set_id_bits_and_extended_attributes(kit, root):
    put(root, {"d/f": "one\n"})
    give_away(root)
    (root / "d/f").chmod(0o6750)
    os.setxattr(root / "d/f", "user.note", b"kept")
    kit.run("edit", path="d/f", old_string="one", new_string="1")
    assert os.getxattr(root / "d/f", "user.note") == b"kept"
    kit.run("delete", path="d", recursive=True)
    kit.run("undo")
    facts = (root / "d/f").stat()
    assert (facts.st_uid, facts.st_gid, facts.st_mode & 0o7777, (root / "d").stat().st_uid) == (
        USER,
        USER,
        0o6750,
        USER,
    )


def test_a_user_edits_anothers_shared_file_without_taking_it_over(root):
    put(root, {"f": {"text": "one\n", "mode": "666"}})
    assert as_user(root, "write", path="f", content="1\n")["status"] == "ok"
    assert ((root / "f").read_text(), (root / "f").stat().st_uid, os.listdir(root)) == ("1\n", 0, ["f"])
    assert as_user(root, "undo")["status"] == "ok"
    assert (root / "f").read_text() == "one\n"


def test_a_user_edits_their_file_in_a_folder_that_they_cannot_write(root):
    put(root, {"d/f": "one\n"})
    os.chown(root / "d/f", USER, USER)
    assert as_user(root, "edit", path="d/f", old_string="one", new_string="1")["status"] == "ok"
    assert (root / "d/f").read_text() == "1\n"


def test_a_third_file_that_the_system_refuses_takes_back_the_first_two(root):
    put(root, {"a": "one\n", "b": "two\n"})
    give_away(root)
    put(root, {"c": {"text": "three\n", "mode": "644"}})
    before = snapshot(root)
    outcome = as_user(root, "patch", patch=replacing(("a", "one", 1), ("b", "two", 2), ("c", "three", 3)))
    assert outcome["error"]["code"] == "denied"
    assert snapshot(root) == before


def test_a_move_across_file_systems_that_cannot_remove_its_source_leaves_no_copy(root):
    put(root, {"d/f": "one\n"})
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        give_away(Path(other))
        outcome = as_user(root, "move", ["--root", other], source="d/f", destination=f"{other}/f")
        assert outcome["error"]["code"] == "denied"
        assert "operating system" in outcome["text"]
        assert (os.listdir(other), os.listdir(root / "d")) == ([], ["f"])


def test_a_user_deletes_and_restores_a_tree_with_read_only_folders(root):
    put(root, {"d/cache/f": {"text": "x", "mode": "444"}, "d/cache": {"dir": True, "mode": "555"}})
    give_away(root)
    before = snapshot(root)
    assert as_user(root, "delete", path="d", recursive=True)["status"] == "ok"
    assert snapshot(root) == {}
    assert as_user(root, "undo")["status"] == "ok"
    assert snapshot(root) == before


def test_a_search_counts_what_it_may_not_read(root):
    put(root, {"a": "hit\n", "b": {"text": "hit\n", "mode": "600"}, "c/d": "hit\n", "c": {"dir": True, "mode": "700"}})
    value = as_user(root, "search", pattern="hit")["value"]
    assert [match["path"] for match in value["matches"]] == ["a"]
    assert value["note"] == "1 folder could not be listed. 1 file could not be searched."
    assert as_user(root, "read", path="b")["error"]["code"] == "denied"


def test_a_user_undoes_a_command_that_left_things_read_only(root):
    put(root, {"f": "old", "d/g": "old", "hidden": {"dir": True, "mode": "000"}})
    give_away(root)
    before = snapshot(root)
    flags = ["--toolsets=files,shell", "--track-commands", "--sandbox=off"]
    command = "echo new | tee f d/g; mkdir -p made/deep; touch made/deep/h; chmod -R a-w f d made; touch n; chmod 0 n"
    value = as_user(root, "cmd", flags, command=command)["value"]
    assert value["not_covered"] == [{"path": "n", "reason": "unreadable"}]
    assert as_user(root, "undo", flags)["status"] == "ok"
    assert snapshot(root, skip=["n"]) == before
