"""A listener gets its events in order and stalls no call, and a server's exceptions are seen."""

import asyncio
import contextvars
import subprocess
import sys
import threading

import pytest
from support.processes import eventually
from toolhaft import ToolContext, Toolkit


def count(ctx: ToolContext, first: int, last: int, padding: int = 0) -> None:
    for step in range(first, last + 1):
        ctx.progress(step, message="x" * padding)


def test_an_async_listener_gets_the_events_of_successive_calls_in_order_and_in_their_context():
    heard, request = [], contextvars.ContextVar("request")

    async def main():
        released, heard_all = asyncio.Event(), asyncio.Event()

        async def listen(event):
            if event.progress == 1:
                await released.wait()
            heard.append((request.get(), event.progress))
            if len(heard) == 4:
                heard_all.set()

        kit = Toolkit(None, [count], on_event=listen)
        for name, first in ("a", 1), ("b", 3):
            request.set(name)
            await kit.arun("count", first=first, last=first + 1)
        released.set()
        await heard_all.wait()

    asyncio.run(asyncio.wait_for(main(), 60))
    assert heard == [("a", 1), ("a", 2), ("b", 3), ("b", 4)]


def test_a_stuck_listener_keeps_only_the_latest_events_and_delays_no_other_caller():
    heard, released = [], threading.Event()

    async def listen(event):
        if event.progress == 1:
            await asyncio.to_thread(released.wait, 60)
        heard.append(event.progress)

    with Toolkit(None, [count], on_event=listen) as kit:
        for first in range(1, 100, 10):
            kit.run("count", first=first, last=first + 9, padding=100_000)
        kit.bind(user_id="other").run("count", first=0, last=0)
        eventually(lambda: heard == [0])
        released.set()
        eventually(lambda: heard[-1] == 100)
    assert heard == sorted(heard)
    assert len(heard) < 30


def test_a_call_returns_ahead_of_a_slow_listener_which_still_hears_everything():
    heard, returned = [], threading.Event()

    def listen(event):
        returned.wait(0.6)
        heard.append(event.progress)

    kit = Toolkit(None, [count], on_event=listen)
    kit.run("count", first=1, last=50)
    heard_by_then = len(heard)
    returned.set()
    kit.run("count", first=51, last=52)
    eventually(lambda: len(heard) == 52)
    assert heard_by_then < 50
    assert heard == list(range(1, 53))


def test_a_stuck_listener_stalls_no_server_and_no_worker(tmp_path):
    released, heard = threading.Event(), []

    def listen(event):
        heard.append(released.wait(60))

    with Toolkit("shop", [count], on_event=listen, store=f"file:{tmp_path}/store.db") as kit:
        with Toolkit.from_mcp(kit.serve(port=0, wait=False).url) as client:
            assert all(client.call("count", {"first": 1, "last": 1}).ok for _ in range(2))
        kit.task(lambda ctx: ctx.progress(1), name="report").defer_sync()
        kit.work_sync(until_idle=True)
        assert heard == []
        released.set()
        eventually(lambda: heard[:2] == [True, True])


@pytest.fixture
def patient(monkeypatch):
    """No call waits for a listener, and the wait at the end is long enough for a loaded machine."""
    monkeypatch.setattr("toolhaft._drive.CALL_SECONDS", 0)
    monkeypatch.setattr("toolhaft._listening.CLOSING_SECONDS", 60)


@pytest.mark.parametrize("end", ["close", "aclose", "work"])
def test_a_listener_that_is_behind_catches_up_before_the_end(patient, tmp_path, end):
    heard = []

    async def listen(event):
        await asyncio.sleep(0.02)
        heard.append(event.progress)

    async def main():
        async with kit:
            await kit.arun("count", first=1, last=3)

    kit = Toolkit("shop", [count], on_event=listen, store=f"file:{tmp_path}/store.db")
    if end == "close":
        with kit:
            kit.run("count", first=1, last=3)
    elif end == "aclose":
        asyncio.run(main())
    else:
        kit.task(count, name="later").defer_sync(first=1, last=3)
        kit.work_sync(until_idle=True)
    assert heard == [1, 2, 3]


def test_a_listener_that_is_cancelled_in_one_event_gets_the_next(patient):
    heard = []

    async def listen(event):
        await asyncio.sleep(0.02)
        heard.append(event.progress)
        raise asyncio.CancelledError

    with Toolkit(None, [count], on_event=listen) as kit:
        kit.run("count", first=1, last=3)
    assert heard == [1, 2, 3]


def test_a_moment_without_threads_fails_only_the_calls_in_it():
    async def nap():
        return await asyncio.sleep(0, "rested")

    kit = Toolkit(None, [nap])
    threading.stack_size(2**60)
    try:
        failed = kit.call("nap")
    finally:
        threading.stack_size(0)
    assert "short of resources" in failed.text
    assert kit.run("nap") == "rested"


def test_a_server_that_gets_no_thread_keeps_no_port():
    program = """
import socket, threading
from toolhaft import ToolError, Toolkit

with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
kit = Toolkit()
threading.stack_size(2**60)
try:
    kit.serve(port=port, wait=False)
except ToolError as error:
    print(error)
threading.stack_size(0)
kit.serve(port=port, wait=False).close()
"""
    assert "no thread" in subprocess.check_output([sys.executable, "-c", program], text=True)


SERVER = """
import logging, sys
from toolhaft import Toolkit

if sys.argv[1] == "configured":
    logging.basicConfig(format="LOGGED %(message)s")
kit = Toolkit(credentials=lambda ctx, name: "hunter2hunter2")

@kit.tool
def crash(ctx):
    raise ValueError("bad row" + " with " + ctx.credentials.resolve_sync("key"))

kit.tool(lambda ctx: ctx.call("crash"), name="relay")
with Toolkit.from_mcp(kit.serve(port=0, wait=False).url) as client:
    kit.call("crash")
    client.call("crash")
    client.call("relay")
"""


@pytest.mark.parametrize(("logs", "logged", "shown"), [("none", 0, 2), ("configured", 3, 3)])
def test_a_served_tools_exception_reaches_stderr_once_and_masked(logs, logged, shown):
    stderr = subprocess.run([sys.executable, "-c", SERVER, logs], capture_output=True, text=True, check=True).stderr
    assert stderr.count("ValueError: bad row with [redacted]") == shown
    assert stderr.count("LOGGED") == logged
    assert "hunter2" not in stderr
