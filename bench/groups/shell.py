"""What a command costs beside `subprocess`, and what many commands leave behind."""

import asyncio
import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import expect, interleaved
from processes import leftovers, peak_memory
from table import MB, Row, memory_row, time_row, verdict
from toolhaft import Toolkit

GB = 1000 * MB
BASH = shutil.which("bash") or "bash"
LAST_LINE = "the last line"


def launch(kit: Toolkit, work: str) -> Row:
    ours, theirs = interleaved(
        lambda: kit.run("bash", command="true"),
        lambda: subprocess.run([BASH, "-c", "true"], capture_output=True, check=True),
        rounds=1000,
        warm_up=20,
    )
    return time_row(work, ours, theirs, "`subprocess.run`")


def flood_command(size: int) -> str:
    return f"yes 'Compiling one unit of a large project, with warnings' | head -c {size}; echo; echo {LAST_LINE}"


def flood(kit: Toolkit, size: int) -> None:
    expect(kit.run("bash", command=flood_command(size), timeout=0)["stdout"].splitlines()[-1], LAST_LINE)


def flood_memory(root: Path, size: int) -> int:
    arguments = json.dumps({"command": flood_command(size), "timeout": 0})
    settings = ["--toolsets", "shell", "--sandbox", "off", "--root", str(root)]
    return peak_memory([sys.executable, "-m", "toolhaft", "call", *settings, "bash", arguments])


def flood_rows(kit: Toolkit, root: Path) -> Iterator[Row]:
    ours, theirs = interleaved(
        lambda: flood(kit, GB),
        lambda: subprocess.run([BASH, "-c", f"({flood_command(GB)}) | cat > /dev/null"], check=True),
        rounds=5,
    )
    yield time_row("1 GB of output, last line kept", ours, theirs, "`cat > /dev/null`", target=2)
    yield memory_row("1 GB of output: memory added", max(0, flood_memory(root, GB) - flood_memory(root, 0)), target=16)


def leftover_rows(kit: Toolkit) -> Iterator[Row]:
    def in_turn() -> None:
        for _ in range(10_000):
            kit.run("bash", command="true")

    async def at_once() -> None:
        await asyncio.gather(*(kit.arun("bash", command="sleep 3", timeout=0) for _ in range(200)))

    for name, work in {"10,000 commands": in_turn, "200 commands at once": lambda: asyncio.run(at_once())}.items():
        left = leftovers(work)
        found = ", ".join(f"{count} {kind}" for kind, count in left.items()) or "none"
        yield Row(
            f"{name}: descriptors, threads, children and files left", found, target="none", result=verdict(not left)
        )


def rows(root: Path) -> Iterator[Row]:
    with Toolkit(toolsets=["shell"], roots=[root], sandbox={"mode": "off"}) as kit:
        yield launch(kit, "`true` in bash")
        heap = b"x" * (2 * GB)
        yield launch(kit, "`true` in bash, from a 2 GB heap")
        del heap
        yield from flood_rows(kit, root)
        yield from leftover_rows(kit)
    with Toolkit(toolsets=["shell"], roots=[root], sandbox={"mode": "off"}, keep_shell_state=True) as kit:
        kit.run("bash", command="cd /; export STAGE=test")
        yield launch(kit, "`true` in bash, with `keep_shell_state`")
