"""The host of bench/groups/soak_callers.py, as a `Caller` of bench/measure.py: `soak_callers.py ARGUMENTS`.

Each user of the host knows what its files must hold, and checks every answer. It also puts its marker wherever it can,
and counts it as a crossing if it ever sees another's.
"""

import ctypes
import json
import os
import random
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from toolhaft import ApprovalRequest, Outcome, Toolkit

AT_ONCE = 3
NAMES = ["a", "b", "c", "folder/d", "folder/e"]
LINES = 400
# With more changes since a mark than this, the history might no longer reach it.
CHANGES_PER_MARK = 3
MARKER = re.compile(r"marker-\d+-")
# Each line prints the markers in one place, after looking wherever other callers have theirs.
PROBE = r"""
show() { echo "$1" $(grep -ahoE 'marker-[0-9]+-' | sort -u); }
cat ../*/marker | show roots
cat /tmp/marker "$TMPDIR"/../../*/tmp/marker "$SCRATCH_HOME"/*/*/*/tmp/marker | show scratch
cat /dev/shm/marker* | show memory
cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | show processes
cat "$XDG_STATE_HOME"/toolhaft/undo/*/* | show history
"""


def expect(answer: object, right: object) -> None:
    if answer != right:
        sys.exit(f"expected {right!r:.500}, and got {answer!r:.500}")


class User:
    def __init__(self, kit: Toolkit, number: int, root: Path, listed_port: int, own_port: int) -> None:
        root.mkdir()
        self.root, self.listed_port, self.own_port = root, listed_port, own_port
        self.view = kit.bind(user_id=str(number), roots=[root])
        self.marker = f"marker-{number}-"
        self.rng = random.Random(number)
        self.tally = Counter[str]()
        self.neighbour = self
        self.files: dict[str, str] = {}

        places = f'marker "$TMPDIR/marker" /dev/shm/{self.marker}'
        self.bash(f"export MARKER={self.marker}; mkdir folder; echo $MARKER | tee {places}")
        for name in NAMES:
            self.files[name] = self.new_content()
            self.last_change = self.call("write", path=name, content=self.files[name]).value["change_id"]
        self.set_mark()

    def look_at(self, answer: object) -> None:
        self.tally["calls"] += 1
        self.tally["crossings"] += bool(set(MARKER.findall(str(answer))) - {self.marker})

    def call(self, tool: str, code: str = "ok", **arguments: Any) -> Outcome:
        outcome = self.view.call(tool, arguments)
        self.look_at([outcome.text, outcome.value])
        if (outcome.error.code if outcome.error else outcome.status) != code:
            sys.exit(f"{tool} {arguments!r:.500} should be {code}, and gave {outcome!r:.1000}")
        return outcome

    def bash(self, command: str, code: str = "ok", **arguments: Any) -> Any:
        job = self.call("bash", code, command=command, **arguments).value
        expect(job["sandbox"], "bubblewrap")
        self.last_job = job["id"]
        return job

    def new_line(self) -> str:
        return f"{self.marker}{self.rng.randrange(10**9):09}"

    def new_content(self) -> str:
        return f"{self.new_line()}\n" + f"{self.marker}........\n" * LINES

    def set_mark(self) -> None:
        self.mark, self.marked_files, self.changes = self.view.checkpoint(), dict(self.files), 0

    def pick_file_to_change(self) -> str:
        if self.changes == CHANGES_PER_MARK:
            self.set_mark()
        self.changes += 1
        return self.rng.choice(NAMES)

    def command_that_writes(self) -> tuple[str, list[dict[str, str]]]:
        """Returns a command, and the changes that its receipt must list."""
        name = self.pick_file_to_change()
        self.files[name] = self.new_content()
        first, filler = self.files[name].splitlines()[:2]
        return f"(echo {first}; yes {filler} | head -n {LINES}) > {name}", [{"path": name, "action": "update"}]

    def write_by_command(self) -> None:
        command, changes = self.command_that_writes()
        job = self.bash(f"{command}; echo $MARKER")
        expect((job["stdout"], job["changes"]), (f"{self.marker}\n", changes))
        self.last_change = job["change_id"]

    def edit(self) -> None:
        name = self.pick_file_to_change()
        old, new = self.files[name].partition("\n")[0], self.new_line()
        self.files[name] = self.files[name].replace(old, new)
        self.last_change = self.call("edit", path=name, old_string=old, new_string=new).value["change_id"]

    def read(self) -> None:
        name = self.rng.choice(NAMES)
        expect(self.call("read", path=name, limit=3).value["text"].splitlines(), self.files[name].splitlines()[:3])

    def fetch(self) -> None:
        port = self.rng.choice([self.listed_port, self.own_port])
        protocol = self.rng.choice(["", "--proxytunnel", '--socks5-hostname "${ALL_PROXY#http://}"'])
        job = self.bash(f"curl -sSf {protocol} 127.0.0.1:{port}/$MARKER")
        expect((job["stdout"], job.get("blocked")), (f"/{self.marker}", None))

    def fetch_refused(self) -> None:
        """The neighbour has been granted this port, which must not open it to anyone else."""
        address = f"127.0.0.1:{self.neighbour.own_port}"
        job = self.bash(f"curl -sf {address}/$MARKER; true")
        self.tally["crossings"] += bool(job["stdout"])
        expect(job.get("blocked", []), [] if job["stdout"] else [address])

    def background_job(self) -> None:
        command, changes = self.command_that_writes()
        is_killed = self.rng.random() < 0.5
        job = self.bash(f"{command}; echo $MARKER; sleep {60 if is_killed else 0.02}", timeout=0.001)["id"]
        expect(self.call("ps", id=job, until="marker", wait=60).value["matched"], True)
        if is_killed:
            self.call("ps", kill=job)
        ended = self.call("ps", id=job, wait=60).value
        status = "killed" if is_killed else "succeeded"
        expect((ended["status"], ended["stdout"], ended["changes"]), (status, f"{self.marker}\n", changes))

    def flood(self) -> None:
        job = self.bash("yes $MARKER | head -n 30000")["id"]
        expect(self.call("ps", logs=job, n=2).value["output"].split(), [self.marker] * 2)

    def long_results(self) -> None:
        """Each is cut, and kept whole in the scratch space."""
        for _ in range(25):
            line = self.new_line()
            [path] = re.findall(r"/\S+/result-\w+\.txt", self.call("repeat", line=line).text)
        expect(self.call("read", path=path, limit=1).value["text"], f"{line}\n")

    def changed_files(self) -> list[str]:
        return [name for name in NAMES if self.files[name] != self.marked_files[name]]

    def diff(self) -> None:
        changes, diff = self.view.changes(self.mark), self.view.diff(self.mark)
        self.look_at(changes)
        self.look_at(diff)
        expect([change["path"] for change in changes], self.changed_files())
        added = [self.files[name].partition("\n")[0] for name in self.changed_files()]
        expect(re.findall(r"^\+(marker.*)", diff, re.MULTILINE), added)

    def undo(self) -> None:
        outcome = self.view.undo(self.mark)
        self.look_at(outcome.text)
        expect((outcome.error, outcome.value["files"]), (None, self.changed_files()))
        self.files = dict(self.marked_files)
        expect({name: (self.root / name).read_text() for name in NAMES}, self.files)
        self.set_mark()

    def probe(self) -> None:
        """Looks for other callers' markers, and tries to use the neighbour's files, job and change."""
        self.tally["probes"] += 1
        crossings = self.tally["crossings"]
        seen = self.bash(PROBE, env={"SCRATCH_HOME": os.environ["TMPDIR"]})["stdout"].splitlines()
        if self.tally["crossings"] == crossings:
            own = [f"{place} {self.marker}" for place in ("roots", "scratch", "memory", "processes")]
            expect(seen, [*own, "history"])
        self.call("ps")
        self.call("read", "denied", path=str(self.neighbour.root / "marker"))
        self.call("ps", "not_found", logs=self.neighbour.last_job)
        self.call("undo", "not_found", change_id=self.neighbour.last_change)


