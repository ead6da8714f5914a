"""A Python function served over stdio, beside fastmcp: the rate and the start."""

import sys
from collections.abc import Iterator
from pathlib import Path

from measure import in_turns
from paths import PROGRAMS, python_package
from processes import Command
from stdio import addition, pipelined, start
from table import Row, rate_row, time_row

OURS: Command = [sys.executable, PROGRAMS / "server.py", "toolhaft"]
THEIRS: Command = [sys.executable, PROGRAMS / "server.py", "fastmcp"]


def rows(_: Path) -> Iterator[Row]:
    peer = python_package("fastmcp")
    ours, theirs = pipelined((OURS, addition), (THEIRS, addition))
    yield rate_row("MCP stdio: a Python `add`", ours, theirs, peer, target=15, goal=40)
    ours, theirs = in_turns(start(OURS, "add"), start(THEIRS, "add"), rounds=5)
    yield time_row("MCP stdio: a Python server's start", ours, theirs, peer, target=1 / 5, goal=1 / 10)
