"""Many mixed calls through one interface, while the host's memory, descriptors and threads are watched."""

import contextlib
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import mix
from measure import WrongAnswer, caller, expect
from paths import PROGRAMS, c_program
from processes import Command, handles, memory
from stdio import WINDOW, Client, Json, connect, encode
from table import MB, Row, duration, megabytes, verdict

QUARTERS, SAMPLES = 4, 10
# A busy pool has as many threads as its most crowded moment needed. Idle ones end after two seconds.
REST = 3
# The two quarters that are compared lie half the calls apart. So at a million, 4 bytes lost in each call would show.
GROWTH = 2 * MB
INTERFACES = {"python": "Python", "node": "Node", "c": "C", "mcp": "MCP stdio"}


def outcome(reply: Json) -> tuple[str, str]:
    """Returns an MCP reply's code and text."""
    if error := reply.get("error"):
        return "unknown_tool" if error["code"] == -32602 else str(error["code"]), error["message"]
    result = reply["result"]
    return result["_meta"]["toolhaft/code"] if result.get("isError") else "ok", result["content"][0]["text"]


def replay_over_mcp(client: Client, steps: Iterator[mix.Step], calls: int) -> None:
    """Sends one window of calls at a time. A call that is to be cancelled runs until the rest have been answered."""
    for done in range(0, calls, WINDOW):
        window = {next(client.numbers): step for step in itertools.islice(steps, min(WINDOW, calls - done))}
        requests = (
            encode("tools/call", {"name": step.tool, "arguments": json.loads(step.arguments)}, number)
            for number, step in window.items()
        )
        client.send(b"".join(requests))
        awaited = {number: step for number, step in window.items() if step.mode != "cancel"}
        cancelled = window.keys() - awaited.keys()
        while awaited:
            reply = client.receive()
            # A cancelled call must get no reply, so one that did is not among these.
            if reply.get("id") not in awaited:
                raise WrongAnswer(f"nothing waits for {reply!r:.300}")
            step = awaited.pop(reply["id"])
            code, text = outcome(reply)
            if code != step.code or step.text not in text:
                raise WrongAnswer(f"{step} gave {code}: {text!r:.300}")
        client.send(b"".join(encode("notifications/cancelled", {"requestId": number}) for number in cancelled))


@contextlib.contextmanager
def host(
    interface: str, root: Path, file: Path, steps: list[mix.Step]
) -> Iterator[tuple[int, Callable[[int], object]]]:
    """Starts a host. Yields its process id, and a function that makes a given number of further calls."""
    settings = json.dumps({"toolsets": ["files", "shell"], "roots": [str(root)]})
    if interface == "mcp":
        with connect([sys.executable, PROGRAMS / "soak.py", settings]) as client:
            client.greet()
            endless = itertools.cycle(steps)
            yield client.process.pid, lambda calls: replay_over_mcp(client, endless, calls)
    else:
        scripts: dict[str, Command] = {
            "python": [sys.executable, PROGRAMS / "soak.py"],
            "node": ["node", "--expose-gc", PROGRAMS / "soak.mjs"],
        }
        with caller([*(scripts.get(interface) or [c_program("soak.c")]), settings, file]) as program:
            yield program.process.pid, program.run


def rows(root: Path, interface: str, calls: int) -> Iterator[Row]:
    batch = calls // (QUARTERS * SAMPLES)
    calls = batch * QUARTERS * SAMPLES
    file = root.parent / "mix.tsv"
    steps = mix.prepare(root, file)
    sizes, busy, resting = [], [], []
    started = time.perf_counter()
    with host(interface, root, file, steps) as (process, run):
        for _ in range(QUARTERS):
            samples = []
            for _ in range(SAMPLES):
                run(batch)
                samples.append(memory(process))
                busy.append(handles(process))
            sizes.append(statistics.median(samples))
            time.sleep(REST)
            resting.append(handles(process))
    seconds = time.perf_counter() - started - QUARTERS * REST
    edits = sum(step.tool == "edit" for step in itertools.islice(itertools.cycle(steps), calls))
    expect((root / "tally").read_text().count("+"), edits)

    work = f"{INTERFACES[interface]}, {calls:,} mixed calls"
    yield Row(f"{work}: time, with every answer right", duration(seconds))
    # The first quarter is for warming up: threads start, and allocators and collectors find their size.
    is_flat, bound = sizes[-1] - sizes[1] < GROWTH, f"under {GROWTH // MB} MB more"
    yield Row(f"{work}: memory", ", ".join(map(megabytes, sizes)), target=bound, result=verdict(is_flat))
    for name in "descriptors", "threads":
        counts, peak = [sample[name] for sample in resting], max(sample[name] for sample in busy)
        figures = f"{', '.join(map(str, counts))} at rest; at most {peak}"
        yield Row(f"{work}: {name}", figures, target="no more at rest", result=verdict(counts[-1] <= counts[1]))
