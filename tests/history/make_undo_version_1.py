"""How undo-version-1.json was made, with the first release. That file stays as it is. It needs strace."""

import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from support.files import put, snapshot

FILES = {
    "a": "one\n",
    "run": {"text": "run\n", "mode": "755"},
    "shared": "old\n" * 4,
    "twin": {"hardlink": "shared"},
    "tree": {"dir": True, "mode": "750"},
    "tree/100% é": {"text": "leaf\n", "mode": "600"},
    "tree/link": {"symlink": "../a"},
}
PATCH = """*** Begin Patch
*** Update File: a
*** Move to: d/a
-one
+1
*** Delete File: run
*** Add File: last
+new
*** End Patch"""
EVERY_KIND = [
    ("write", {"path": "new/deep/file", "content": "made\n"}),
    ("edit", {"path": "run", "old_string": "run", "new_string": "walk"}),
    ("write", {"path": "shared", "content": "new\n"}),
    ("mkdir", {"path": "empty"}),
    ("patch", {"patch": PATCH}),
    ("move", {"source": "last", "destination": "d/a", "overwrite": True}),
    ("move", {"source": "new", "destination": "renamed"}),
    ("delete", {"path": "tree", "recursive": True}),
]
HOST = """
import json, sys, toolhaft
kit = toolhaft.Toolkit(toolsets=["files"], roots=[sys.argv[1]])
for tool, arguments in json.loads(sys.argv[2]):
    kit.run(tool, **arguments)
"""


def described(root):
    """The tree, as `put` takes it."""
    files, names_by_inode = {}, {}
    for name, (mode, body) in sorted(snapshot(root).items()):
        first_name = names_by_inode.setdefault((root / name).lstat().st_ino, name)
        permissions = {"mode": f"{mode & 0o777:o}"}
        if first_name != name:
            files[name] = {"hardlink": first_name}
        elif isinstance(body, str):
            files[name] = {"symlink": body}
        elif body is None:
            files[name] = {"dir": True, **permissions}
        else:
            files[name] = {"text": body.decode(), **permissions}
    return files


def read_record(path, root):
    data = path.read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:], "little")
    return {"contents": data[:start].decode(), "manifest": json.loads(data[start:-8].replace(bytes(root), b"ROOT"))}


def history(calls, under=(), status=0):
    """What the calls leave in a new root and in its undo data."""
    with tempfile.TemporaryDirectory() as folder:
        root, state = Path(folder, "root"), Path(folder, "state")
        put(root, FILES)
        command = [*under, sys.executable, "-c", HOST, root, json.dumps(calls)]
        assert subprocess.run(command, env=os.environ | {"XDG_STATE_HOME": str(state)}).returncode == status
        records = sorted(path for path in state.glob("toolhaft/undo/*/*") if path.suffix != ".draft")
        return {"after": described(root), "records": {path.name: read_record(path, root) for path in records}}


def killed(call, system_calls, is_half_done):
    """Kills the host at each of those system calls in turn, until it leaves the change half done."""
    for number in itertools.count(1):
        fault = f"--inject={system_calls}:signal=KILL:when={number}"
        left = history([call], ["strace", "--follow-forks", f"--output={os.devnull}", fault], -signal.SIGKILL)
        if is_half_done(left["after"]):
            return left


histories = {
    "every kind of change": history(EVERY_KIND),
    "killed in a patch": killed(("patch", {"patch": PATCH}), "renameat,renameat2", lambda files: "d/a" in files),
    "killed in a file with hard links": killed(
        ("write", {"path": "shared", "content": "new\n"}), "ftruncate", lambda files: "new" in files["shared"]["text"]
    ),
}
print(json.dumps({"before": FILES, "histories": histories}, indent=1))
