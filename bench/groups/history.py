"""Tracking what a command changes, beside a shadow git repository."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from measure import Sampler, expect, in_turns, timed
from paths import NATIVE
from processes import peak_memory
from shadow_git import ShadowGit
from table import Row, memory_row, time_row
from toolhaft import Toolkit

SIZES = [20_000, 200_000]
CHANGED = "0/0/module_0.py"
COMMAND = f"echo '# more' >> {CHANGED}"
PEER = "shadow git"


def make_tree(root: Path, files: int) -> None:
    """Twenty files to a folder, of 0.1 to 4 KB, and no two alike."""
    for number in range(files):
        folder = root / f"{number // 1000}/{number // 20}"
        if number % 20 == 0:
            folder.mkdir(parents=True)
        lines = (
            f"def function_{number}_{line}(left, right): return left + {line}\n" for line in range(2 + number % 70)
        )
        (folder / f"module_{number}.py").write_text("".join(lines))
    os.sync()


def sees_a_change(git: ShadowGit) -> Sampler:
    def around_a_command() -> bool:
        before = git.snapshot()
        git.shell(COMMAND)
        return git.snapshot() != before

    return timed(around_a_command, True)


def tracking(root: Path) -> Toolkit:
    return Toolkit(toolsets=["files", "shell"], roots=[root], track_commands=True, sandbox={"mode": "off"})


def forget_snapshots() -> None:
    shutil.rmtree(Path(os.environ["XDG_STATE_HOME"], "toolhaft/snapshots"), ignore_errors=True)


def first_snapshots(root: Path, git: ShadowGit) -> list[float]:
    def ours() -> float:
        forget_snapshots()
        os.sync()
        with tracking(root) as kit:
            return timed(lambda: kit.run("cmd", command="true")["changes"], [])()

    def theirs() -> float:
        git.start_again()
        os.sync()
        return timed(git.snapshot)()

    return in_turns(ours, theirs, rounds=3, warm_up=0)


def one_change(kit: Toolkit) -> Sampler:
    return timed(lambda: kit.run("cmd", command=COMMAND)["changes"], [{"path": CHANGED, "action": "update"}])


def memory_of_a_first_command(root: Path) -> int:
    forget_snapshots()
    size = (root / CHANGED).stat().st_size
    flags = ["--toolsets=shell", "--track-commands", "--sandbox=off", f"--root={root}"]
    memory = peak_memory([NATIVE, "call", *flags, "cmd", json.dumps({"command": COMMAND})])
    expect((root / CHANGED).stat().st_size > size, True)
    return memory


def rows(root: Path) -> Iterator[Row]:
    for files in SIZES:
        tree = root / str(files)
        make_tree(tree, files)
        git = ShadowGit(tree)
        ours, theirs = first_snapshots(tree, git)
        yield time_row(f"{files:,} files: the first snapshot", ours, theirs, PEER, 0.25, 0.1)
        with tracking(tree) as kit:
            ours, theirs = in_turns(one_change(kit), sees_a_change(git), rounds=15)
        yield time_row(f"{files:,} files: a command that changes one file", ours, theirs, PEER, 0.5, 0.05)

        def in_a_new_kit(tree: Path = tree) -> float:
            with tracking(tree) as kit:
                return one_change(kit)()

        ours, theirs = in_turns(in_a_new_kit, sees_a_change(git), rounds=5)
        yield time_row(f"{files:,} files: the same as a new kit's first command", ours, theirs, PEER)
    yield memory_row(f"{files:,} files: peak memory of the whole process", memory_of_a_first_command(tree), 100, 40)
