"""100 HTTP clients make 100 calls each, six times over: the right answers, the rate and the server's memory."""

import asyncio
import json
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paths import NATIVE
from processes import memory
from table import MB, Row, megabytes, verdict

CLIENTS, CALLS, ROUNDS = 100, 100, 6
STATELESS = "2026-07-28"


class Client:
    """One connection that stays open. An SDK's client would cost far more than the server that it measures."""

    def __init__(self, streams: tuple[asyncio.StreamReader, asyncio.StreamWriter], version: str) -> None:
        self.reader, self.writer = streams
        self.headers = {"Host": "localhost", "Content-Type": "application/json", "MCP-Protocol-Version": version}

    async def exchange(self, message: dict[str, Any] | None, verb: str = "POST") -> bytes:
        body = json.dumps({"jsonrpc": "2.0", **message}) if message else ""
        fields = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        self.writer.write(f"{verb} /mcp HTTP/1.1\r\n{fields}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        head = (await self.reader.readuntil(b"\r\n\r\n")).decode()
        if session := re.search(r"mcp-session-id: (\S+)", head):
            self.headers["Mcp-Session-Id"] = session[1]
        if "transfer-encoding: chunked" not in head:
            length = re.search(r"content-length: (\d+)", head)
            return await self.reader.readexactly(int(length[1]) if length else 0)
        events = b""
        while size := int(await self.reader.readline(), 16):
            events += (await self.reader.readexactly(size + 2))[:-2]
        await self.reader.readline()
        return b"".join(re.findall(rb"^data:(.*)", events, re.MULTILINE))


async def right_answers(port: int, version: str, number: int) -> int:
    client = Client(await asyncio.open_connection("127.0.0.1", port), version)
    hello = {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "bench", "version": "0"}}
    call: dict[str, Any] = {"name": "read"}
    if version == STATELESS:
        client.headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "read"}
        prefix = "io.modelcontextprotocol/"
        call["_meta"] = {f"{prefix}protocolVersion": version, f"{prefix}clientCapabilities": {}}
    else:
        await client.exchange({"id": 0, "method": "initialize", "params": hello})
        await client.exchange({"method": "notifications/initialized"})
    right = 0
    for line in range(1, CALLS + 1):
        call["arguments"] = {"path": str(number), "offset": line, "limit": 1}
        reply = json.loads(await client.exchange({"id": line, "method": "tools/call", "params": call}))
        text = reply.get("result", {}).get("structuredContent", {}).get("text")
        right += (reply["id"], text) == (line, f"{number}.{line}\n")
    if version != STATELESS:
        await client.exchange(None, "DELETE")
    client.writer.close()
    return right


async def one_round(port: int, version: str) -> int:
    return sum(await asyncio.gather(*(right_answers(port, version, number) for number in range(CLIENTS))))


def serve(root: Path, version: str) -> Iterator[Row]:
    with subprocess.Popen([NATIVE, "serve", "--http", "0", root], stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            [port] = re.findall(r":(\d+)/mcp", server.stderr.readline())
            busy, right, sizes = 0.0, [], []
            for _ in range(ROUNDS):
                started = time.perf_counter()
                right.append(asyncio.run(one_round(int(port), version)))
                busy += time.perf_counter() - started
                # The server gives freed memory back once a second.
                time.sleep(1.5)
                sizes.append(memory(server.pid))
        finally:
            server.kill()
    calls, worst, work = CLIENTS * CALLS, min(right), f"{CLIENTS} HTTP clients, {version}"
    yield Row(f"{work}: right answers in the worst round", f"{worst:,}", target="all", result=verdict(worst == calls))
    yield Row(f"{work}: calls", f"{ROUNDS * calls / busy:,.0f} a second")
    change, result = f"{megabytes(sizes[0])} to {megabytes(sizes[-1])}", verdict(sizes[-1] - sizes[0] < 2 * MB)
    yield Row(f"{work}: memory after rounds 1 and {ROUNDS}", change, target="under 2 MB more", result=result)


def rows(root: Path) -> Iterator[Row]:
    for number in range(CLIENTS):
        (root / str(number)).write_text("".join(f"{number}.{line}\n" for line in range(1, CALLS + 1)))
    for version in "2025-11-25", STATELESS:
        yield from serve(root, version)