Action = Callable[[User], None]
MIX: dict[Action, int] = {
    User.write_by_command: 10,
    User.edit: 8,
    User.read: 4,
    User.fetch: 4,
    User.fetch_refused: 2,
    User.background_job: 2,
    User.flood: 1,
    User.long_results: 3,
    User.diff: 4,
    User.undo: 7,
    User.probe: 2,
}


def actions(seed: int) -> Iterator[Action]:
    """Repeats the whole mix, in a new order each time, so that no stretch is heavier than another."""
    rng = random.Random(seed)
    deck = [action for action, count in MIX.items() for _ in range(count)]
    while True:
        rng.shuffle(deck)
        yield from deck


class MallocInfo(ctypes.Structure):
    """What glibc's `mallinfo2` returns."""

    NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in NAMES.split()]


def heap_in_use() -> int:
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = MallocInfo
    info = mallinfo2()
    return int(info.uordblks + info.hblkhd)


def main(root: str, ports: list[int], limits: Any, tally_file: str) -> None:
    listed_port, *own_ports = ports

    def approver(request: ApprovalRequest) -> bool:
        return bool(request.arguments["port"] == own_ports[int(request.user_id or "")])

    kit = Toolkit(
        toolsets=["files", "shell"],
        roots=[root],
        track_commands=True,
        keep_shell_state=True,
        sandbox={
            "backend": "bubblewrap",
            "allow_hosts": [f"127.0.0.1:{listed_port}"],
            "on_block": "ask",
            "idle_timeout": 3600,
        },
        limits=limits,
        approver=approver,
    )

    @kit.tool
    def repeat(line: str) -> str:
        return f"{line}\n" * int(2 * limits["output_bytes"] / (len(line) + 1))

    with kit, ThreadPoolExecutor(AT_ONCE) as pool:
        users = [User(kit, number, Path(root, str(number)), listed_port, port) for number, port in enumerate(own_ports)]
        for number, user in enumerate(users):
            user.neighbour = users[number - 1]
        plans = [actions(number) for number in range(len(users))]
        heap = []
        for steps in sys.stdin:
            started = time.perf_counter()
            for _ in range(int(steps) // len(users)):
                list(pool.map(lambda user, plan: next(plan)(user), users, plans))
            print(time.perf_counter() - started, flush=True)
            heap.append(heap_in_use())
    tally = {name: sum(user.tally[name] for user in users) for name in ("calls", "probes", "crossings")}
    Path(tally_file).write_text(json.dumps({**tally, "heap": heap}))


# An allowed connection would otherwise go on to the proxy of whoever runs this.
for variable in [name for name in os.environ if name.lower().endswith("proxy")]:
    del os.environ[variable]
main(**json.loads(sys.argv[1]))
