"""A call from Node, beside bare parsing and validation."""

from collections.abc import Iterator
from pathlib import Path

from measure import callers_in_turns
from paths import PROGRAMS, node_package
from table import Row, time_row

CALLER = PROGRAMS / "caller.mjs"


def rows(_: Path) -> Iterator[Row]:
    ours, theirs = callers_in_turns(["node", CALLER, "toolhaft"], ["node", CALLER, "zod"])
    peer = f"`JSON.parse` and {node_package('zod')}, awaited"
    yield time_row("Node: `kit.call` of `add`", ours, theirs, peer, target=6, goal=2)
