"""A host that is killed at a random point of a snapshot, a command, an edit or an undo loses and leaves nothing.

`TOOLHAFT_TEST_KILLS` raises the number of points. They are spread evenly over the phases.
"""

import contextlib
import json
import os
import random
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.files import put, snapshot
from support.machine import require_backend
from support.processes import new_marker
from tracked import state_folder, tracking, undo

pytestmark = pytest.mark.keeper

# In a recovery, a second host is killed while it records and undoes the command that the first one died in.
PHASES = ["first snapshot", "later snapshot", "command", "closing snapshot", "edit", "undo", "recovery"]
POINTS = int(os.environ.get("TOOLHAFT_TEST_KILLS", len(PHASES)))
# These phases mostly prepare, so their clock starts only once the undo data shows that writing has begun.
FIRST_TRACES = {"first snapshot": ("snapshots", "*/*"), "edit": ("undo", "*/*.begun")}
SANDBOXES = ["bubblewrap", "off", "landlock"]
HOST = Path(__file__).with_name("host_to_kill.py")
PATIENCE = 30


class Scenario:
    """Random steps for a host, with the files that each of them must leave."""

    def __init__(self, seed, progress):
        self.rng = random.Random(seed)
        self.progress = progress
        self.steps = []
        # A patch changes a file and then moves it, so for a moment the old name has the new content.
        self.before_moves = {}
        self.files = {f"d{number % 4}/f{number}": self.content("given", number % 10 == 0) for number in range(40)}
        self.files |= {f"mine/{number}": self.content("given", number % 4 == 0) for number in range(12)}
        self.files["linked"] = "given\n"
        self.given = dict(self.files)
        # A tree with a thousand entries is watched, and a smaller one is read whole.
        self.padding = 1000 if self.rng.random() < 0.25 else 0

        self.add_command("first snapshot", "first command", "first closing snapshot", spared="mine/")
        self.persons_files = {name: self.content("person's", True) for name in self.given if name.startswith("mine/")}
        self.files |= self.persons_files
        self.add_step("person", "person", files=self.persons_files)
        self.add_command("later snapshot", "command", "closing snapshot", has_server=self.rng.random() < 0.3)
        self.add_patch()
        self.files = self.given | self.persons_files
        self.add_step("undo", "undo")

    def content(self, author, is_large=False):
        """From 256 KiB on, a content is stored in another way."""
        return f"{author} {self.rng.randrange(10**9)}\n" + "y\n" * (140_000 if is_large else 0)

    def add_step(self, phase, tool, **fields):
        self.steps.append(({"phase": phase, "tool": tool, **fields}, dict(self.files)))

    def pick_changes(self, phase, spared):
        """Yields an action, a file, and an unused name, which may lie in a new folder."""
        names = [name for name in self.files if not name.startswith(("linked", spared))]
        for name in self.rng.sample(names, 16):
            folder = self.rng.choice(["d0", "d1", "new", f"{phase}/inner"])
            unused = f"{folder}/{self.rng.randrange(10**9)}"
            yield self.rng.choice(["update", "update", "add", "delete", "move"]), name, unused

    def add_command(self, before, during, after, spared="linked", has_server=False):
        lines = [f"setsid sleep {new_marker()} > /dev/null 2>&1 &", f"echo {during} > {self.progress}"]
        for action, name, unused in self.pick_changes(before.split()[0], spared):
            if action in ("add", "move"):
                lines.append(f"mkdir -p {os.path.dirname(unused)}")
            if action == "delete":
                del self.files[name]
                lines.append(f"rm {name}")
            elif action == "move":
                self.files[unused] = self.files.pop(name)
                lines.append(f"mv {name} {unused}")
            else:
                target = unused if action == "add" else name
                self.files[target] = self.content("command's", self.rng.random() < 0.2)
                first_line, rest = self.files[target].split("\n", 1)
                lines.append(f'(echo "{first_line}"; yes | head -c {len(rest)}) > {target}')
        if not has_server:
            lines.append("kill -9 $!; wait")
        lines.append(f"echo {after} > {self.progress}")
        self.add_step(before, "bash", arguments={"command": "\n".join(lines)})

    def add_patch(self):
        # The file with a hard link is overwritten in place. It keeps its length, so one write changes all of it.
        self.files["linked"] = "edits\n"
        lines = ["*** Update File: linked", "-given", "+edits"]
        for action, name, unused in self.pick_changes("edit", "linked"):
            new_line = self.content("edit's").strip()
            if action == "add":
                self.files[unused] = f"{new_line}\n"
                lines += [f"*** Add File: {unused}", f"+{new_line}"]
            elif action == "delete":
                del self.files[name]
                lines.append(f"*** Delete File: {name}")
            else:
                old_line, rest = self.files.pop(name).split("\n", 1)
                self.files[unused if action == "move" else name] = f"{new_line}\n{rest}"
                lines.append(f"*** Update File: {name}")
                if action == "move":
                    self.before_moves[name] = self.files[unused]
                    lines.append(f"*** Move to: {unused}")
                lines += [f"-{old_line}", f"+{new_line}"]
        self.add_step("edit", "patch", arguments={"patch": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])})

    def create(self, root):
        put(root, self.given | {f"padding/{number}": "" for number in range(self.padding)})
        put(root, {"padding/twin": {"hardlink": "linked"}})


def read_lines(descriptor, seconds):
    is_ready = select.select([descriptor], [], [], seconds)[0]
    return os.read(descriptor, 65536).decode().splitlines() if is_ready else []


