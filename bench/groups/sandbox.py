"""What confinement adds to a command, in an empty root and in a full one."""

import functools
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import expect, interleaved
from table import Row, time_row
from toolhaft import Toolkit

BASH = shutil.which("bash") or "bash"
FILES = 50_000


def launcher(root: str, confined_by: str) -> Callable[[], None]:
    sandbox = {"mode": "off"} if confined_by == "none" else {"backend": confined_by}
    kit = Toolkit(toolsets=["shell"], roots=[root], sandbox=sandbox)

    def launch() -> None:
        expect(kit.run("bash", command="true")["sandbox"], confined_by)

    return launch


def compare(empty: str, full: str) -> Iterator[Row]:
    confined, free = interleaved(launcher(empty, "landlock"), launcher(empty, "none"), rounds=1000, warm_up=20)
    yield time_row("`true` under Landlock", confined, free, "no sandbox", target=1.3)

    # These are the fewest mounts that confine a command: there are no caches, temporary folder or hidden paths.
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--bind", empty, empty]
    bare = ["bwrap", "--unshare-pid", *mounts, BASH, "-c", "true"]
    peer = functools.partial(subprocess.run, bare, capture_output=True, check=True)
    ours, theirs = interleaved(launcher(empty, "bubblewrap"), peer, rounds=500, warm_up=20)
    yield time_row("`true` under bubblewrap", ours, theirs, "bare `bwrap`", target=1.3)

    for backend in ("landlock", "bubblewrap"):
        many, none = interleaved(launcher(full, backend), launcher(empty, backend), rounds=300, warm_up=20)
        yield time_row(f"`true` under {backend}, {FILES:,} files in the root", many, none, "no files", target=1.1)


def rows(root: Path) -> Iterator[Row]:
    (root / "empty").mkdir()
    for number in range(FILES):
        file = root / f"full/{number // 10}/{number}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    yield from compare(str(root / "empty"), str(root / "full"))
