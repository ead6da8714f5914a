"""Finding a test's own processes, by a number that only their command lines hold."""

import contextlib
import secrets
import subprocess
import time
from pathlib import Path


def new_marker():
    """Also a valid argument for `sleep`, which then ends by itself should a test fail to end it."""
    return f"120.{secrets.randbelow(10**12):012}"


def _command_line(process):
    """Waits out an exec, in which a process has memory but no command line. A zombie or kernel thread has neither."""
    while not (line := (process / "cmdline").read_bytes()) and (process / "statm").read_text().split()[0] != "0":
        time.sleep(0.001)
    return line


def marked(marker):
    if not Path("/proc/self").exists():
        listed = subprocess.run(["ps", "-Aww", "-o", "pid=", "-o", "args="], capture_output=True, text=True).stdout
        return [int(line.split()[0]) for line in listed.splitlines() if marker in line]
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if marker.encode() in _command_line(process):
                found.append(int(process.name))
    return found


def children(parent):
    """Maps the id of each of `parent`'s children to its name.

    The kernel's own lists of children are per thread, and miss a child that moves because its thread has just ended.
    """
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            head, _, fields = (process / "stat").read_text(errors="replace").rpartition(")")
            if int(fields.split()[1]) == parent:
                found[int(process.name)] = head.partition("(")[2]
    return found


def eventually(condition, seconds=15):
    """The condition's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)
    return result
