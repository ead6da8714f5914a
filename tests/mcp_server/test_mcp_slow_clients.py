"""A stdio client that sends faster than it reads. Each call leaves a file, which shows that it has run."""

import contextlib
import json
import os
import select
import subprocess
import sys

import pytest
from support.processes import eventually

SERVER = """
import pathlib, threading, toolhaft
kit, released = toolhaft.Toolkit(), threading.Event()

@kit.tool
async def long(number: int, ctx: toolhaft.ToolContext) -> str:
    pathlib.Path(f"ran-{number}").touch()
    ctx.progress(1, 1, "y" * 20_000)
    return "x" * 100_000

@kit.tool
async def wait(ctx: toolhaft.ToolContext) -> None:
    import asyncio
    try:
        pathlib.Path("waiting").touch()
        await asyncio.sleep(120)
    finally:
        pathlib.Path("cancelled").touch()

kit.serve(transport="stdio")
"""
CALLS = 300


def line(method, number=None, **params):
    message = {"jsonrpc": "2.0", "method": method, "params": params}
    return json.dumps(message if number is None else message | {"id": number}).encode() + b"\n"


def long_calls(count, with_progress=False):
    def call(number):
        meta = {"_meta": {"progressToken": number}} if with_progress else {}
        return line("tools/call", number, name="long", arguments={"number": number}, **meta)

    return b"".join(map(call, range(count)))


def send(server, data):
    server.stdin.write(data)
    server.stdin.flush()


@pytest.fixture
def server(root):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SERVER], cwd=root, **pipes) as server:
        client = {"name": "tests", "version": "0"}
        send(server, line("initialize", "hello", protocolVersion="2025-11-25", capabilities={}, clientInfo=client))
        server.stdout.readline()
        send(server, line("notifications/initialized"))
        yield server
        server.kill()


@pytest.mark.parametrize("with_progress", [False, True])
def test_requests_wait_for_the_client_to_read_but_cancellations_do_not(server, root, with_progress):
    send(server, line("tools/call", "slow", name="wait"))
    eventually((root / "waiting").exists)
    send(server, long_calls(CALLS, with_progress))
    eventually(lambda: len(list(root.glob("ran-*"))) > 10)
    send(server, line("notifications/cancelled", requestId=CALLS - 1))
    send(server, line("notifications/cancelled", requestId="slow"))
    eventually((root / "cancelled").exists)
    assert len(list(root.glob("ran-*"))) < CALLS / 2

    # The requests that were sent before the end of the input are still answered.
    server.stdin.close()
    answered = [message["id"] for message in map(json.loads, server.stdout) if "result" in message]
    assert sorted(answered) == list(range(CALLS - 1)) and not (root / f"ran-{CALLS - 1}").exists()
    assert server.wait(60) == 0


def test_the_server_stops_reading_and_still_notices_the_end_of_its_input(server, root):
    requests = memoryview(long_calls(50_000))
    os.set_blocking(server.stdin.fileno(), False)
    while requests and select.select([], [server.stdin], [], 1)[1]:
        with contextlib.suppress(BlockingIOError):
            requests = requests[os.write(server.stdin.fileno(), requests[:65536]) :]
    assert requests
    server.stdin.close()
    assert server.wait(60) == 0 and len(list(root.glob("ran-*"))) < CALLS


def test_slow_calls_do_not_keep_a_later_one_waiting(server):
    send(server, b"".join(line("tools/call", number, name="wait") for number in range(100)) + line("ping", "last"))
    assert json.loads(server.stdout.readline())["id"] == "last"
