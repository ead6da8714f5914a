"""What confinement adds to a command, in an empty root and in a full one, and what a caller costs."""

import functools
import itertools
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from measure import expect, interleaved
from table import Row, duration, memory_row, time_row
from toolhaft import Toolkit

BASH = shutil.which("bash") or "bash"
FILES = 50_000
CALLERS = 50


def launcher(root: str, confined_by: str) -> Callable[[], None]:
    sandbox: dict[str, Any] = {"mode": "off"} if confined_by == "none" else {"backend": confined_by}
    kit = Toolkit(toolsets=["shell"], roots=[root], sandbox=sandbox)

    def launch() -> None:
        expect(kit.run("bash", command="true")["sandbox"], confined_by)

    return launch


def compare(empty: str, full: str) -> Iterator[Row]:
    confined, free = interleaved(launcher(empty, "landlock"), launcher(empty, "none"), rounds=1000, warm_up=20)
    yield time_row("`true` under Landlock", confined, free, "no sandbox", target=1.3)

    peer = functools.partial(subprocess.run, [BASH, "-c", "true"], capture_output=True, check=True)
    ours, theirs = interleaved(launcher(empty, "bubblewrap"), peer, rounds=1000, warm_up=20)
    yield time_row("`true` under bubblewrap", ours, theirs, "unconfined `subprocess.run`", target=2, goal=1.2)

    # These are the fewest mounts that confine a command: there are no caches, temporary folder or hidden paths.
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--bind", empty, empty]
    bare = ["bwrap", "--unshare-pid", *mounts, BASH, "-c", "true"]
    peer = functools.partial(subprocess.run, bare, capture_output=True, check=True)
    ours, theirs = interleaved(launcher(empty, "bubblewrap"), peer, rounds=300, warm_up=20)
    yield time_row("`true` under bubblewrap, beside a new sandbox", ours, theirs, "bare `bwrap`", target=1.3)
    with Toolkit(toolsets=["shell"], roots=[empty], sandbox={"backend": "bubblewrap"}) as kit:
        users = map(str, itertools.count())
        ours, theirs = interleaved(lambda: kit.bind(user_id=next(users)).run("bash", command="true"), peer, rounds=60)
    yield time_row("A caller's first `true`, which starts its sandbox", ours, theirs, "bare `bwrap`")

    for backend in ("landlock", "bubblewrap"):
        many, none = interleaved(launcher(full, backend), launcher(empty, backend), rounds=300, warm_up=20)
        yield time_row(f"`true` under {backend}, {FILES:,} files in the root", many, none, "no files", target=1.1)


def resident_bytes(process: int) -> int:
    """The resident size of a process and all its descendants."""
    pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
    children = " ".join(file.read_text() for file in Path(f"/proc/{process}/task").glob("*/children")).split()
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(resident_bytes(int(child)) for child in children)


def callers(root: Path) -> Iterator[Row]:
    with Toolkit(toolsets=["files", "shell"], roots=[root], sandbox={"backend": "bubblewrap"}) as kit:
        kit.run("bash", command="true")
        before = resident_bytes(os.getpid())
        for number in range(CALLERS):
            kit.bind(user_id=str(number), roots=[root / str(number)]).run("bash", command="true")
        yield memory_row(f"Each of {CALLERS} idle sandboxes", (resident_bytes(os.getpid()) - before) / CALLERS, 3)

        [binding] = interleaved(lambda: kit.bind(user_id="0", roots=[root / "0"]), rounds=5000)
        yield Row("`bind` with a root of its own", duration(binding))


def rows(root: Path) -> Iterator[Row]:
    (root / "empty").mkdir()
    for number in range(FILES):
        file = root / f"full/{number // 10}/{number}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    yield from compare(str(root / "empty"), str(root / "full"))
    yield from callers(root / "full")
