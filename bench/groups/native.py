"""The start and the memory of the native server with its file tools."""

from collections.abc import Callable, Iterator
from pathlib import Path

from measure import in_turns
from paths import NATIVE
from processes import Command, memory
from stdio import Json, connect, start
from table import Row, duration, megabytes

CALLS = 100


def read_note(_: int) -> tuple[str, Json, Callable[[Json], bool]]:
    return "read", {"path": "note"}, lambda result: result["structuredContent"]["text"] == "hello\n"


def rows(root: Path) -> Iterator[Row]:
    server: Command = [NATIVE, "serve", root]
    [seconds] = in_turns(start(server, "read"), rounds=101, warm_up=5)
    yield Row("Native server: start", duration(seconds))

    (root / "note").write_text("hello\n")
    with connect(server) as client:
        client.greet()
        for _ in range(CALLS):
            client.pipeline(read_note, 1)
        peak = memory(client.process.pid, "VmHWM")
    yield Row(f"Native server: peak memory over {CALLS} calls", megabytes(peak))
