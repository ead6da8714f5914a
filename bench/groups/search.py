"""`find` and `search` beside ripgrep, in a tree that is tracked and in one that is not."""

import itertools
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measure import Sampler, expect, in_turns, timed
from paths import RIPGREP, ripgrep
from repository import RARE, make_project
from table import Row, time_row
from toolhaft import Toolkit

FILES = 50_000
PATTERNS = ["rare_needle", r"fn \w+_needle_\d+"]


def rg(root: Path, *arguments: str) -> list[str]:
    command = [str(ripgrep()), "--no-config", *arguments]
    return sorted(subprocess.check_output(command, cwd=root, stdin=subprocess.DEVNULL, text=True).splitlines())


def search(kit: Toolkit, root: Path, pattern: str) -> tuple[float, float]:
    def ours() -> list[str]:
        matches = kit.run("search", pattern=pattern)["matches"]
        return sorted(f"{match['path']}:{match['line']}:{match['text']}" for match in matches)

    right = rg(root, "--line-number", pattern)
    expect(len(right), FILES // RARE)
    theirs = timed(lambda: rg(root, "--line-number", pattern), right)
    our_time, their_time = in_turns(timed(ours, right), theirs, rounds=15)
    return our_time, their_time


def find(kit: Toolkit, root: Path) -> tuple[float, float]:
    """Each sample follows the making of a file, which must be among those found."""
    numbers = itertools.count()
    glob = "needle_*.rs"
    usual = rg(root, "--files", "--glob", glob)
    expect(len(usual), FILES // RARE)

    def after_a_new_file(is_ours: bool) -> Sampler:
        def work() -> list[str]:
            return sorted(kit.run("find", pattern=glob)["paths"]) if is_ours else rg(root, "--files", "--glob", glob)

        def sample() -> float:
            path = f"src/0/1/needle_new_{next(numbers)}.rs"
            (root / path).touch()
            seconds = timed(work, sorted([*usual, path]))()
            (root / path).unlink()
            return seconds

        return sample

    our_time, their_time = in_turns(after_a_new_file(True), after_a_new_file(False), rounds=31)
    return our_time, their_time


def rows(root: Path) -> Iterator[Row]:
    make_project(root, FILES)
    peer = f"ripgrep {RIPGREP}"
    with Toolkit(toolsets=["files", "shell"], roots=[root], track_commands=True) as kit:
        # The listing is kept from the first command on.
        kit.run("cmd", command="true")
        yield time_row(f"`find` in {FILES:,} tracked files, one of them new", *find(kit, root), peer, 0.25, 0.05)
        for pattern in PATTERNS:
            work = f"`search` for `{pattern}` in {FILES:,} tracked files"
            yield time_row(work, *search(kit, root, pattern), peer, 0.8, 0.5)
    with Toolkit(toolsets=["files"], roots=[root]) as kit:
        yield time_row(f"`find` in {FILES:,} files, with no tracking", *find(kit, root), peer)
        for pattern in PATTERNS:
            work = f"`search` for `{pattern}` in {FILES:,} files, with no tracking"
            yield time_row(work, *search(kit, root, pattern), peer, 1.1)
