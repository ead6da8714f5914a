"""Tracked commands on Windows."""

import os
import random
import stat

import pytest
from support.files import put, snapshot

GIVEN = {"a.txt": "one\r\n", "d/b.txt": "two", "d/e/c.txt": "three", "large": "x" * 300_000, "empty": {"dir": True}}


@pytest.fixture
def kit(make_kit, monkeypatch):
    monkeypatch.setenv("TOOLHAFT_DEFAULT_SHELL", "cmd")
    return make_kit(track_commands=True)


@pytest.mark.parametrize(
    ("command", "changes"),
    [
        ("echo more>> a.txt& echo new> n& del d\\b.txt large", "update a.txt, delete d/b.txt, delete large, add n"),
        ("rmdir /s /q d empty", "delete d/b.txt, delete d/e/c.txt, delete empty"),
        # Wine's `ren` does nothing if only the case differs.
        ("ren a.txt x& ren x A.TXT", "add A.TXT, delete a.txt"),
        ("ren d x& ren x D", "add D/b.txt, add D/e/c.txt, delete d/b.txt, delete d/e/c.txt"),
        ("del a.txt& mkdir a.txt& echo in> a.txt\\f", "delete a.txt, add a.txt/f"),
        ("echo more>> a.txt& echo new> n& attrib +r a.txt& attrib +r n", "update a.txt, add n"),
    ],
)
def test_a_command_lists_what_it_changed_and_undo_takes_that_back(kit, root, command, changes):
    put(root, GIVEN)
    before = snapshot(root)
    mark = kit.checkpoint()
    value = kit.run("cmd", command=command)
    assert ", ".join(f"{change['action']} {change['path']}" for change in value["changes"]) == changes
    assert kit.changes(mark) == value["changes"] and "\\" not in kit.diff(mark).partition("\n")[0]
    outcome = kit.undo(to=mark)
    assert outcome.ok, outcome.text
    assert snapshot(root) == before


def test_a_rewrite_with_the_same_size_and_time_is_a_change_and_a_touch_is_none(kit, root, python):
    put(root, {"a": "one", "b": "two"})
    script = (
        "import os; s = os.stat('a'); open('a', 'w').write('ONE'); os.utime('a', ns=(0, s.st_mtime_ns)); os.utime('b')"
    )
    assert kit.run("cmd", command=f'{python} -c "{script}"')["changes"] == [{"path": "a", "action": "update"}]


def test_a_read_only_file_that_a_command_deleted_comes_back_so(kit, root):
    put(root, {"a": "one"})
    os.chmod(root / "a", stat.S_IREAD)
    kit.run("cmd", command="attrib -r a& del a")
    kit.run("undo")
    assert (root / "a").read_text() == "one" and not (root / "a").stat().st_mode & stat.S_IWRITE


def test_random_commands_and_edits_are_undone_and_a_persons_files_stay(kit, root):
    rng = random.Random(1)
    put(root, GIVEN)
    before = snapshot(root)
    mark = kit.checkpoint()
    for step in range(30):
        one, other = rng.sample(["a.txt", "d", "d\\e", "d\\b.txt", "n", "large"], 2)
        commands = [f"echo {step}>> {one}", f"move /y {one} {other}", f"rmdir /s /q {one}", f"mkdir {one}"]
        kit.call("cmd", {"command": rng.choice(commands)})
        kit.call("write", {"path": other, "content": str(step)})
        put(root, {f"mine/{step}": "text"})
    outcome = kit.undo(to=mark)
    assert outcome.ok, outcome.text
    assert snapshot(root, skip=["mine"]) == before and len(snapshot(root / "mine")) == 30
