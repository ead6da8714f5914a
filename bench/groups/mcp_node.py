"""A JavaScript function served over stdio, beside both versions of the TypeScript SDK."""

from collections.abc import Iterator
from pathlib import Path

from measure import in_turns, per_call
from paths import PROGRAMS, node_package
from stdio import addition, connect, encode, pipelined
from table import Row, rate_row

SDKS = ["@modelcontextprotocol/sdk", "@modelcontextprotocol/server"]


def client_limit() -> Row:
    """Measures the client's own limit, against a server that only echoes each line."""
    request = encode("tools/call", {"name": "add", "arguments": addition(1)[1]}, 1)
    with connect(["cat"]) as client:
        sampler = per_call(lambda calls: client.exchange([request] * calls)[0], 0.05)
        [seconds] = in_turns(sampler, rounds=7, warm_up=5)
    return Row("MCP stdio: the client's own limit, against `cat`", f"{1 / seconds:,.0f} a second")


def rows(_: Path) -> Iterator[Row]:
    # The SDK warns of its own listeners whenever its output is full.
    server = ["node", "--no-warnings", str(PROGRAMS / "server.mjs")]
    ours, *theirs = pipelined(*(([*server, side], addition) for side in ["toolhaft", *SDKS]))
    fastest, sdk = min(zip(theirs, SDKS, strict=True))
    peer = f"TypeScript SDK, {node_package(sdk)}"
    yield rate_row("MCP stdio: a Node `add`", ours, fastest, peer, target=1, goal=1.5)
    yield client_limit()
