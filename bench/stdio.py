"""The MCP client that loads every stdio server. While the clock runs, it only moves bytes and counts lines."""

import contextlib
import itertools
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import Any

from measure import Sampler, WrongAnswer, expect, in_turns, per_call
from processes import Command

# The most calls in flight. This many requests fit in a pipe, so a write never waits for the server.
WINDOW = 128
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "0"}}
Json = dict[str, Any]
# Maps a call's number to its tool, its arguments and a test of its result.
Work = Callable[[int], tuple[str, Json, Callable[[Json], bool]]]


def encode(method: str, params: Json, number: int | None = None) -> bytes:
    message = {"jsonrpc": "2.0", "method": method, "params": params} | ({} if number is None else {"id": number})
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


def addition(number: int) -> tuple[str, Json, Callable[[Json], bool]]:
    return "add", {"left": number, "right": 1}, lambda result: result["content"][0]["text"] == str(number + 1)


class Client:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self.process, self.input, self.output = process, process.stdin, process.stdout
        self.numbers = itertools.count()
        self.received = bytearray()

    def send(self, messages: bytes) -> None:
        self.input.write(messages)
        self.input.flush()

    def receive(self) -> Json:
        if not (text := self.output.readline()):
            raise WrongAnswer(f"{self.process.args!r} ended with {self.process.wait()}")
        return dict(json.loads(text))

    def ask(self, method: str, params: Json) -> Json:
        number = next(self.numbers)
        self.send(encode(method, params, number))
        reply = self.receive()
        expect((reply.get("id"), reply.get("error")), (number, None))
        return dict(reply["result"])

    def greet(self) -> list[str]:
        """Does the handshake and the listing that come before a client's first call. Returns the tools' names."""
        self.ask("initialize", HELLO)
        self.send(encode("notifications/initialized", {}))
        return [tool["name"] for tool in self.ask("tools/list", {})["tools"]]

    def exchange(self, requests: list[bytes]) -> tuple[float, list[bytearray]]:
        """Keeps the window full until every request has a line in reply. Returns the seconds and the lines."""
        stream, offsets = memoryview(b"".join(requests)), [0, *itertools.accumulate(map(len, requests))]
        received, to_server, from_server = self.received, self.input.fileno(), self.output.fileno()
        total, sent, answered, size = len(requests), 0, 0, 0
        started = time.perf_counter()
        while answered < total:
            if sent < total and sent - answered <= WINDOW * 3 // 4:
                until = min(total, answered + WINDOW)
                os.write(to_server, stream[offsets[sent] : offsets[until]])
                sent = until
            # The buffer is kept, so it grows while the server warms up and costs no page faults after that.
            if size == len(received):
                received += bytes(1 << 20)
            if not (count := os.readv(from_server, [memoryview(received)[size:]])):
                raise WrongAnswer(f"{self.process.args!r} ended with {self.process.wait()}")
            at, size = size, size + count
            while at := received.find(b"\n", at, size) + 1:
                answered += 1
        return time.perf_counter() - started, received[:size].splitlines()

    def pipeline(self, work: Work, calls: int) -> float:
        """Returns the seconds that the calls take. Each must get exactly one answer, which must be right."""
        requests, tests = [], {}
        for number in itertools.islice(self.numbers, calls):
            tool, arguments, tests[number] = work(number)
            requests.append(encode("tools/call", {"name": tool, "arguments": arguments}, number))
        seconds, lines = self.exchange(requests)
        for reply in map(json.loads, lines):
            test = tests.pop(reply.get("id"), None)
            if not (test and "result" in reply and not reply["result"].get("isError") and test(reply["result"])):
                raise WrongAnswer(f"{self.process.args!r} answered {reply!r:.500}")
        return seconds


@contextlib.contextmanager
def connect(command: Command) -> Iterator[Client]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Client(process)
        finally:
            process.kill()


def pipelined(*servers: tuple[Command, Work], at_most: int = 30_000) -> list[float]:
    """Returns each server's seconds per call. `at_most` limits a sample's calls, since all its answers are kept."""
    with contextlib.ExitStack() as stack:

        def sampler(command: Command, work: Work) -> Sampler:
            client = stack.enter_context(connect(command))
            client.greet()
            return per_call(lambda calls: client.pipeline(work, calls), 0.3, at_most)

        return in_turns(*itertools.starmap(sampler, servers), rounds=7, warm_up=5)


def start(command: Command, tool: str) -> Sampler:
    """Times a server from its start until it has listed its tools, of which `tool` must be one."""

    def sample() -> float:
        started = time.perf_counter()
        with connect(command) as client:
            tools = client.greet()
            seconds = time.perf_counter() - started
        expect(tools.count(tool), 1)
        return seconds

    return sample
