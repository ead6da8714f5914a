"""Measures what a process holds: memory, descriptors, threads and children."""

import contextlib
import gc
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

Command = Sequence[str | os.PathLike[str]]


def memory(process: int, field: str = "RssAnon") -> int:
    """Returns bytes. The default leaves out the program's own pages, which the kernel may drop and so hide a leak."""
    return int(Path(f"/proc/{process}/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024


def handles(process: int) -> dict[str, int]:
    folders = {"descriptors": "fd", "threads": "task"}
    return {name: len(os.listdir(f"/proc/{process}/{folder}")) for name, folder in folders.items()}


def peak_memory(command: Command) -> int:
    """Runs a command, which must succeed. Returns the most bytes that it, or a child that it waited for, held.

    A process inherits its parent's peak, so the command starts from a bare interpreter and not from this one.
    """
    parent = (
        "import os, sys\n"
        "drop_output = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]\n"
        "child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=drop_output)\n"
        "_, status, usage = os.wait4(child, 0)\n"
        "print(usage.ru_maxrss * 1024)\n"
        "sys.exit(os.waitstatus_to_exitcode(status))\n"
    )
    return int(subprocess.check_output([sys.executable, "-IS", "-c", parent, *command]))


def leftovers(work: Callable[[], object]) -> dict[str, int]:
    """Counts how many more of each resource this process holds after `work`, once idle threads have had time to end."""

    def count_resources() -> Counter[str]:
        gc.collect()
        children = 0
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                children += int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid()
        return Counter(handles(os.getpid()) | {"children": children, "files": len(os.listdir(tempfile.gettempdir()))})

    before = count_resources()
    work()
    deadline = time.monotonic() + 15
    while (left := count_resources() - before) and time.monotonic() < deadline:
        time.sleep(0.05)
    return dict(left)
