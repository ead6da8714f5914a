"""In a tracked tree, `find`, `search` and `tree` read from the kept listing, and say what a walk of the disk would."""

import contextlib
import os
import random
import shutil
import sys

import pytest
from support.files import put
from support.programs import commit, run
from toolhaft import Toolkit
from tracked import Job, changes_of, tracking

pytestmark = pytest.mark.parametrize("any_kit", ["watched"], indirect=True)

QUESTIONS = [
    ("find", {"pattern": "!padding/**"}),
    ("find", {"pattern": "!padding/**", "include_ignored": True}),
    ("find", {"pattern": "*", "type": "dir"}),
    ("find", {"pattern": "*", "path": "a"}),
    ("find", {"pattern": "*", "path": "a/b"}),
    ("find", {"pattern": "nothing"}),
    ("search", {"pattern": "text"}),
    ("search", {"pattern": "nothing"}),
    ("tree", {"path": "a"}),
]
FOLDERS = ["a", "b", "a/a", "a/b", "b/a", "a/b/a"]
NAMES = ["x.txt", "y.log", ".env", "a", "b"]


def assert_same_as_the_disk(kit, root, **settings):
    with Toolkit(toolsets=["files"], roots=[root], **settings) as untracked:
        for tool, arguments in QUESTIONS:
            assert kit.call(tool, arguments) == untracked.call(tool, arguments), (tool, arguments)


def change_something(root, rng):
    path, other = (root / rng.choice(FOLDERS) / rng.choice([*NAMES, ""]) for _ in range(2))
    changes = [
        lambda: path.write_text("text"),
        lambda: path.write_text("text"),
        lambda: path.mkdir(parents=True),
        lambda: path.mkdir(parents=True),
        lambda: path.rename(other),
        lambda: path.symlink_to(other),
        lambda: path.unlink(),
        lambda: shutil.rmtree(path),
        lambda: (path.parent / ".gitignore").write_text(rng.choice(["*.log", "b/", "a", ""])),
    ]
    # Many of these make no sense for what is at the path.
    with contextlib.suppress(OSError):
        rng.choice(changes)()


@pytest.mark.parametrize("seed", range(3))
def test_random_changes_show_at_once(any_kit, root, seed):
    rng = random.Random(seed)
    commit(root, {f"{folder}/x.txt": "text" for folder in FOLDERS})
    for _ in range(12):
        for _ in range(rng.randint(1, 6)):
            change_something(root, rng)
        if rng.random() < 0.5:
            any_kit.run("cmd", command="true")
        assert_same_as_the_disk(any_kit, root)


@pytest.mark.parametrize("swapped", ["a", "a/b", "."])
def test_a_folder_that_is_replaced_is_read_again_with_all_below_it(any_kit, root, swapped):
    put(root, {"a/b/a/old.txt": "text"})
    any_kit.run("cmd", command="true")
    folder = (root / swapped).resolve()
    folder.rename(root.parent / "elsewhere")
    put(root, {"a/b/a/new.txt": "text"})
    assert any_kit.run("find", pattern="*.txt", path="a/b/a")["paths"] == ["a/b/a/new.txt"]
    assert_same_as_the_disk(any_kit, root)


def test_what_the_snapshot_does_not_hold_is_listed_too(any_kit, root):
    any_kit.close()
    put(root, {"a/b/x.txt": "text", "a/large": "text" * 1000, "b/.toolhaft-1-0123456789abcdef.tmp": "text"})
    if hasattr(os, "mkfifo"):
        os.mkfifo(root / "a/pipe")
    settings = {"read_only_roots": [root / "a/b"], "limits": {"file_bytes": 1000}}
    with tracking(root, **settings) as kit:
        kit.run("cmd", command="true")
        assert kit.run("find", pattern="x.txt")["paths"] == ["a/b/x.txt"]
        assert_same_as_the_disk(kit, root, **settings)


def test_a_file_of_any_size_is_searched_to_its_end(any_kit, root):
    sizes = [size + step for size in (512, 8192, 65536, 131072) for step in (-1, 0, 1)]
    put(root, {f"a/{size}": "needle".rjust(size, "\n") for size in sizes})
    any_kit.run("cmd", command="true")
    assert set(any_kit.run("search", pattern="needle", output="files")["paths"]) == {f"a/{size}" for size in sizes}


def test_a_look_during_a_command_takes_nothing_from_its_receipt(any_kit):
    job = Job(any_kit, first="touch made.txt")
    assert any_kit.run("find", pattern="*.txt")["paths"] == ["made.txt"]
    assert job.finish().value["changes"] == [{"path": "made.txt", "action": "add"}]


def test_a_persons_change_that_a_look_has_seen_is_not_the_next_commands(any_kit, root):
    put(root, {"padding/0/mine.txt": "text"})
    assert any_kit.run("find", pattern="*.txt")["paths"] == ["padding/0/mine.txt"]
    assert changes_of(any_kit, "rm padding/0/mine.txt") == ["delete padding/0/mine.txt"]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_only_the_folder_that_has_changed_is_read(any_kit, root):
    any_kit.close()
    program = """if True:
        import os, toolhaft
        kit = toolhaft.Toolkit(toolsets=["files", "shell"], roots=["."], track_commands=True, sandbox={"mode": "off"})
        kit.run("cmd", command="true")
        open("padding/3/new", "w").close()
        os.getsid(0)
        assert kit.run("find", pattern="new")["paths"] == ["padding/3/new"]
        os.getsid(0)
    """
    trace = root.parent / "trace"
    run("strace", "-fy", "-bexecve", "-o", trace, "-etrace=getsid,getdents64", sys.executable, "-c", program, cwd=root)
    during_find = trace.read_text().split("getsid(0")[-2].splitlines()
    assert {line.split("<")[1].split(">")[0] for line in during_find if "getdents64(" in line} == {f"{root}/padding/3"}
