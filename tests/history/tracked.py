"""Kits that track commands, and what their tests share."""

import os
import subprocess
from pathlib import Path

from support.files import snapshot
from support.processes import eventually
from toolhaft import Toolkit


def tracking(root, **settings):
    return Toolkit(**{"toolsets": ["files", "shell"], "roots": [str(root)], "track_commands": True} | settings)


def listed(changes):
    """Each change as `action path`."""
    return [f"{change['action']} {change['path']}" for change in changes]


def changes_of(kit, command, **arguments):
    return listed(kit.run("cmd", command=command, **arguments)["changes"])


def undo(kit, mark=None):
    outcome = kit.undo(to=mark)
    assert outcome.ok, outcome.text
    return outcome


def state_folder(name):
    return Path(os.environ["XDG_STATE_HOME"], "toolhaft", name)


def stored_bytes(name):
    """The size of a kind of undo data. A file with several names counts once."""
    files = (path.stat() for path in state_folder(name).rglob("*") if path.is_file())
    return sum({file.st_ino: file.st_size for file in files}.values())


class Job:
    """A command in the background. It runs `first`, waits to be told, and then runs `last`."""

    def __init__(self, kit, first="true", last="true"):
        self.kit = kit
        command = f"{first}; echo ready; read line; {last}"
        self.id = kit.run("bash", command=command, interactive=True, timeout=0.01)["id"]
        eventually(lambda: "ready" in kit.run("ps", id=self.id)["stdout"])

    def finish(self):
        self.kit.run("send", id=self.id, input="\n")
        return self.kit.call("ps", {"id": self.id, "wait": 30})


def as_git_sees(folder):
    """Each file's kind, execute bit and content. Git keeps no folders, and no other part of a mode."""
    entries = snapshot(folder, skip=[".git", "padding"]).items()
    return {name: (mode & 0o170100, body) for name, (mode, body) in entries if body is not None}


def applied(diff, folder, *flags):
    """What `folder` holds once git has applied `diff` there."""
    command = ["git", "-c", "core.autocrlf=false", "apply", "--allow-empty", "--whitespace=nowarn", *flags]
    ended = subprocess.run(command, input=diff.encode(), cwd=folder, capture_output=True)
    assert ended.returncode == 0, f"{ended.stderr.decode()}\n{diff[:3000]}"
    return as_git_sees(folder)
