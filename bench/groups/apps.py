"""One call at a time from Python to a mounted app in either language, beside a call to fastmcp over stdio."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastmcp
from fastmcp.client.transports import StdioTransport
from measure import Sampler, expect, in_turns, per_call, timed
from paths import PROGRAMS, python_package
from table import Row, time_row
from toolhaft import Toolkit

PEER = [sys.executable, str(PROGRAMS / "server.py"), "fastmcp"]


def through_kit(kit: Toolkit, tool: str) -> Sampler:
    def run(calls: int) -> float:
        sums = list(range(1, calls + 1))
        return timed(lambda: [kit.run(tool, left=number, right=1) for number in range(calls)], sums)()

    return per_call(run, 0.2)


def through_client(runner: asyncio.Runner, client: "fastmcp.Client[StdioTransport]") -> Sampler:
    async def run(calls: int) -> float:
        started = time.perf_counter()
        results = [await client.call_tool("add", {"left": number, "right": 1}) for number in range(calls)]
        seconds = time.perf_counter() - started
        expect([result.data for result in results], list(range(1, calls + 1)))
        return seconds

    return per_call(lambda calls: runner.run(run(calls)), 0.2)


def rows(_: Path) -> Iterator[Row]:
    servers: dict[str, Any] = {
        "node": {"app": f"{PROGRAMS / 'app.mjs'}:kit"},
        "python": {"app": f"{PROGRAMS / 'app.py'}:kit"},
        "peer": {"command": PEER},
    }
    with Toolkit(mcp_servers=servers) as kit, asyncio.Runner() as runner:
        stack = contextlib.AsyncExitStack()
        client = fastmcp.Client(StdioTransport(PEER[0], PEER[1:], keep_alive=False))
        runner.run(stack.enter_async_context(client))
        samplers = [through_kit(kit, f"{name}_add") for name in servers]
        node, python, mounted, with_client = in_turns(*samplers, through_client(runner, client), rounds=9, warm_up=3)
        runner.run(stack.aclose())

    peer = python_package("fastmcp")
    for language, ours in ("Node", node), ("Python", python):
        work = f"A call to a mounted {language} app"
        yield time_row(work, ours, mounted, f"{peer}, mounted in the same kit", target=0.25)
        yield time_row(work, ours, with_client, f"{peer}, through its own client", target=0.25)