def kill_host(root, plan, phase, delay):
    """Kills a new host `delay` seconds into `phase`, or at its end if that is sooner. Waits for all that it started.

    Returns the phases that it had begun, and how long it was left in that one.
    """
    file = root.with_name("plan.json")
    file.write_text(json.dumps(plan))
    progress = os.open(plan["progress"], os.O_RDWR)
    reaper = subprocess.Popen([sys.executable, HOST, file], cwd=root, stdout=subprocess.PIPE)
    host = int(reaper.stdout.readline())
    begun = []
    try:
        while phase not in begun:
            lines = read_lines(progress, PATIENCE)
            assert lines, f"the host got no further than {begun}"
            begun += lines
        if phase in FIRST_TRACES:
            name, pattern = FIRST_TRACES[phase]
            while begun[-1] == phase and not any(state_folder(name).glob(pattern)):
                begun += read_lines(progress, 0.0002)
        started = time.monotonic()
        if begun[-1] == phase:
            begun += read_lines(progress, delay)
        seconds = time.monotonic() - started
    finally:
        os.kill(host, signal.SIGKILL)
        begun += read_lines(progress, 0)
        with contextlib.suppress(subprocess.TimeoutExpired):
            reaper.wait(PATIENCE)
        os.close(progress)
        reaper.stdout.close()
    assert reaper.returncode == 0, f"processes are left below {reaper.pid}"
    assert not [line for line in begun if line.startswith("failed")]
    return begun, seconds


def files_in(root):
    entries = snapshot(root, skip=["padding"]).items()
    return {name: body.decode() for name, (_, body) in entries if body is not None and ".toolhaft-" not in name}


def check_versions(root, trees, is_command):
    """Each file must be as in one of the `trees`. A command may have written only the start of its version."""
    found = files_in(root)
    for name in set(found).union(*trees):
        is_begun = is_command and name in found and trees[-1].get(name, "").startswith(found[name])
        assert is_begun or found.get(name) in [tree.get(name) for tree in trees], name


def kill_and_recover(folder, seed, sandbox, phase, delay):
    """Returns whether the kill landed in `phase`, and how long the host had been in that."""
    root, progress = folder / "root", folder / "signals/progress"
    put(folder, {"signals/progress": {"fifo": True}})
    scenario = Scenario(seed, progress)
    scenario.create(root)
    original = snapshot(root)
    confinement = {"mode": "off"} if sandbox == "off" else {"backend": sandbox, "writable": [str(progress.parent)]}
    settings = {"toolsets": ["files", "shell"], "roots": [str(root)], "track_commands": True, "sandbox": confinement}
    with tracking(root) as kit:
        mark = kit.checkpoint()
    steps, trees = zip(*scenario.steps, strict=True)
    plan = {"settings": settings, "steps": steps, "progress": str(progress), "mark": mark}

    is_recovery = phase == "recovery"
    first_kill = ("command", scenario.rng.uniform(0, 0.05)) if is_recovery else (phase, delay)
    begun, seconds = kill_host(root, plan, *first_kill)
    last = max(index for index, step in enumerate(steps) if step["phase"] in begun)
    trees = [scenario.given, *trees[: last + 1]]
    tool = steps[last]["tool"]
    versions = trees if tool == "undo" else trees[-2:]
    if tool in ("patch", "undo"):
        versions = [*versions, trees[-1] | scenario.before_moves]
    check_versions(root, versions, is_command=tool in ("bash", "person"))
    # What the person has written stays, even if the kill cut that short.
    written = files_in(root) if tool == "person" else scenario.persons_files if "person" in begun else {}
    mine = {name: (original[name][0], text.encode()) for name, text in written.items() if name.startswith("mine/")}
    expected = original | mine

    if is_recovery:
        trees.append(files_in(root))
        begun, seconds = kill_host(root, plan | {"steps": [{"phase": phase, "tool": "undo"}]}, phase, delay)
        check_versions(root, [*trees, trees[-1] | scenario.before_moves], is_command=False)

    with tracking(root, sandbox={"mode": "off"}) as kit:
        undo(kit, mark)
        assert differing(snapshot(root), expected) == []
        # The snapshot that the host left must be fit for the next command.
        kit.run("bash", command="rm -r d? mine")
        undo(kit, mark)
    assert differing(snapshot(root), expected) == []
    return begun[-1] == phase, seconds


def differing(found, expected):
    return sorted(name for name in found | expected if found.get(name) != expected.get(name))


@pytest.mark.parametrize("point", range(POINTS), ids=lambda point: f"{point} {PHASES[point % len(PHASES)]}")
def test_a_kill_at_a_random_point_loses_nothing_and_leaves_nothing(tmp_path, monkeypatch, point):
    phase, sandbox = PHASES[point % len(PHASES)], SANDBOXES[point % len(SANDBOXES)]
    if sandbox != "off":
        require_backend(sandbox)
    # A killed host cannot remove its scratch space.
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    rng = random.Random(point)
    # The first host is killed at the phase's end, which measures it. A busy machine can make later ones miss it too.
    delay = PATIENCE
    for attempt in range(20):
        folder = tmp_path.resolve() / str(attempt)
        monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
        has_landed, seconds = kill_and_recover(folder, point, sandbox, phase, delay)
        if has_landed:
            return
        delay = rng.random() * seconds
    pytest.fail(f"no kill landed in the {phase}")
