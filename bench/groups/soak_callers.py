"""Many callers of one host, each with a sandbox, a history and the proxy, while all that the host holds is watched."""

import contextlib
import http.server
import json
import os
import selectors
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from measure import caller, expect
from paths import PROGRAMS
from processes import handles, memory
from table import MB, Row, duration, megabytes, verdict

from groups.soak import GROWTH, QUARTERS, REST, SAMPLES

CALLERS = 50
# A kit keeps 2,000 finished jobs, and its memory grows until it has that many, after about 5,000 steps.
STEPS = 20_000
# The limits are low, so that every caller reaches them in the first half.
LIMITS = {"undo_bytes": 96_000, "log_bytes": 200_000, "output_bytes": 4000}
# A caller keeps its last 100 cut results, and 8 finished jobs keep their logs on disk.
KEPT_RESULTS, KEPT_LOGS = 100, 8
# The most that the docs allow of each kind of data. A scratch space also holds its caller's marker.
DISK_LIMITS = {
    "undo data": CALLERS * LIMITS["undo_bytes"],
    "snapshots": CALLERS * LIMITS["undo_bytes"] * 3 // 2,
    "files kept by undos": CALLERS * LIMITS["undo_bytes"],
    "scratch space": CALLERS * (KEPT_RESULTS * 2 * LIMITS["output_bytes"] + 100),
    "logs": KEPT_LOGS * LIMITS["log_bytes"],
}


class Echo(http.server.BaseHTTPRequestHandler):
    """Answers with the path that was asked for."""

    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.path.encode())

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def servers(count: int) -> Iterator[list[int]]:
    """Serves on that many loopback ports, from one thread. Yields the ports."""
    with contextlib.ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        sites = [stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo)) for _ in range(count)]
        for site in sites:
            selector.register(site, selectors.EVENT_READ, site)
        stop = threading.Event()

        def serve() -> None:
            while not stop.is_set():
                for key, _ in selector.select(0.1):
                    key.data.handle_request()

        thread = threading.Thread(target=serve)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        yield [site.server_port for site in sites]


def descendants(process: int) -> list[int]:
    listed = " ".join(file.read_text() for file in Path(f"/proc/{process}/task").glob("*/children"))
    return [each for child in map(int, listed.split()) for each in [child, *descendants(child)]]


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def log_bytes(process: int) -> int:
    """A log's file has no name, so it is found among the descriptors."""
    files = (file for file in Path(f"/proc/{process}/fd").iterdir() if file.is_file())
    return sum(file.stat().st_size for file in files if os.readlink(file).startswith(tempfile.gettempdir()))


def held_at_rest(process: int) -> dict[str, int]:
    state, below = Path(os.environ["XDG_STATE_HOME"], "toolhaft"), descendants(process)
    return handles(process) | {
        "processes": len(below),
        "the sandboxes' memory": sum(map(memory, below)),
        "the sandboxes' descriptors": sum(handles(each)["descriptors"] for each in below),
        "undo data": folder_bytes(state / "undo"),
        "snapshots": folder_bytes(state / "snapshots"),
        "files kept by undos": folder_bytes(state / "kept"),
        "scratch space": folder_bytes(Path(tempfile.gettempdir())),
        "logs": log_bytes(process),
    }


def memory_row(work: str, sizes: list[float]) -> Row:
    is_flat, bound = sizes[-1] - sizes[1] < GROWTH, f"under {GROWTH // MB} MB more"
    return Row(work, ", ".join(map(megabytes, sizes)), target=bound, result=verdict(is_flat))


def rows(root: Path, steps: int = STEPS) -> Iterator[Row]:
    batch = steps // (QUARTERS * SAMPLES)
    tally_file = root.parent / "tally.json"
    sizes, resting = [], []
    # The first port is listed for all callers. Each of the others is granted to one.
    with servers(1 + CALLERS) as ports:
        arguments = {"root": str(root), "ports": ports, "limits": LIMITS, "tally_file": str(tally_file)}
        seconds = 0.0
        with caller([sys.executable, PROGRAMS / "soak_callers.py", json.dumps(arguments)]) as host:
            for _ in range(QUARTERS):
                samples = []
                for _ in range(SAMPLES):
                    seconds += host.run(batch)
                    samples.append(memory(host.process.pid))
                sizes.append(statistics.median(samples))
                time.sleep(REST)
                resting.append(held_at_rest(host.process.pid))
            processes = descendants(host.process.pid)
    expect([process for process in processes if Path(f"/proc/{process}").exists()], [])
    expect(folder_bytes(Path(tempfile.gettempdir())), 0)
    tally = json.loads(tally_file.read_text())

    def quarters(name: str) -> list[int]:
        return [sample[name] for sample in resting]

    work = f"{CALLERS} callers, {tally['calls']:,} mixed calls"
    yield Row(f"{work}: time, with every answer right", duration(seconds))
    crossings = f"{tally['crossings']} in {tally['probes']:,} probes and all answers"
    yield Row(f"{work}: crossings between callers", crossings, target="none", result=verdict(not tally["crossings"]))
    heap = [statistics.median(tally["heap"][quarter * SAMPLES :][:SAMPLES]) for quarter in range(QUARTERS)]
    yield memory_row(f"{work}: heap in use", heap)
    yield memory_row(f"{work}: resident memory", sizes)
    yield memory_row(f"{work}: the sandboxes' memory", [*quarters("the sandboxes' memory")])
    for name in "descriptors", "the sandboxes' descriptors", "threads", "processes":
        counts = quarters(name)
        figures = f"{', '.join(map(str, counts))} at rest"
        yield Row(f"{work}: {name}", figures, target="no more at rest", result=verdict(counts[-1] <= counts[1]))
    for name, limit in DISK_LIMITS.items():
        figures, is_within = ", ".join(map(megabytes, quarters(name))), max(quarters(name)) <= limit
        yield Row(f"{work}: {name} on disk", figures, target=f"≤ {megabytes(limit)}", result=verdict(is_within))
