"""A call from Python, beside pydantic's bare validation and beside two frameworks."""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any

import agents
import fastmcp
import pydantic
from agents.tool import invoke_function_tool
from agents.tool_context import ToolContext
from measure import Sampler, expect, in_turns, per_call, timed
from paths import python_package
from table import Row, time_row
from toolhaft import Toolkit

Arguments = list[dict[str, int]]


def add(left: int, right: int) -> int:
    """Add two integers."""
    return left + right


async def add_async(left: int, right: int) -> int:
    """Add two integers."""
    await asyncio.sleep(0)
    return left + right


def arguments(calls: int) -> Arguments:
    return [{"left": number, "right": 1} for number in range(calls)]


def sums(calls: int) -> list[int]:
    return list(range(1, calls + 1))


def plain(work: Callable[[Arguments], list[Any]]) -> Sampler:
    def run(calls: int) -> float:
        inputs = arguments(calls)
        return timed(lambda: work(inputs), sums(calls))()

    return per_call(run, 0.02)


def awaited(loop: asyncio.AbstractEventLoop, work: Callable[[list[str]], Awaitable[list[Any]]]) -> Sampler:
    async def run(calls: int) -> float:
        inputs = [json.dumps(each) for each in arguments(calls)]
        started = time.perf_counter()
        answers = await work(inputs)
        seconds = time.perf_counter() - started
        expect(answers, sums(calls))
        return seconds

    return per_call(lambda calls: loop.run_until_complete(run(calls)), 0.02)


def call(kit: Toolkit) -> Row:
    validated = pydantic.validate_call(add)
    ours, theirs = in_turns(
        plain(lambda inputs: [kit.call("add", each).value for each in inputs]),
        plain(lambda inputs: [validated(**each) for each in inputs]),
        rounds=41,
        warm_up=5,
    )
    peer = f"`validate_call`, {python_package('pydantic')}"
    return time_row("Python: `kit.call` of `add`", ours, theirs, peer, target=3, goal=2)


def acall(kit: Toolkit) -> Iterator[Row]:
    agents.set_tracing_disabled(True)
    tool = agents.function_tool(add_async)
    # A run makes a context for each call. That is left out of the peer's time.
    context = ToolContext(None, tool_name=tool.name, tool_call_id="1", tool_arguments="{}")
    limited = agents.function_tool(add_async, timeout=60)
    server = fastmcp.FastMCP("bench", tools=[add_async])

    async def through_toolhaft(inputs: list[str]) -> list[Any]:
        return [(await kit.acall("add_async", text)).value for text in inputs]

    async def through_agents(inputs: list[str]) -> list[Any]:
        return [await tool.on_invoke_tool(context, text) for text in inputs]

    async def with_time_limit(inputs: list[str]) -> list[Any]:
        return [await invoke_function_tool(function_tool=limited, context=context, arguments=text) for text in inputs]

    async def through_fastmcp(inputs: list[str]) -> list[Any]:
        results = [(await server.call_tool("add_async", json.loads(text))).structured_content for text in inputs]
        return [result and result["result"] for result in results]

    loop = asyncio.new_event_loop()
    samplers = [awaited(loop, work) for work in (through_toolhaft, through_agents, with_time_limit, through_fastmcp)]
    ours, with_agents, with_limit, with_fastmcp = in_turns(*samplers, rounds=41, warm_up=5)
    loop.close()
    work = "Python: `acall` of an async `add` that awaits"
    yield time_row(work, ours, with_agents, python_package("openai-agents"), target=1, goal=0.5)
    yield time_row(work, ours, with_limit, f"{python_package('openai-agents')}, with a time limit")
    yield time_row(work, ours, with_fastmcp, python_package("fastmcp"))


def start(root: Path) -> Row:
    (root / "notes.txt").write_text("A note.\n")
    first_read = (
        "from toolhaft import Toolkit\n"
        "kit = Toolkit(toolsets=['files'], roots=['.'])\n"
        "assert 'A note.' in kit.call('read', {'path': 'notes.txt'}).text\n"
    )

    def program(code: str) -> Sampler:
        return timed(lambda: subprocess.run([sys.executable, "-c", code], cwd=root, check=True))

    ours, theirs = in_turns(program(first_read), program("pass"), rounds=41, warm_up=3)
    return time_row("Python: import, a kit and its first `read`", ours, theirs, "`python -c pass`", target=3, goal=2)


def rows(root: Path) -> Iterator[Row]:
    with Toolkit("bench", [add, add_async]) as kit:
        yield call(kit)
        yield from acall(kit)
    yield start(root)
