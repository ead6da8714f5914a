"""A server with tools of its own. Takes its settings as JSON, and then `stdio` or `http`."""

import asyncio
import json
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from toolhaft import ToolContext, Toolkit

kit = Toolkit("host", **json.loads(sys.argv[1]))


@dataclass
class Point:
    x: int
    y: int


@kit.tool(read_only=True, idempotent=True)
def add(left: int, right: int) -> int:
    return left + right


@kit.tool
def mirror(x: int, y: int) -> Point:
    return Point(y, x)


@kit.tool
def count(context: ToolContext) -> None:
    for step in 1, 2:
        context.progress(step, total=2, message=f"step {step}")


@kit.tool
async def wait(context: ToolContext, name: str) -> None:
    context.progress(0, message="waiting")
    Path(f"{name}.started").touch()
    try:
        await asyncio.sleep(120)
    except asyncio.CancelledError:
        Path(f"{name}.cancelled").touch()
        raise


@kit.tool
def grow(when_exists: str = ".") -> None:
    while not Path(when_exists).exists():
        time.sleep(0.02)
    kit.register(add, name="grown")
    Path("grown").touch()


def note(line):
    with open("ledger", "a") as ledger:
        print(line, file=ledger)


@kit.tool(approval="Pay {cents} cents?", destructive=True)
def pay(cents: int) -> int:
    note(f"paid {cents}")
    return cents


@kit.tool
async def ship(context: ToolContext) -> str:
    note("started")
    for step in "pack", "send":
        await context.request_human_approval(f"{step}?")
        note(step)
    return "shipped"


if sys.argv[2] == "stdio":
    kit.serve()
else:
    server = kit.serve(transport="http", port=0, wait=False)
    print(f"serving MCP at {server.url}", file=sys.stderr, flush=True)
    threading.Event().wait()
