"""The cost at ten times the size: many tools, a large argument and many files."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import Sampler, in_turns, timed
from paths import NATIVE
from stdio import connect
from table import MB, Row, growth_row
from toolhaft import Toolkit

TOOLS, ARGUMENT, FILES = 1000, 10 * MB, 100_000


def tenfold(work: str, sampler: Callable[[int], Sampler], size: int, rounds: int = 9) -> Row:
    large, small = in_turns(sampler(size), sampler(size // 10), rounds=rounds)
    return growth_row(work, large, small)


def adder(number: int) -> Callable[[int, int], int]:
    def add(left: int, right: int) -> int:
        """Add two integers and the tool's number."""
        return left + right + number

    return add


def kit_of(tools: int) -> Toolkit:
    return Toolkit("bench", {f"add_{number}": adder(number) for number in range(tools)})


def many_tools() -> Iterator[Row]:
    def make(tools: int) -> Sampler:
        return timed(lambda: kit_of(tools).run(f"add_{tools - 1}", left=1, right=0), tools)

    def list_tools(tools: int) -> Sampler:
        kit = kit_of(tools)
        return timed(lambda: len(kit.definitions()), tools)

    def call_each(tools: int) -> Sampler:
        kit, names = kit_of(tools), [f"add_{number}" for number in range(tools)]
        right = [number + 1 for number in range(tools)]
        return timed(lambda: [kit.call(name, {"left": 1, "right": 0}).value for name in names], right)

    yield tenfold(f"{TOOLS:,} Python tools: making the kit, and its first call", make, TOOLS, rounds=5)
    yield tenfold(f"{TOOLS:,} Python tools: listing them", list_tools, TOOLS)
    yield tenfold(f"{TOOLS:,} Python tools: a call to each", call_each, TOOLS)


def length(text: str) -> int:
    return len(text)


def prose(size: int) -> str:
    return ("A line of text, long enough to be a usual one.".ljust(49) + "\n") * (size // 50)


def large_argument(root: Path) -> Iterator[Row]:
    with Toolkit("bench", [length]) as kit, connect([NATIVE, "serve", root]) as client:
        client.greet()

        def from_python(size: int) -> Sampler:
            arguments = json.dumps({"text": prose(size)})
            return timed(lambda: kit.call("length", arguments).value, size)

        def over_stdio(size: int) -> Sampler:
            text = prose(size)

            def is_written(number: int) -> bool:
                return (root / f"{number}.txt").read_text() == text

            return lambda: client.pipeline(
                lambda number: ("write", {"path": f"{number}.txt", "content": text}, lambda _: is_written(number)), 1
            )

        yield tenfold(f"A {ARGUMENT // MB} MB argument: JSON text to a Python tool", from_python, ARGUMENT)
        yield tenfold(f"A {ARGUMENT // MB} MB argument: `write` over MCP stdio", over_stdio, ARGUMENT)


def many_files(root: Path) -> Iterator[Row]:
    # The small tree is a tenth of the large one. One file in 2,000 is the one to find.
    paths = {FILES: "tree", FILES // 10: "tree/0"}
    for number in range(FILES):
        folder = root / f"tree/{number * 10 // FILES}/{number // 50}"
        if number % 50 == 0:
            folder.mkdir(parents=True)
        word = "hay" if number % 2000 else "needle"
        (folder / f"{word}_{number}.txt").write_text(f"{prose(200)}{word}\n")
    os.sync()

    with Toolkit(toolsets=["files"], roots=[root]) as kit:

        def look_for(tool: str, pattern: str, key: str) -> Callable[[int], Sampler]:
            return lambda size: timed(lambda: len(kit.run(tool, pattern=pattern, path=paths[size])[key]), size // 2000)

        yield tenfold(f"{FILES:,} files: `search`", look_for("search", "needle", "matches"), FILES, rounds=5)
        yield tenfold(f"{FILES:,} files: `find`", look_for("find", "needle_*", "paths"), FILES, rounds=5)


def rows(root: Path) -> Iterator[Row]:
    yield from many_tools()
    yield from large_argument(root)
    yield from many_files(root)
